// One training step in tf32 and bf16 against the reference backend.

#include "compiler/ir/ops.h"
#include "runtime/cli/selftest/checks.h"
#include "tests/compiler/nvrtc_check.h"
#include "tests/compiler/simplify/cases.h"

namespace weft::testing {
namespace {

constexpr std::array kReduced = {Precision::kTf32, Precision::kBf16};

std::vector<ModelCase> Models() {
  return {Perceptron(37, 21, 19), Perceptron(48, 64, 40),    Perceptron(5, 3, 1),
          FewChannels(),          ResidualNetwork(16, 4, 6), ResidualNetwork(16, 4, 6, /*has_kinks=*/false),
          TransformerBlock({})};
}

class ReducedPrecision : public DeviceTest {};

TEST_P(ReducedPrecision, AStepMatchesTheReference) {
  for (const ModelCase& model : Models()) {
    for (const Precision precision : kReduced)
      EXPECT_THAT(MismatchesOn(GetParam(), precision, model), ::testing::IsEmpty()) << model.name;
  }
}

TEST_P(ReducedPrecision, Bf16DoesRound) {
  EXPECT_THAT(MismatchesOn(GetParam(), Precision::kBf16, Perceptron(48, 64, 40), /*tolerance=*/1e-3),
              ::testing::Not(::testing::IsEmpty()));
}

INSTANTIATE_TEST_SUITE_P(Devices, ReducedPrecision, ::testing::ValuesIn(kOptimizedDevices),
                         ::testing::PrintToStringParamName());

TEST_F(SimulatedGpu, MatchesTheReferenceInReducedPrecision) {
  std::vector<StepCheck> runs = {StepOf(FewChannels(), Gpu(Precision::kFp32))};
  for (const ModelCase& model : Models()) {
    for (const Precision precision : kReduced) runs.push_back(StepOf(model, Gpu(precision)));
  }
  ExpectToMatch(runs);
}

// Large enough for vectors, and for reductions in two stages.
TEST_F(SimulatedGpu, MatchesTheReferenceOnLargeTensors) {
  StepCheck with_kinks = StepOf(ResidualNetwork(16, 16, 16), Gpu(Precision::kTf32));
  ExpectToMatch({with_kinks, StepOf(ResidualNetwork(16, 16, 32, /*has_kinks=*/false), Gpu(Precision::kBf16))});
}

// Small whole numbers are exact in TF32 and bf16, so any misplaced element shows. Few multiprocessors get large tiles.
TEST_F(SimulatedGpu, HasExactProductsForEveryLayoutAndTiling) {
  std::vector<StepCheck> runs;
  int variant = 0;
  for (const auto& [m, n, k] :
       {std::array<int64_t, 3>{1, 1, 2}, {17, 9, 7}, {33, 70, 130}, {64, 96, 16}, {128, 64, 64}, {16, 8, 1100}}) {
    for (const int layout : {0, 1, 2, 3}) {
      ir::Builder builder;
      const auto matrix = [&](int64_t lines, int64_t depth, bool inner_first) {
        return builder.Parameter({ir::DType::kF32, inner_first ? ir::Dims{depth, lines} : ir::Dims{lines, depth}});
      };
      const ir::Value a = matrix(m, k, layout / 2 == 1), b = matrix(n, k, layout % 2 == 1), c = matrix(m, n, false);
      const ir::Value y = ir::Dot(a, b, {{1 - layout / 2}, {1 - layout % 2}}) * c;
      const compiler::Target target = Gpu(kReduced[variant / 3 % 2], std::array{1, 4, 132}[variant % 3]);
      StepCheck& run =
          runs.emplace_back(StepCheck{std::to_string(variant++),
                                      compiler::CompileProgram(ProgramOf(builder.Finish({y})), {}, 1, target),
                                      {},
                                      {},
                                      0});
      run.reads = RandomArguments(2, run.plan.program.ConcreteReads(), -8, 8);
      for (auto& values : run.reads)
        std::ranges::transform(values, values.begin(), [](double x) { return std::round(x); });
    }
  }
  ExpectToMatch(runs);
}

TEST(Selftest, UsesEveryFamilyOfKernel) {
  std::set<compiler::KernelLaunch::Family> families;
  for (const selftest::Check& check : selftest::AllChecks({}, /*is_gpu=*/true)) {
    if (check.group == "primitive" || !check.obstacle.empty()) continue;
    for (const compiler::Step& step : check.compile(Gpu(check.precision)).steps) {
      if (step.launch) families.insert(step.launch->family);
      if (step.second_launch) families.insert(step.second_launch->family);
      if (!step.alternative.empty() && step.alternative[0].launch) families.insert(step.alternative[0].launch->family);
    }
  }
  EXPECT_EQ(families.size(), static_cast<size_t>(compiler::KernelLaunch::Family::kBanded) + 1);
}

// A V100, or with CUDA 13 a T4.
TEST_F(Nvrtc, CompilesTheSelftestForTheOldestGpu) {
  const int oldest = runtime::WhyNoKernelsFor(70) ? 75 : 70;
  for (const selftest::Check& check : selftest::AllChecks({}, /*is_gpu=*/true)) {
    if (check.precision == Precision::kFp32 && check.obstacle.empty())
      Collect(check.compile({compiler::Backend::kCuda, oldest}));
  }
  ExpectAllToCompile({oldest});
}

TEST_F(Nvrtc, CompilesTheKernelsOfReducedPrecision) {
  for (const ModelCase& model :
       {Perceptron(37, 21, 19), Perceptron(784, 1024, 256), FewChannels(), ResidualNetwork(64, 28, 32)}) {
    for (const Precision precision : kReduced) Collect(PlanOf(model, Gpu(precision)));
  }
  ExpectAllToCompile({80, 90});
}

}  // namespace
}  // namespace weft::testing
