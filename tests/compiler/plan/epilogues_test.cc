// Which work a GPU's libraries are offered as epilogues, and what they make of it.

#include <absl/strings/match.h>

#include <numbers>

#include "compiler/ir/ops.h"
#include "runtime/backends/devices.h"
#include "runtime/cli/selftest/checks.h"
#include "tests/compiler/simplify/cases.h"

namespace weft::testing {
namespace {

using ir::Value;
using ::testing::ElementsAreArray;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

// The pieces of a test's function. Every tensor is a new parameter.
class Formulas {
 public:
  ir::Function Finish(const ir::Values& results) { return builder_.Finish(results); }

  Value Tensor(const ir::Dims& dims) { return builder_.Parameter({ir::DType::kF32, dims}); }
  Value Vector(Value like) { return ir::Broadcast(Tensor({like.dims()[1]}), like.dims(), {1}); }
  Value Biased(Value x) { return x + Vector(x); }

  Value Images(int64_t samples = 16) { return Tensor({samples, 16, 8, 8}); }
  Value Convolved(Value x, int64_t groups = 1) {
    return ir::Convolution(x, Tensor({16, 16 / groups, 1, 1}), {{1, 1}, {0, 0}, {1, 1}, groups});
  }
  Value Upsampled() {
    return ir::ConvolutionToInput(Tensor({16, 16, 4, 4}), Tensor({16, 16, 3, 3}), {{2, 2}, {1, 1}, {1, 1}},
                                  {16, 16, 8, 8});
  }

  // So deep that it is left to the library in any precision, and with results near 1.
  Value Product() { return ir::Dot(Tensor({64, kDepth}), Tensor({kDepth, 64}) * (1.0 / 64), {{1}, {0}}); }
  Value Projected(Value x) { return ir::Dot(x, Tensor({64, 2}), {{1}, {0}}); }

  static constexpr int64_t kDepth = 4104;

 private:
  ir::Builder builder_;
};

Value ReluOf(Value x) { return ir::Apply(ir::ScalarOp::kRelu, {x}); }
Value SumOfPixels(Value x) { return ir::Sum(x, {0, 2, 3}); }
Value TanhInGelu(Value x, double cubic = 0.044715) {
  return ir::Tanh(x * (cubic * x * x + 1) * std::sqrt(2 / std::numbers::pi));
}
Value GeluOf(Value x, double cubic = 0.044715) { return (x + x * TanhInGelu(x, cubic)) / 2; }
Value GeluSlopeOf(Value x) {
  const Value t = TanhInGelu(x);
  return 0.5 * (1 + t) + x * (1 - t * t) * (0.398942280 + 0.053516122 * x * x);
}

struct EpilogueCase {
  const char* name;
  Precision precision;
  std::vector<std::string> epilogues;
  ir::Values (*results)(Formulas&);

  compiler::Plan PlanFor(const compiler::Target& target) const {
    Formulas formulas;
    return compiler::CompileProgram(ProgramOf(formulas.Finish(results(formulas))), {}, 1, target);
  }
};

const std::vector<EpilogueCase> kWithEpilogues = {
    {"BiasResidualAndRelu",
     Precision::kTf32,
     {"result operand add(%0,%1) relu(%2) store(%3)",
      "result operand add(%0,%1) operand add(%2,%3) relu(%4) store(%5)"},
     [](Formulas& f) -> ir::Values {
       const Value x = ReluOf(f.Biased(f.Convolved(f.Images())));
       return {f.Convolved(ReluOf(x + f.Biased(f.Convolved(x))))};
     }},
    {"Arithmetic",
     Precision::kTf32,
     {"result operand subtract(%0,%1) negate(%2) 8 divide(%3,%4) tanh(%5) operand multiply(%6,%7) store(%8)"},
     [](Formulas& f) -> ir::Values {
       const Value x = f.Convolved(f.Images());
       return {f.Convolved(f.Tensor({}) * ir::Tanh(-(x - f.Vector(x)) / 8))};
     }},
    {"ReluGradientAndItsSum",
     Precision::kBf16,
     {"result operand relu_gradient(%0,%1) store(%2) sum(%2)"},
     [](Formulas& f) -> ir::Values {
       const Value y = f.Convolved(f.Images()), next = f.Convolved(y), gradient = ir::Where(y > 0, f.Upsampled());
       return {next, f.Convolved(gradient), SumOfPixels(gradient)};
     }},
    {"MomentsInTwoStages",
     Precision::kBf16,
     {"result store(%0) moments(%0)"},
     [](Formulas& f) -> ir::Values {
       const Value x = f.Convolved(f.Images(32));
       const Value mean = SumOfPixels(x) / 2048, variance = SumOfPixels(x * x) / 2048 - mean * mean;
       return {mean, variance, f.Convolved(x * ir::Broadcast(variance, x.dims(), {1}))};
     }},
    {"GeluThatKeepsItsInput",
     Precision::kTf32,
     {"gelu"},
     [](Formulas& f) -> ir::Values {
       const Value x = f.Product();
       return {f.Projected(GeluOf(x)), f.Projected(x)};
     }},
    {"GeluAlone",
     Precision::kTf32,
     {"gelu"},
     [](Formulas& f) -> ir::Values { return {GeluOf(f.Biased(f.Product()))}; }},
    {"GeluGradientAndItsSum",
     Precision::kTf32,
     {"gelu_gradient"},
     [](Formulas& f) -> ir::Values {
       const Value gradient = f.Product() * GeluSlopeOf(f.Tensor({64, 64}));
       return {f.Projected(gradient), ir::Sum(gradient, {0})};
     }},
    {"SumsOfOperands",
     Precision::kFp32,
     {"sum_of_rhs", "sum_of_lhs"},
     [](Formulas& f) -> ir::Values {
       const Value staged = f.Tensor({2048, 8}), direct = f.Tensor({128, 40});
       return {ir::Dot(f.Tensor({2048, 3}), staged, {{0}, {0}}), ir::Sum(staged, {0}),
               ir::Dot(direct, f.Tensor({128, 5}), {{0}, {0}}), ir::Sum(direct, {0})};
     }},
};

const std::vector<EpilogueCase> kWithoutEpilogues = {
    {"GroupedConvolution",
     Precision::kTf32,
     {},
     [](Formulas& f) -> ir::Values { return {f.Convolved(ReluOf(f.Convolved(f.Images(), 2)))}; }},
    {"SmallConvolution",
     Precision::kTf32,
     {},
     [](Formulas& f) -> ir::Values { return {f.Convolved(ReluOf(f.Convolved(f.Images(2))))}; }},
    {"ConvolutionInFp32",
     Precision::kFp32,
     {},
     [](Formulas& f) -> ir::Values { return {f.Convolved(ReluOf(f.Convolved(f.Images())))}; }},
    {"SumOfChannels",
     Precision::kTf32,
     {},
     [](Formulas& f) -> ir::Values {
       const Value x = f.Convolved(f.Images());
       return {f.Convolved(x), ir::Sum(x, {1})};
     }},
    {"GeluInFp32", Precision::kFp32, {}, [](Formulas& f) -> ir::Values { return {GeluOf(f.Product())}; }},
    {"AlmostGelu", Precision::kTf32, {}, [](Formulas& f) -> ir::Values { return {GeluOf(f.Product(), 0.0448)}; }},
    // cuBLASLt's ReLU may lose a NaN.
    {"ReluOfAProduct", Precision::kFp32, {}, [](Formulas& f) -> ir::Values { return {ReluOf(f.Biased(f.Product()))}; }},
    // The product waits for the sum, so it cannot be the one to compute it.
    {"SumThatTheProductNeeds",
     Precision::kFp32,
     {},
     [](Formulas& f) -> ir::Values {
       const Value x = f.Tensor({128, 40});
       return {ir::Dot(f.Tensor({128, 40}) * ir::Broadcast(ir::Sum(x, {0}), x.dims(), {1}), x, {{0}, {0}})};
     }},
};

std::vector<std::string> EpiloguesOf(const compiler::Plan& plan) {
  std::vector<std::string> texts;
  for (const compiler::Step& step : plan.steps) {
    if (!std::holds_alternative<compiler::Chain>(step.work)) continue;
    texts.push_back(ToText(std::get<compiler::Call>(step.alternative[0].work).epilogue).substr(std::strlen(" with ")));
  }
  return texts;
}

TEST(Epilogues, AreWhatTheLibrariesCanDo) {
  for (const EpilogueCase& each : ir::Joined(kWithEpilogues, kWithoutEpilogues)) {
    const compiler::Plan plan = each.PlanFor(Gpu(each.precision));
    EXPECT_THAT(EpiloguesOf(plan), ElementsAreArray(each.epilogues)) << each.name << "\n" << ToText(plan);
  }
}

TEST(Epilogues, SaveTheLaunchAndThePassesOfAKernel) {
  const compiler::Plan plan = kWithEpilogues[0].PlanFor(Gpu(Precision::kTf32));
  // Neither of two convolutions writes its own result, and no kernel reads it.
  EXPECT_EQ(plan.LaunchesSavedByEpilogues(), 2);
  EXPECT_EQ(plan.BytesSavedByEpilogues(), 2 * 2 * 4 * (16 * 16 * 8 * 8));
}

TEST(Selftest, HasEveryKindOfEpilogue) {
  std::string all;
  for (const selftest::Check& check : selftest::AllChecks({}, /*is_gpu=*/true)) {
    if (!absl::StrContains(check.name, "epilogues")) continue;
    for (const std::string& text : EpiloguesOf(check.compile(Gpu(check.precision)))) all += "<" + text + ">";
  }
  for (const char* kind : {"<gelu>", "<gelu_gradient>", "<sum_of_lhs>", "<sum_of_rhs>", " add(", " relu(",
                           " relu_gradient(", " sum(", " moments("})
    EXPECT_THAT(all, HasSubstr(kind));
}

class SimulatedEpilogues : public SimulatedGpu {
 protected:
  struct Outcome {
    int64_t fused_steps;
    std::string warnings;
  };

  // On -1, 0 and 1, so that no rounding moves a value across a kink.
  static StepCheck CheckOf(const EpilogueCase& each, int compute_capability = 90) {
    StepCheck check = {each.name, each.PlanFor({compiler::Backend::kCuda, compute_capability, each.precision}), {}};
    check.reads = RandomArguments(3, check.plan.program.ConcreteReads(), -1.4, 1.4);
    for (auto& values : check.reads)
      std::ranges::transform(values, values.begin(), [](double x) { return std::round(x); });
    check.want = selftest::RunOnReference(each.PlanFor({compiler::Backend::kReference}), check.reads,
                                          runtime::Communicator(std::nullopt));
    check.tolerance = std::array{1e-5, 2e-3, 1e-2}[static_cast<int>(each.precision)];
    return check;
  }

  // Expects the reference's values, on a GPU where any epilogue is faster than a call without one.
  static Outcome RunAndCompare(const StepCheck& check, RunOptions options = {}) {
    const ScopedVariable slow("WEFT_SIM_SLOW", "cublasLtMatmul algorithm,cudnn graph convolution"),
        architecture("WEFT_SIM_ARCH", std::to_string(check.plan.target.compute_capability));
    options.device = Device::kCuda;
    options.precision = check.plan.target.precision;
    const runtime::Communicator alone(std::nullopt);
    const auto backend = runtime::MakeBackend(options, alone, runtime::Verification::kFresh);
    const auto executable = backend->Load(check.plan);
    EXPECT_THAT(Mismatches(check, *backend, *executable), IsEmpty()) << check.name;
    const auto is_fused = [](const runtime::StepTime& step) {
      return absl::StrContains(step.what, "'s fused engine") || absl::StrContains(step.what, "'s fused algorithm");
    };
    return {std::ranges::count_if(executable->Profile(), is_fused), runtime::WarningsFor(backend->ShareRejections())};
  }

  static void ExpectToFuse(const StepCheck& check, size_t steps, const RunOptions& options = {}) {
    const Outcome outcome = RunAndCompare(check, options);
    EXPECT_EQ(outcome.fused_steps, steps) << check.name;
    EXPECT_EQ(outcome.warnings, "") << check.name;
  }

  static const EpilogueCase& Named(std::string_view name) {
    return *std::ranges::find(kWithEpilogues, name, &EpilogueCase::name);
  }
};

TEST_F(SimulatedEpilogues, RunAndMatchTheReference) {
  for (const EpilogueCase& each : kWithEpilogues) ExpectToFuse(CheckOf(each), each.epilogues.size());
}

TEST_F(SimulatedEpilogues, MatchTheReferenceInATrainingStep) {
  for (const StepCheck& check : {StepOf(selftest::BiasedConvolutions(), Gpu(Precision::kBf16)),
                                 StepOf(selftest::DeepGelu(), Gpu(Precision::kBf16))})
    ExpectToFuse(check, EpiloguesOf(check.plan).size());
}

TEST_F(SimulatedEpilogues, AreNotChosenByRule) {
  const StepCheck check = CheckOf(Named("SumsOfOperands"));
  ExpectToFuse(check, 0, {.deterministic = true});
  ExpectToFuse(check, 0, {.plain_kernels = true});
}

// Only the engines for GPUs up to sm_90 have moments.
TEST_F(SimulatedEpilogues, AreLeftOutQuietlyWhereTheLibraryHasNone) {
  ExpectToFuse(CheckOf(Named("MomentsInTwoStages"), 100), 0);
  const ScopedVariable fault("WEFT_SIM_FAULT", "uncompilable:epilogue");
  ExpectToFuse(CheckOf(Named("SumsOfOperands")), 0);
}

TEST_F(SimulatedEpilogues, AreLeftOutWithAWarningIfWrong) {
  for (const char* kind : {"wrong:epilogue", "idle:epilogue"}) {
    const ScopedVariable fault("WEFT_SIM_FAULT", kind);
    for (const char* name : {"MomentsInTwoStages", "SumsOfOperands"}) {
      const Outcome outcome = RunAndCompare(CheckOf(Named(name)));
      EXPECT_EQ(outcome.fused_steps, 0) << name;
      EXPECT_THAT(outcome.warnings, HasSubstr("it gives wrong results")) << name;
    }
  }
}

}  // namespace
}  // namespace weft::testing
