#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compiler/ir/builder.h"
#include "weft/data.h"

namespace weft::compiler {

// A tensor that outlives a step. All plans of a session share a variable by its name, and lay it out row-major.
struct Variable {
  std::string name;
  ir::Type type;
  // Unassigned: replicated, or with a batch axis sharded by samples. In a partial sum each rank holds its own addend,
  // so that accumulating into it needs no collective.
  ir::Layout layout{};
  // Of a write: an entry that is not finite raises `variable::Alarm` instead of being stored.
  bool is_guarded = false;
};

// The variables that the runtime reads and writes, or their names. Every variable starts at zero.
namespace variable {
inline Variable Seed() { return {"seed", {ir::DType::kI64, {}}}; }
// Training steps finished.
inline Variable Step() { return {"step", {ir::DType::kI64, {}}}; }
// Steps finished in a mode other than training, if the model draws random numbers there.
inline Variable EvaluationSteps(Mode mode) {
  return {"evaluation_steps/" + std::to_string(static_cast<int>(mode)), {ir::DType::kI64, {}}};
}
// One per weights object. LBANN's schedules compute in f32, too.
inline Variable LearningRates(size_t count) {
  return {"learning_rates", {ir::DType::kF32, {static_cast<int64_t>(count)}}};
}
// What a per-step schedule multiplies the rates by in this step.
inline Variable RateFactor(int callback) { return {"rate_factor/" + std::to_string(callback), {ir::DType::kF32, {}}}; }
// The rate with which the step updated the first trained weights, if it keeps its terms.
inline constexpr const char* kUsedRate = "used_rate";
// For each weights object, what perturb_adam has added to the logarithms of 1 - beta1, 1 - beta2 and eps.
inline Variable AdamShifts(size_t count) {
  return {"adam_shifts", {ir::DType::kF64, {static_cast<int64_t>(count), 3}}};
}
// What perturb_dropout has added to a layer's keep_prob.
inline Variable Perturbation(const std::string& layer) { return {"perturbation/" + layer, {ir::DType::kF64, {}}}; }
// For each sample, its partner's position in the mini-batch, and the partner's share of the blend.
inline Variable MixupPartners(int callback) {
  return {"mixup_partners/" + std::to_string(callback), {ir::DType::kF32, {ir::kBatch}}};
}
inline Variable MixupShares(int callback) {
  return {"mixup_shares/" + std::to_string(callback), {ir::DType::kF32, {ir::kBatch}}};
}
// Tells the guarded steps of all modes apart: it starts at the mode's number, and each step adds `kMarkStride`.
inline Variable Mark(Mode mode) { return {"mark/" + std::to_string(static_cast<int>(mode)), {ir::DType::kI64, {}}}; }
inline constexpr int64_t kMarkStride = 4;
inline constexpr std::string_view kMarks = "mark/";
// Minus the mark of the first step in which a guarded write met a NaN or an infinity on this rank. Guarded writes that
// find it raised do nothing, so the state stays as that step found it, however late the host looks.
inline Variable Alarm() { return {"alarm", {ir::DType::kI64, {}}}; }
// The number of entries that `Request::checks_finite` found not to be.
inline Variable NotFinite() { return {"not_finite", {ir::DType::kF32, {}}}; }
// The sum over one mini-batch of a layer term of the objective.
inline Variable Term(size_t index) {
  return {"term/" + std::to_string(index), {ir::DType::kF64, {}}, {ir::Distribution::kPartial}};
}
inline Variable Objective() { return {"objective", {ir::DType::kF64, {}}}; }
// The sum over a pass's samples of the objective (index 0) or of metric `index - 1`.
inline Variable Total(Mode mode, size_t index) {
  return {"total/" + std::to_string(static_cast<int>(mode)) + "/" + std::to_string(index),
          {ir::DType::kF64, {}},
          {ir::Distribution::kPartial}};
}
// The largest entries in a pass of the reports of a layer's parallel scans.
inline Variable Convergence(Mode mode, int layer, bool of_adjoint) {
  return {"convergence/" + std::to_string(static_cast<int>(mode)) + (of_adjoint ? "/adjoint/" : "/forward/") +
              std::to_string(layer),
          {ir::DType::kF64, {2}}};
}
inline std::string Input(const std::string& field) { return "input/" + field; }
inline std::string Weights(const std::string& name) { return "weights/" + name; }
// Under averaging, what a rank trains. `Weights` is then their mean, which only the runtime writes.
inline std::string Replica(const std::string& name) { return "replica/" + name; }
inline constexpr std::string_view kOptimizerState = "optimizer/";
inline std::string Gradient(const std::string& weights) { return "gradient/" + weights; }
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
}  // namespace variable

// A function whose parameters read variables and whose results are written to variables. Passes keep both in order.
struct Program {
  ir::Function function;
  std::vector<Variable> reads, writes;

  // The same, with the types that they have in `function`: after partitioning, those of one rank's share, so that a
  // sharded variable counts as rank-varying.
  std::vector<Variable> ConcreteReads() const;
  std::vector<Variable> ConcreteWrites() const;
  // Among the writes. A program with guarded ones has a `variable::Mark`.
  std::optional<size_t> FindMark() const;
};

class ProgramBuilder {
 public:
  ir::Builder& builder() { return builder_; }

  // The variable's value at the start of the step.
  ir::Value Read(const Variable& variable);
  // Its value as last written, or else as read.
  ir::Value Current(const Variable& variable);
  // A later write replaces an earlier one.
  void Write(const Variable& variable, ir::Value value);
  void Write(const std::string& name, ir::Value value) { Write({name, value.type()}, value); }

  Program Finish();

 private:
  ir::Builder builder_;
  std::vector<Variable> reads_, writes_;
  ir::Values results_;
  absl::flat_hash_map<std::string, ir::Value> parameter_by_name_;
  absl::flat_hash_map<std::string, size_t> result_by_name_;
};

}  // namespace weft::compiler
