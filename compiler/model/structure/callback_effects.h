#pragma once

#include "compiler/model/structure/layer_graph.h"
#include "compiler/model/structure/model_summary.h"
#include "proto/experiment_parts.h"

namespace lbann_data {
class Callback;
}

// What callbacks change in the compiled step. When they act, and what they write, is the runtime's matter.
namespace weft::compiler {

// A callback is known by its place in this list.
using CallbackList = std::vector<const lbann_data::Callback*>;

// The model's callbacks, then the trainer's. Without `follows_callbacks`, only those that clip gradients.
CallbackList ListCallbacks(const proto::Document& document, bool follows_callbacks = true);

struct LayerEffects {
  std::optional<Turns> turns{};
  bool is_perturbed = false;
  std::vector<int> mixups{};  // The callbacks that mix its outputs.
};

// A training step between its backward pass and its update. The lists have an entry for each weights object.
struct PendingUpdate {
  ProgramBuilder& program;
  const std::vector<WeightsInfo>& weights;
  ir::Values& gradients;  // Absent for weights that are not trained.
  ir::Values& rates;      // A change holds for this step only.
};

// All that one callback changes in the compiled step. Each part throws `Error` for bad settings.
class StepEffect {
 public:
  virtual ~StepEffect() = default;
  virtual void MarkLayers(const LayerGraph& /*graph*/, std::vector<LayerEffects>& /*layers*/) const {}
  virtual void MarkWeights(std::vector<WeightsInfo>& /*weights*/) const {}
  virtual void Change(const PendingUpdate& /*update*/) const {}
};

// One for each callback, in their order.
using StepEffects = std::vector<std::unique_ptr<const StepEffect>>;
StepEffects EffectsOf(const CallbackList& callbacks, const proto::SourceMap& sources);

// One per layer.
std::vector<LayerEffects> EffectsOnLayers(const StepEffects& effects, const LayerGraph& graph);
// Passes the layers' turns on to their weights, and lets each effect mark them.
void MarkWeights(const StepEffects& effects, const std::vector<LayerEffects>& layers, ModelSummary& summary);

// Through these, the runtime's half of a callback steers its effect.
namespace variable {

// What a per-step schedule multiplies the rates by in this step.
inline Variable RateFactor(int callback, ir::DType dtype) {
  return Uncarried({"rate_factor/" + std::to_string(callback), {dtype, {}}});
}
// For each weights object, what perturb_adam has added to the logarithms of 1 - beta1, 1 - beta2 and eps.
inline Variable AdamShifts(size_t count) {
  return Uncarried({"adam_shifts", {ir::DType::kF64, {static_cast<int64_t>(count), 3}}});
}
// What perturb_dropout has added to a layer's keep_prob.
inline Variable Perturbation(const std::string& layer) { return {"perturbation/" + layer, {ir::DType::kF64, {}}}; }
// For each sample, its partner's position in the mini-batch, and the partner's share of the blend.
inline Variable MixupPartners(int callback) {
  return Uncarried({"mixup_partners/" + std::to_string(callback), {ir::DType::kF32, {ir::kBatch}}});
}
inline Variable MixupShares(int callback) {
  return Uncarried({"mixup_shares/" + std::to_string(callback), {ir::DType::kF32, {ir::kBatch}}});
}

}  // namespace variable

// Whether the training step that follows `steps` finished ones is within the turn.
ir::Value IsFree(const Turns& turns, ir::Value steps);

// Blends each sample of x with its partner, as the variables of that mixup callback say.
ir::Value MixSamples(ir::Value x, int callback, int64_t batch_size, ProgramBuilder& program);

}  // namespace weft::compiler
