#pragma once

#include <string>

#include "compiler/ir/program.h"
#include "weft/data.h"

// The variables that the runtime reads and writes, or their names. Every variable starts at zero.
namespace weft::compiler::variable {

inline Variable Seed() { return Uncarried({"seed", {ir::DType::kI64, {}}}); }
// Training steps finished.
inline Variable Step() { return {"step", {ir::DType::kI64, {}}}; }
// Steps finished in a mode other than training, if the model draws random numbers there.
inline Variable EvaluationSteps(Mode mode) {
  return {"evaluation_steps/" + std::to_string(static_cast<int>(mode)), {ir::DType::kI64, {}}};
}
// One per weights object, in the model's type. LBANN's schedules compute in f32, too.
inline Variable LearningRates(size_t count, ir::DType dtype) {
  return Uncarried({"learning_rates", {dtype, {static_cast<int64_t>(count)}}});
}
// For each entry of the responses, what one standardized unit is in their own.
inline Variable ResponseScales(const ir::Dims& dims, ir::DType dtype) {
  return Uncarried({"response_scales", {dtype, dims}});
}
// The rate with which the step updated the first trained weights, if it keeps its terms.
inline constexpr const char* kUsedRate = "used_rate";
// Tells the guarded steps of all modes apart: it starts at the mode's number, and each step adds `kMarkStride`.
inline Variable Mark(Mode mode) {
  return Uncarried(
      {.name = "mark/" + std::to_string(static_cast<int>(mode)), .type = {ir::DType::kI64, {}}, .is_mark = true});
}
inline constexpr int64_t kMarkStride = 4;

// The number of entries that `Request::checks_finite` found not to be.
inline Variable NotFinite() { return {"not_finite", {ir::DType::kF32, {}}}; }
// The sum over one mini-batch of a layer term of the objective.
inline Variable Term(size_t index) {
  return {"term/" + std::to_string(index), {ir::DType::kF64, {}}, {ir::Distribution::kPartial}};
}
inline Variable Objective() { return {"objective", {ir::DType::kF64, {}}}; }
// The sum over a pass's samples of the objective (index 0) or of metric `index - 1`.
inline Variable Total(Mode mode, size_t index) {
  return Uncarried({"total/" + std::to_string(static_cast<int>(mode)) + "/" + std::to_string(index),
                    {ir::DType::kF64, {}},
                    {ir::Distribution::kPartial}});
}
// The largest entries in a pass of the reports of a layer's parallel scans.
inline Variable Convergence(Mode mode, int layer, bool of_adjoint) {
  return Uncarried({"convergence/" + std::to_string(static_cast<int>(mode)) + (of_adjoint ? "/adjoint/" : "/forward/") +
                        std::to_string(layer),
                    {ir::DType::kF64, {2}}});
}
inline std::string Input(const std::string& field) { return "input/" + field; }
inline std::string Weights(const std::string& name) { return "weights/" + name; }
// Under averaging, what a rank trains. `Weights` is then their mean, which only the runtime writes.
inline std::string Replica(const std::string& name) { return "replica/" + name; }
// With a moving average, what the optimizer works on.
inline std::string Trained(const std::string& name) { return "trained/" + name; }
// What early stopping returns to.
inline std::string Best(const std::string& name) { return "best/" + name; }
inline constexpr std::string_view kOptimizerState = "optimizer/";
inline std::string Gradient(const std::string& weights) { return "gradient/" + weights; }
// Over the samples of the last `SummedBatches` mini-batches. Setting that to 0 starts new sums.
inline std::string GradientSum(const std::string& weights) { return "gradient_sum/" + weights; }
inline Variable SummedBatches() { return Uncarried({"summed_batches", {ir::DType::kF64, {}}}); }
// Over the samples since the last update, of which `PendingCounts` has the number, and then that of their mini-batches.
inline std::string PendingGradient(const std::string& weights) { return "pending_gradient/" + weights; }
inline Variable PendingCounts() { return Uncarried({"pending_counts", {ir::DType::kF64, {2}}}); }
inline std::string KeptGradient(const std::string& weights, int callback) {
  return "kept_gradient/" + std::to_string(callback) + "/" + weights;
}
inline std::string WeightsAfterUpdate(const std::string& name) { return "after_update/" + name; }
inline std::string WeightsBeforeUpdate(const std::string& name) { return "before_update/" + name; }
inline constexpr std::string_view kOutputs = "output/";
inline std::string Output(const std::string& layer, size_t index = 0) {
  return std::string(kOutputs) + std::to_string(index) + "/" + layer;
}
// The gradient with respect to an input of the layer.
inline constexpr std::string_view kErrorSignals = "error_signal/";
inline std::string ErrorSignal(const std::string& layer, size_t input) {
  return std::string(kErrorSignals) + std::to_string(input) + "/" + layer;
}

}  // namespace weft::compiler::variable
