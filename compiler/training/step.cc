#include "compiler/training/step.h"

#include <absl/container/flat_hash_set.h>
#include <absl/strings/str_cat.h>

#include "compiler/ir/ops.h"
#include "compiler/passes/differentiate.h"
#include "compiler/training/optimizers.h"
#include "proto/document.h"

namespace weft::compiler {
namespace {

using namespace ir;

// In f64, where the square of any f32 gradient is finite.
Value SquaredNorm(Value x) { return SumAll(Cast(x, DType::kF64) * Cast(x, DType::kF64)); }

class StepBuilder {
 public:
  StepBuilder(const proto::Document& document, const LoweredModel& model, const Request& request)
      : document_(document),
        forward_(model.forward),
        weights_(model.summary.weights),
        total_count_(model.summary.metrics.size() + 1),
        request_(request),
        batch_size_(BatchSize(program_.builder(), DType::kF64)),
        gradients_(weights_.size()) {}

  Program Build() {
    const Purpose purpose = request_.purpose;
    const Values results = RunForwardAndBackward();
    program_.builder().set_origin(kNoOrigin);
    if (purpose == Purpose::kTrain) ClipGradients();
    const Value penalty = ApplyL2Terms();
    for (size_t i = total_count_; i < results.size(); ++i) {
      // Only training may change the weights, and only a pass's steps count; kept outputs are always written.
      const Variable& written = forward_.writes[i];
      const bool is_step = purpose == Purpose::kEvaluate && !written.name.starts_with(variable::Weights(""));
      if (purpose == Purpose::kTrain || is_step || written.name.starts_with(variable::Output("")))
        program_.Write(written, results[i]);
    }

    if (purpose == Purpose::kTrain || purpose == Purpose::kEvaluate) {
      AddToTotals(results, penalty);
    } else {
      program_.Write(variable::Objective(), AddPresent(results[0] / batch_size_, penalty));
    }
    if (purpose == Purpose::kTrain) Update();
    for (size_t i = 0; purpose == Purpose::kGradients && i < weights_.size(); ++i) {
      if (gradients_[i]) program_.Write(variable::Gradient(weights_[i].name), gradients_[i]);
    }
    return program_.Finish();
  }

 private:
  const lbann_data::Model& model() const { return document_.root.model(); }

  bool StepsByItself(size_t index) const {
    return request_.purpose == Purpose::kTrain && weights_[index].own_rate && !weights_[index].frozen;
  }

  Values RunForwardAndBackward() {
    const bool needs_gradients = request_.purpose == Purpose::kTrain || request_.purpose == Purpose::kGradients;
    absl::flat_hash_map<std::string, size_t> trained;
    for (size_t i = 0; needs_gradients && i < weights_.size(); ++i) {
      if (weights_[i].IsTrained() || StepsByItself(i)) trained[weights_[i].variable().name] = i;
    }
    Values arguments;
    std::vector<bool> wanted;
    for (const Variable& read : forward_.reads) {
      arguments.push_back(program_.Read(read));
      wanted.push_back(trained.contains(read.name));
    }
    const Derivative derivative = Differentiate(forward_.function, arguments, wanted, 1 / batch_size_);
    for (size_t i = 0; i < arguments.size(); ++i) {
      if (!wanted[i] || !derivative.gradients[i]) continue;
      const size_t index = trained[forward_.reads[i].name];
      if (StepsByItself(index)) {
        program_.Write(forward_.reads[i], arguments[i] - *weights_[index].own_rate * derivative.gradients[i]);
      } else {
        gradients_[index] = derivative.gradients[i];
      }
    }
    for (size_t i = 0; needs_gradients && i < weights_.size(); ++i) {
      if (weights_[i].IsTrained() && !gradients_[i]) gradients_[i] = program_.builder().Constant(weights_[i].type, 0);
    }
    return derivative.results;
  }

  void ClipGradients() {
    for (const auto& callback : model().callback()) {
      if (!callback.has_clip_gradient_norm()) continue;
      const auto& clip = callback.clip_gradient_norm();
      if (!(clip.value() > 0)) {
        throw Error(document_.sources.Of(clip, "value"),
                    absl::StrCat("clip_gradient_norm needs a positive value, but it is ", clip.value()));
      }
      std::vector<size_t> selected =
          SelectWeights(weights_, SplitNames(clip.weights()), document_.sources.Of(clip, "weights"));
      std::erase_if(selected, [&](size_t i) { return !gradients_[i]; });
      Value all_squares;
      for (const size_t i : selected) all_squares = AddPresent(all_squares, SquaredNorm(gradients_[i]));
      for (const size_t i : selected) {
        const Value norm = Sqrt(clip.global_norm() ? all_squares : SquaredNorm(gradients_[i]));
        gradients_[i] =
            gradients_[i] * Cast(Select(norm > clip.value(), clip.value() / norm, 1), gradients_[i].dtype());
      }
    }
  }

  // Adds the terms' gradients, and returns their value if there are any.
  Value ApplyL2Terms() {
    Value penalty;
    for (const auto& term : model().objective_function().l2_weight_regularization()) {
      const double scale = ScaleOf(term, document_.sources);
      for (const size_t i : WeightsOfTerm(term)) {
        const Value w = program_.Read(weights_[i].variable());
        penalty = AddPresent(penalty, scale / 2 * Cast(SumAll(w * w), DType::kF64));
        if (gradients_[i]) gradients_[i] = gradients_[i] + scale * w;
      }
    }
    return penalty;
  }

  // Weights that are declared but that no layer uses have no entries, so they add nothing.
  std::vector<size_t> WeightsOfTerm(const lbann_data::ObjectiveFunction::L2WeightRegularization& term) const {
    absl::flat_hash_set<std::string> unused;
    for (const auto& declared : model().weights()) unused.insert(declared.name());
    for (const WeightsInfo& used : weights_) unused.erase(used.name);
    std::vector<std::string> names(term.weights().begin(), term.weights().end());
    if (std::erase_if(names, [&](const std::string& name) { return unused.contains(name); }) > 0 && names.empty())
      return {};
    return SelectWeights(weights_, names, document_.sources.Of(term, "weights"));
  }

  void AddToTotals(const Values& results, Value penalty) {
    for (size_t i = 0; i < total_count_; ++i) {
      // Counting the penalty once per sample leaves each rank with its own share.
      const Value extra = i == 0 && penalty ? SumAll(Broadcast(penalty, {kBatch}, {})) : Value();
      program_.Write(forward_.writes[i], program_.Read(forward_.writes[i]) + AddPresent(results[i], extra));
    }
  }

  void Update() {
    if (!weights_.empty()) {
      const Value all_rates = program_.Read(variable::LearningRates(weights_.size()));
      const Values rates = Split(all_rates, 0, Dims(weights_.size(), 1));
      for (size_t i = 0; i < weights_.size(); ++i) {
        if (gradients_[i]) EmitUpdate(weights_[i], gradients_[i], Reshape(rates[i], {}), program_);
      }
    }
    program_.Write(variable::Step(), program_.Read(variable::Step()) + 1);
  }

  const proto::Document& document_;
  const Program& forward_;
  const std::vector<WeightsInfo>& weights_;
  size_t total_count_;
  const Request& request_;
  ProgramBuilder program_;
  Value batch_size_;
  Values gradients_;  // One per weights object; absent if it is not trained.
};

}  // namespace

Program BuildStep(const Experiment& experiment, const LoweredModel& model, const Request& request) {
  return StepBuilder(experiment.document(), model, request).Build();
}

}  // namespace weft::compiler
