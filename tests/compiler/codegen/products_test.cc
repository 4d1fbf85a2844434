// Generated products: in batches, and with bf16 operands.

#include <absl/strings/str_cat.h>

#include "compiler/ir/ops.h"
#include "tests/compiler/nvrtc_check.h"
#include "tests/compiler/simplify/cases.h"

namespace weft::testing {
namespace {

struct ProductShape {
  int64_t matrices, rows, columns, depth;
  bool lhs_is_transposed = false, rhs_is_transposed = false;
};

// A batch of products, times a factor for each entry.
compiler::Plan ScaledProducts(const ProductShape& shape, const compiler::Target& target) {
  ir::Builder builder;
  const auto matrices = [&](int64_t height, int64_t width, bool is_transposed) {
    if (is_transposed) std::swap(height, width);
    return builder.Parameter({ir::DType::kF32, {shape.matrices, height, width}});
  };
  const ir::Value a = matrices(shape.rows, shape.depth, shape.lhs_is_transposed),
                  b = matrices(shape.depth, shape.columns, shape.rhs_is_transposed),
                  factors = matrices(shape.rows, shape.columns, false);
  const ir::Value y =
      ir::Dot(a, b, {{shape.lhs_is_transposed ? 1 : 2}, {shape.rhs_is_transposed ? 2 : 1}, {0}, {0}}) * factors;
  return compiler::CompileProgram(ProgramOf(builder.Finish({y})), {}, 1, target);
}

// Small whole numbers are exact in TF32 and bf16, so any misplaced element shows.
StepCheck OnWholeNumbers(std::string name, compiler::Plan plan) {
  StepCheck check = {std::move(name), std::move(plan), {}, {}, /*tolerance=*/0};
  check.reads = RandomArguments(2, check.plan.program.ConcreteReads(), -8, 8);
  for (auto& values : check.reads)
    std::ranges::transform(values, values.begin(), [](double x) { return std::round(x); });
  return check;
}

StepCheck OnWholeNumbers(const ProductShape& shape, const compiler::Target& target) {
  return OnWholeNumbers(absl::StrCat(shape.matrices, " of ", shape.rows, " x ", shape.columns, " x ", shape.depth),
                        ScaledProducts(shape, target));
}

int64_t CountLibraryCalls(const compiler::Plan& plan) {
  return std::ranges::count_if(
      plan.steps, [](const compiler::Step& step) { return std::holds_alternative<compiler::Call>(step.work); });
}

TEST(BatchedProducts, FuseWithWhatFollowsAndHaveTheLibraryAsAnAlternative) {
  const compiler::Plan plan = ScaledProducts({40, 64, 32, 48}, Gpu(Precision::kTf32));
  ASSERT_EQ(plan.steps.size(), 1) << ToText(plan);
  const std::vector<compiler::Step>& alternative = plan.steps[0].alternative;
  ASSERT_EQ(alternative.size(), 2);
  EXPECT_EQ(std::get<compiler::Call>(alternative[0].work).results[0].dims, (ir::Dims{40, 64, 32}));
  EXPECT_EQ(plan.Flops(), 2 * 40 * 64 * 32 * 48);
  EXPECT_EQ(plan.BytesMoved(), 4 * 40 * (64 * 48 + 48 * 32 + 2 * 64 * 32));
}

TEST(BatchedProducts, StayWithTheLibraryIfLargeOrCountless) {
  EXPECT_EQ(CountLibraryCalls(ScaledProducts({256, 256, 256, 64}, Gpu(Precision::kTf32))), 1);
  EXPECT_EQ(CountLibraryCalls(ScaledProducts({1000000, 3, 3, 3}, Gpu(Precision::kTf32))), 1);
  EXPECT_EQ(CountLibraryCalls(ScaledProducts({40, 64, 32, 48}, Gpu(Precision::kFp32))), 1);
}

// If the product took the scaling, its alternative would need a launch for it.
TEST(BatchedProducts, LeaveToAReductionWhatItCanTake) {
  ir::Builder builder;
  const ir::Value q = builder.Parameter({ir::DType::kF32, {6, 32, 16}}),
                  mask = builder.Parameter({ir::DType::kF32, {6, 32, 32}});
  const ir::Value shares = ir::Softmax(ir::Dot(q, q, {{2}, {2}, {0}, {0}}) * mask, {2});
  const compiler::Plan plan =
      compiler::CompileProgram(ProgramOf(builder.Finish({shares})), {}, 1, Gpu(Precision::kTf32));
  ASSERT_EQ(plan.steps.size(), 2) << ToText(plan);
  EXPECT_EQ(plan.steps[0].alternative.size(), 1) << ToText(plan);
}

// Both have 12 rows in all, but they divide them into matrices differently.
TEST(BatchedProducts, ShareNoNestWithASingleProduct) {
  ir::Builder builder;
  const ir::Value x = builder.Parameter({ir::DType::kF32, {3, 4, 4}}), w = builder.Parameter({ir::DType::kF32, {4, 4}});
  const ir::Value y = ir::Dot(x, x, {{2}, {1}, {0}, {0}}) * ir::Dot(x, w, {{2}, {0}});
  const compiler::Plan plan = compiler::CompileProgram(ProgramOf(builder.Finish({y})), {}, 1, Gpu(Precision::kTf32));
  EXPECT_EQ(plan.steps.size(), 2) << ToText(plan);
}

TEST_F(SimulatedGpu, HasExactBatchedProducts) {
  std::vector<StepCheck> checks = {OnWholeNumbers({3, 17, 9, 7}, Gpu(Precision::kTf32)),
                                   OnWholeNumbers({2, 40, 72, 36, true, true}, Gpu(Precision::kTf32, 2)),
                                   OnWholeNumbers({5, 1, 6, 20, false, true}, Gpu(Precision::kTf32)),
                                   OnWholeNumbers({4, 6, 1, 5, true}, Gpu(Precision::kTf32))};
  for (const StepCheck& check : checks) EXPECT_EQ(CountLibraryCalls(check.plan), 0) << check.name;
  ExpectToMatch(std::move(checks));
}

bool IsStaged(const compiler::Step& step) {
  return step.second_launch && step.second_launch->family == compiler::KernelLaunch::Family::kStaged;
}

TEST(StagedProducts, CompeteWhereTheOperandsAreBf16) {
  const auto count = [](Precision precision) {
    return std::ranges::count_if(PlanOf(Perceptron(784, 1024, 256), Gpu(precision)).steps, IsStaged);
  };
  EXPECT_EQ(count(Precision::kBf16), 8);
  EXPECT_EQ(count(Precision::kTf32), 0);
}

// The first two share their left operand.
StepCheck ThreeProductsInANest() {
  ir::Builder builder;
  const auto matrix = [&](int64_t rows, int64_t columns) {
    return builder.Parameter({ir::DType::kF32, {rows, columns}});
  };
  const ir::Value x = matrix(20, 40), y = matrix(20, 9), u = matrix(40, 24), v = matrix(24, 40), w = matrix(9, 24);
  const ir::Value sum = ir::Dot(x, u, {{1}, {0}}) * ir::Dot(x, v, {{1}, {1}}) - ir::Dot(y, w, {{1}, {0}});
  return OnWholeNumbers("three products",
                        compiler::CompileProgram(ProgramOf(builder.Finish({sum})), {}, 1, Gpu(Precision::kBf16)));
}

// Few multiprocessors get large tiles. Sizes that 8 does not divide are copied entry by entry.
TEST_F(SimulatedGpu, HasExactStagedProducts) {
  std::vector<StepCheck> checks = {OnWholeNumbers({3, 17, 9, 7}, Gpu(Precision::kBf16)),
                                   OnWholeNumbers({1, 33, 70, 300, true, true}, Gpu(Precision::kBf16, 1)),
                                   OnWholeNumbers({1, 16, 24, 1160, false, true}, Gpu(Precision::kBf16)),
                                   OnWholeNumbers({2, 120, 56, 264, true, false}, Gpu(Precision::kBf16, 1)),
                                   ThreeProductsInANest()};
  for (const StepCheck& check : checks)
    EXPECT_EQ(std::ranges::count_if(check.plan.steps, IsStaged), 1) << ToText(check.plan);
  ExpectToMatch(std::move(checks), "mma_m16n8k16");
}

TEST_F(Nvrtc, CompilesBatchedAndStagedProducts) {
  Collect(ScaledProducts({2, 120, 56, 264, true, false}, Gpu(Precision::kBf16, 1)));
  Collect(ThreeProductsInANest().plan);
  ExpectAllToCompile({80, 90});
}

}  // namespace
}  // namespace weft::testing
