// Faults that the simulated GPU plants in kernels and library calls. None may give a wrong result or a hang.

#include <nlohmann/json.hpp>

#include "tests/runtime/cli/gpu_fixture.h"

namespace weft::testing {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;

// The kernels with this text get the fault, and would win their timing.
std::string Planted(const std::string& kind, const std::string& text) {
  return absl::StrCat("WEFT_SIM_FAULT='", kind, ":", text, "' WEFT_SIM_FAST='", text, "'");
}

constexpr const char* kPersistent = "load_and_acquire";

struct FaultKind {
  std::string name, complaint;
  bool ends_the_run = false;
};

void PrintTo(const FaultKind& kind, std::ostream* out) { *out << kind.name; }

class FaultInThePersistentKernel : public GpuCommandLine, public ::testing::WithParamInterface<FaultKind> {
 protected:
  static std::string Settings() { return Planted(GetParam().name, kPersistent); }
};

TEST_P(FaultInThePersistentKernel, CostsAtMostOneRun) {
  UseModel(selftest::LstmOverGru(5, 16, 9), "tf32");  // Enough samples for a banded kernel, which has the fault too.
  const std::string command = OnGpu(Settings(), Training("--watchdog=3"));
  if (GetParam().ends_the_run) {
    const Outcome first = Shell(command);
    EXPECT_EQ(first.status, 1);
    EXPECT_THAT(first.err, AllOf(ContainsRegex("error: the persistent kernel for .*(gru|lstm)"),
                                 HasSubstr(GetParam().complaint), HasSubstr("run the same command again")));
  }
  // The second time, the verdict comes from the cache.
  for (int run = 0; run < 2; ++run) {
    const Outcome outcome = Shell(command);
    ASSERT_EQ(outcome.status, 0) << outcome.err;
    EXPECT_THAT(outcome.err, AllOf(ContainsRegex("warning: the persistent kernel is left out for .*(gru|lstm)"),
                                   HasSubstr(GetParam().complaint)));
    ExpectTheWeightsOfTheCpu();
  }
}

TEST_P(FaultInThePersistentKernel, FailsTheSelftest) {
  const Outcome outcome = Shell(OnGpu(Settings(), "selftest --only='step recurrent' --watchdog=3 --json"));
  EXPECT_EQ(outcome.status, 1) << outcome.err;
  const auto report = nlohmann::json::parse(outcome.out);
  EXPECT_EQ(report["checks"][0]["result"], "passed") << "fp32 has no persistent kernel";
  EXPECT_EQ(report["checks"][1]["result"], "failed");
  EXPECT_THAT(report["checks"][1]["detail"].get<std::string>(),
              AllOf(HasSubstr("the persistent kernel for"), HasSubstr(GetParam().complaint)));
  EXPECT_EQ(report["failed"], GetParam().ends_the_run ? 1 : 2);
}

INSTANTIATE_TEST_SUITE_P(Kinds, FaultInThePersistentKernel,
                         ::testing::Values(FaultKind{"wrong", "it gives wrong results"},
                                           FaultKind{"idle", "it gives wrong results"},
                                           FaultKind{"uncompilable", "it does not compile"},
                                           FaultKind{"hang", "did not finish", true},
                                           FaultKind{"fault", "illegal memory access", true}),
                         ::testing::PrintToStringParamName());

struct Victim {
  std::string name;
  selftest::ModelCase (*model)();
  std::string precision, text, warning, flags{};
};

void PrintTo(const Victim& victim, std::ostream* out) { *out << victim.name; }

class WrongCandidate : public GpuCommandLine, public ::testing::WithParamInterface<Victim> {};

TEST_P(WrongCandidate, IsLeftOut) {
  UseModel(GetParam().model(), GetParam().precision);
  const Outcome outcome = Shell(OnGpu(Planted("wrong", GetParam().text), Training(GetParam().flags)));
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.err, HasSubstr(GetParam().warning));
  ExpectTheWeightsOfTheCpu();
}

selftest::ModelCase Dense() { return selftest::Perceptron(20, 24, 9); }
selftest::ModelCase Cells() { return selftest::LstmOverGru(5, 16, 9); }
selftest::ModelCase Residual() { return selftest::ResidualNetwork(16, 2, 4, /*has_kinks=*/false); }
selftest::ModelCase Attention() { return selftest::TransformerBlock({}); }

INSTANTIATE_TEST_SUITE_P(
    Victims, WrongCandidate,
    ::testing::Values(
        Victim{"TensorCores", Dense, "tf32", "mma_m16n8k8", "the tensor-core kernel is left out"},
        Victim{"ByRule", Dense, "tf32", "mma_m16n8k8", "the tensor-core kernel is left out", "--deterministic"},
        Victim{"Staged", Dense, "bf16", "mma_m16n8k16", "the staged bf16 kernel is left out"},
        Victim{"Bands", Cells, "tf32", "const unsigned band", "the banded persistent kernel is left out"},
        Victim{"OneAlgorithm", Dense, "fp32", "cublasLtMatmul algorithm 0", "cuBLASLt's algorithm 0 is left out"},
        Victim{"AllOfCublas", Dense, "fp32", "cublasLtMatmul", "the CPU does this step"},
        Victim{"EveryKernel", Dense, "tf32", "weft_kernel", "the CPU does this step"},
        Victim{"PlainCudnn", selftest::FewChannels, "fp32", "cudnnConvolutionBackwardData",
               "cuDNN's algorithm 1 is left out"},
        Victim{"AllOfCudnn", Residual, "tf32", "cudnn", "the CPU does this step"},
        Victim{"Engines", Residual, "bf16", "cudnn graph convolution", "cuDNN's engine 2 is left out"},
        Victim{"Attention", Attention, "bf16", "cudnn graph attention", "cuDNN's fused attention is left out"}),
    ::testing::PrintToStringParamName());

using GpuFaults = GpuCommandLine;

TEST_F(GpuFaults, InVectorizedKernelsShowAtAnySize) {
  for (const std::string check : {"vectorized softmax", "large tensors"}) {
    for (const char* kind : {"wrong", "idle"}) {
      const Outcome outcome = Shell(OnGpu(Planted(kind, "= load<4>"), "selftest --only='" + check + "'"));
      EXPECT_EQ(outcome.status, 1);
      EXPECT_THAT(outcome.out, ContainsRegex("failed: the vectorized kernel for .*: it gives wrong results"));
    }
  }
}

TEST_F(GpuFaults, AreOutOfReachOfPlainKernels) {
  UseModel(selftest::LstmOverGru(5, 16, 8), "tf32");
  const Outcome outcome = Shell(OnGpu(Planted("fault", "mma_m16n8k8"), Training("--plain_kernels")));
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.err, Not(HasSubstr("warning")));
  ExpectTheWeightsOfTheCpu();
}

TEST_F(GpuFaults, OnOneRankAreLeftOutByAll) {
  UseModel(selftest::LstmOverGru(5, 16, 8), "tf32");
  const Outcome outcome = Shell(OnGpu("WEFT_SIM_GPUS=3", Training(), 3, Planted("idle", kPersistent)));
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_EQ(Occurrences(outcome.err, "the persistent kernel is left out"), 1) << outcome.err;
  ExpectTheWeightsOfTheCpu();
}

// Fused attention draws other masks than the CPU, so the weights tell whether any rank has kept it.
TEST_F(GpuFaults, InOneRanksAttentionUnfuseItOnAll) {
  UseModel(selftest::TransformerBlock({.dropout = 0.5}), "bf16");
  const Outcome outcome =
      Shell(OnGpu("WEFT_SIM_GPUS=2", Training(), 2, Planted("uncompilable", "cudnn graph attention")));
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_EQ(Occurrences(outcome.err, "cuDNN's fused attention is left out"), 1) << outcome.err;
  ExpectTheWeightsOfTheCpu();
}

TEST_F(GpuFaults, ThatHangOneRankEndTheJobAndNotTheNext) {
  UseModel(selftest::LstmOverGru(5, 16, 8), "tf32");
  const std::string command = OnGpu("WEFT_SIM_GPUS=2", Training("--watchdog=5"), 2, Planted("hang", kPersistent));
  const Outcome first = Shell(command);
  EXPECT_EQ(first.status, 1);
  EXPECT_THAT(first.err, AllOf(HasSubstr("the persistent kernel for"), HasSubstr("rank 1")));
  ASSERT_EQ(Shell(command).status, 0);
  ExpectTheWeightsOfTheCpu();
}

TEST_F(GpuFaults, ThatHangGiveWayToASignal) {
  UseModel(selftest::LstmOverGru(5, 16, 8), "tf32");
  const std::string command = OnGpu(Planted("hang", kPersistent), Training("--watchdog=0"));
  const Outcome first = Meanwhile(command, "never ends", "kill -TERM $job");
  EXPECT_EQ(first.status, 75);
  EXPECT_THAT(first.out, HasSubstr("for the persistent kernel for"));
  ASSERT_EQ(Shell(command).status, 0);
  ExpectTheWeightsOfTheCpu();
}

}  // namespace
}  // namespace weft::testing
