// What plans for tensor cores launch and store.

#include "tests/compiler/simplify/cases.h"
#include "tests/support/training.h"

namespace weft::testing {
namespace {

using compiler::Plan;
using compiler::Step;

std::vector<compiler::Call> Convolutions(const Plan& plan) {
  std::vector<compiler::Call> calls;
  compiler::ForEachLeaf(plan.steps, [&](const Step& step) {
    const auto* call = std::get_if<compiler::Call>(&step.work);
    if (call != nullptr && ir::IsConvolution(call->opcode)) calls.push_back(*call);
  });
  return calls;
}

// The types of the arena's buffers in use that have at least so many entries, workspaces aside.
std::vector<ir::DType> StoredTypes(const Plan& plan, int64_t entries) {
  std::vector<ir::DType> types;
  for (const compiler::Buffer& buffer : plan.buffers) {
    if (buffer.arena_offset >= 0 && ir::IsFloat(buffer.type.dtype) && ir::ElementCount(buffer.type.dims) >= entries)
      types.push_back(buffer.type.dtype);
  }
  return types;
}

TEST(DenseLayers, AreProductsWithEpilogues) {
  const Plan plan = PlanOf(Perceptron(784, 1024, 256), Gpu(Precision::kTf32));
  // Three forward, two backward and three with the update; the loss, its total, two biases and the step count.
  EXPECT_EQ(std::ranges::count_if(plan.steps, [](const Step& step) { return !step.alternative.empty(); }), 8);
  EXPECT_LE(plan.CountLaunches(), 13);
}

TEST(DenseLayers, LeaveLargeProductsAndFp32ToTheLibrary) {
  const auto library_calls = [](const Plan& plan) {
    int calls = 0;
    compiler::ForEachLeaf(
        plan.steps, [&](const Step& step) { calls += std::holds_alternative<compiler::Call>(step.work) ? 1 : 0; });
    return calls;
  };
  EXPECT_EQ(library_calls(PlanOf(Perceptron(4096, 4096, 512), Gpu(Precision::kTf32))), 5);
  EXPECT_EQ(library_calls(PlanOf(Perceptron(784, 1024, 256), Gpu(Precision::kFp32))), 8);
}

TEST(Convolutions, AreChannelsLastOnTensorCores) {
  const auto is_last = [](bool want) {
    return ::testing::Each(::testing::Field(&compiler::Call::channels_last, want));
  };
  EXPECT_THAT(Convolutions(PlanOf(ResidualNetwork(64, 28, 32), Gpu(Precision::kTf32))), is_last(true));
  EXPECT_THAT(Convolutions(PlanOf(ResidualNetwork(64, 28, 32), Gpu(Precision::kFp32))), is_last(false));
  EXPECT_THAT(Convolutions(PlanOf(FewChannels(), Gpu(Precision::kTf32))), is_last(false));
}

TEST(Convolutions, WithFewChannelsHaveADirectAlternative) {
  const Plan plan = PlanOf(FewChannels(), Gpu(Precision::kFp32));
  EXPECT_EQ(std::ranges::count_if(plan.steps, [](const Step& step) { return !step.alternative.empty(); }), 5);
}

TEST(Bf16, StoresNoActivationInF32) {
  constexpr int64_t kActivation = int64_t{32} * 64 * 28 * 28;
  const std::vector<ir::DType> types =
      StoredTypes(PlanOf(ResidualNetwork(64, 28, 32), Gpu(Precision::kBf16)), kActivation);
  EXPECT_THAT(types, ::testing::Each(ir::DType::kBF16));
  // For each of 6 convolutions its result, the activation and their gradients; and a few for pools and residuals.
  EXPECT_THAT(types.size(), ::testing::AllOf(::testing::Ge(6 * 3), ::testing::Le(6 * 4 + 6)));
}

TEST(Bf16, KeepsWeightsAndLossesInF32) {
  const Plan plan = PlanOf(Perceptron(48, 64, 40), Gpu(Precision::kBf16));
  for (const compiler::Variable& write : plan.program.ConcreteWrites()) EXPECT_NE(write.type.dtype, ir::DType::kBF16);
  const ir::Function& function = plan.program.function;
  int logits = 0;
  for (const ir::Instruction& dot : function.instructions()) {
    if (!dot.Is(ir::Opcode::kDot)) continue;
    EXPECT_EQ(function.type(dot.operands[0]).dtype, ir::DType::kBF16);
    const ir::Type& result = function.type(dot.result());
    logits += result == ir::Type{ir::DType::kF32, {40, 10}} ? 1 : 0;
    EXPECT_TRUE(result.dims[0] == 40 || result.dtype == ir::DType::kF32) << "a weight gradient is rounded";
  }
  EXPECT_EQ(logits, 1);
}

TEST(Bf16, IsWhatAmpAndFp16Mean) {
  EXPECT_EQ(compiler::PrecisionFor(Bowl("sgd {}"), {}), Precision::kFp32);
  EXPECT_EQ(compiler::PrecisionFor(Bowl("sgd {}", "amp { enabled: true }"), {}), Precision::kBf16);
  const Experiment half = Bowl("sgd { learn_rate: 0.25 }", "", "datatype: FP16 identity {}");
  EXPECT_EQ(compiler::PrecisionFor(half, {}), Precision::kBf16);
  EXPECT_THAT(Train(half, {.device = Device::kCpu}, kQuiet).weights.at("w").values,
              ArrayNear(std::vector{0.75, -1.0}, 1e-6));
}

}  // namespace
}  // namespace weft::testing
