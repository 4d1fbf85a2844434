#include <absl/strings/str_replace.h>

#include "runtime/backends/cuda/device/cudnn_check.h"
#include "tests/compiler/simplify/cases.h"

namespace weft::testing {
namespace {

using Mask = AttentionShape::Mask;
using ::testing::ElementsAre;
using ::testing::IsEmpty;

constexpr compiler::Target kBf16 = Gpu(Precision::kBf16);

// Of the forward pass, then of the backward pass.
std::vector<ir::AttentionAttr> Attentions(const compiler::Plan& plan) {
  std::vector<ir::AttentionAttr> found;
  for (const compiler::Step& step : plan.steps) {
    const auto* call = std::get_if<compiler::Call>(&step.work);
    if (call != nullptr && ir::IsAttention(call->opcode)) found.push_back(call->attributes.As<ir::AttentionAttr>());
  }
  return found;
}

TEST(Attention, IsFusedWithItsScaleMaskAndDropout) {
  const std::vector<std::pair<AttentionShape, ir::AttentionAttr>> cases = {
      {{Mask::kNone, 0, 16}, {0.25, false, false, 1}},
      {{Mask::kCausal, 0, 16}, {0.25, true, false, 1}},
      {{Mask::kBanded, 0, 64}, {0.125, false, true, 1}},
      {{Mask::kCausal, 0.25, 16}, {0.25, true, false, 0.75}},
  };
  for (const auto& [shape, want] : cases)
    EXPECT_THAT(Attentions(PlanOf(TransformerBlock(shape), kBf16)), ElementsAre(want, want));
}

TEST(Attention, StaysApartWhereCudnnCannotServe) {
  EXPECT_THAT(Attentions(PlanOf(TransformerBlock({}), Gpu(Precision::kTf32))), IsEmpty());
  EXPECT_THAT(Attentions(PlanOf(TransformerBlock({.mask = Mask::kTrained}), kBf16)), IsEmpty());
  EXPECT_THAT(Attentions(PlanOf(TransformerBlock({.head_size = 6}), kBf16)), IsEmpty());
  compiler::Target without = kBf16;
  without.has_fused_attention = false;
  EXPECT_THAT(Attentions(PlanOf(TransformerBlock({}), without)), IsEmpty());
}

TEST(Attention, IsFusedOnACpuUnlessItHasDropout) {
  const ir::AttentionAttr causal = {0.25, true, false, 1};
  EXPECT_THAT(Attentions(PlanOf(TransformerBlock({Mask::kCausal, 0, 16}), {})), ElementsAre(causal, causal));
  EXPECT_THAT(Attentions(PlanOf(TransformerBlock({Mask::kCausal, 0.25, 16}), {})), IsEmpty());
}

TEST(Attention, TakesNoMaskForConstantThatACallbackCouldWrite) {
  ModelCase model = TransformerBlock({});
  model.experiment = Experiment::FromText(
      absl::StrReplaceAll(model.experiment.ToText(), {{"model {", "model { callback { replace_weights {} }"}}));
  const ir::AttentionAttr found = Attentions(PlanOf(model, kBf16)).at(0);
  EXPECT_TRUE(found.has_bias && !found.is_causal);
}

TEST(Attention, ReadsAndWritesTheJointProjectionInPlace) {
  for (const compiler::Step& step : PlanOf(TransformerBlock({}), kBf16).steps) {
    const auto* call = std::get_if<compiler::Call>(&step.work);
    if (call == nullptr || call->opcode != ir::Opcode::kAttentionGradient) continue;
    EXPECT_EQ(call->operands[0].buffer, call->operands[2].buffer);
    EXPECT_EQ(call->results[0].buffer, call->results[2].buffer);
    return;
  }
  FAIL() << "there is no fused gradient";
}

TEST_F(SimulatedGpu, MatchesTheReferenceWithFusedAttention) {
  ExpectToMatch({StepOf(TransformerBlock({.mask = Mask::kNone}), kBf16),
                 StepOf(TransformerBlock({.mask = Mask::kBanded}), kBf16)});
}

TEST(CudnnFrontend, AcceptsTheGraphsOfAttentionsAndConvolutions) {
  int checked = 0;
  for (const ModelCase& model :
       {TransformerBlock({}), TransformerBlock({Mask::kBanded, 0.1, 64}), ResidualNetwork(16, 4, 6)}) {
    for (const compiler::Step& step : PlanOf(model, kBf16).steps) {
      const auto* call = std::get_if<compiler::Call>(&step.work);
      if (call == nullptr ||
          !(ir::IsAttention(call->opcode) || (ir::IsConvolution(call->opcode) && call->channels_last)))
        continue;
      const std::optional<std::string> objection = runtime::CheckWithCudnn(*call, 90);
      if (!objection) GTEST_SKIP() << "this weft was built without cudnn-frontend";
      EXPECT_EQ(*objection, "") << Summary(step);
      ++checked;
    }
  }
  EXPECT_EQ(checked, 2 + 2 + 17);
}

}  // namespace
}  // namespace weft::testing
