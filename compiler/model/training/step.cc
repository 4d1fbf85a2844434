#include "compiler/model/training/step.h"

#include <absl/container/flat_hash_set.h>

#include "compiler/autodiff/differentiate.h"
#include "compiler/ir/collectives.h"
#include "compiler/model/structure/callback_effects.h"
#include "compiler/model/structure/moving_average.h"
#include "compiler/model/training/kfac.h"
#include "compiler/model/training/optimizers.h"
#include "compiler/model/training/replicas.h"
#include "proto/document.h"

namespace weft::compiler {
namespace {

using namespace ir;

class StepBuilder {
 public:
  StepBuilder(const proto::Document& document, const LoweredModel& model, const Request& request)
      : document_(document),
        lowered_(model),
        forward_(model.forward),
        weights_(model.summary.weights),
        stored_rates_(variable::LearningRates(weights_.size(), model.summary.dtype)),
        total_count_(model.summary.metrics.size() + 1),
        request_(request),
        batch_size_(BatchSize(program_.builder(), DType::kF64)),
        gradients_(weights_.size()) {
    if (request.purpose != Purpose::kTrain) return;
    for (const LinearUse& use : model.linear_uses) probed_.insert({{use.inputs, {}}, {use.errors, {}}});
    if (auto averaging = Averaging::Read(document, request.mesh))
      replicas_.emplace(std::move(*averaging), request, model, program_);
  }

  StepProgram Build() {
    const Purpose purpose = request_.purpose;
    if (IsGuarded(purpose, request_.mode))
      program_.Write(variable::Mark(request_.mode),
                     program_.Read(variable::Mark(request_.mode)) + static_cast<double>(variable::kMarkStride));
    if (purpose == Purpose::kUpdate) {
      UpdateByPendingGradients();
    } else {
      RunOnSamples();
    }
    Program program = program_.Finish();
    program.hints = forward_.hints;
    const bool examines_training = request_.checks_finite && request_.mode == Mode::kTraining;
    if (Trains(purpose) || examines_training) program = OnTrainedCopies(std::move(program), weights_);
    if (IsGuarded(purpose, request_.mode)) Guard(program.writes);
    return {std::move(program), std::move(without_gradient_)};
  }

 private:
  const lbann_data::Model& model() const { return document_.root.model(); }

  void RunOnSamples() {
    const Purpose purpose = request_.purpose;
    const Values results = RunForwardAndBackward();
    program_.builder().set_origin(kNoOrigin);
    if (purpose == Purpose::kTrain) {
      ReadRates();
      DropFrozenGradients();
      FollowCallbacks();
      if (const auto kfac = KfacSettings::Read(document_))
        EmitKfac(*kfac, request_.kfac_phase, lowered_, probed_, {program_, weights_, gradients_, rates_});
    }
    if (purpose == Purpose::kDefer) AddToPendingGradients();
    const Value penalty = ApplyL2Terms();
    for (size_t i = total_count_; i < results.size(); ++i) {
      // Only training may change the weights, and only a pass's steps count; kept outputs are always written.
      const Variable& written = forward_.writes[i];
      if (probed_.contains(written.name)) continue;
      const bool is_step = purpose == Purpose::kEvaluate && !written.name.starts_with(variable::Weights(""));
      if (Trains(purpose) || is_step || written.name.starts_with(variable::kOutputs))
        program_.Write(written, results[i]);
      if (BatchAxis(written.type.dims)) CountNotFinite(results[i]);
    }

    if (Trains(purpose) || purpose == Purpose::kEvaluate || purpose == Purpose::kAccumulate) {
      AddToTotals(results, penalty);
      KeepReports();
    } else {
      program_.Write(variable::Objective(), AddPresent(results[0] / batch_size_, penalty));
    }
    if (purpose == Purpose::kTrain) Update();
    if (purpose == Purpose::kAccumulate) AddToGradientSums();
    if (replicas_) replicas_->Combine();
    for (size_t i = 0; purpose == Purpose::kGradients && i < weights_.size(); ++i) {
      if (gradients_[i]) program_.Write(variable::Gradient(weights_[i].name), gradients_[i]);
    }
    if (request_.checks_finite) FinishCount();
  }

  Value PendingCount(int index) {
    return Reshape(Split(program_.Read(variable::PendingCounts()), 0, {1, 1})[index], {});
  }
  Value PendingSamples() { return PendingCount(0); }
  Value PendingBatches() { return PendingCount(1); }

  void AddToPendingGradients() {
    for (size_t i = 0; i < weights_.size(); ++i) {
      if (!gradients_[i]) continue;
      const Variable sum = weights_[i].pending_gradient();
      program_.Write(
          sum, Where(PendingSamples() > 0, program_.Read(sum)) + Cast(batch_size_, sum.type.dtype) * gradients_[i]);
    }
    program_.Write(variable::PendingCounts(),
                   Concatenate({Reshape(PendingSamples() + batch_size_, {1}), Reshape(PendingBatches() + 1, {1})}, 0));
  }

  void UpdateByPendingGradients() {
    for (size_t i = 0; i < weights_.size(); ++i) {
      if (!weights_[i].FollowsGradients()) continue;
      const Value mean = program_.Read(weights_[i].pending_gradient()) / Cast(PendingSamples(), weights_[i].type.dtype);
      if (weights_[i].own_rate) {
        program_.Write(weights_[i].variable(), program_.Read(weights_[i].variable()) - *weights_[i].own_rate * mean);
      } else {
        gradients_[i] = mean;
      }
    }
    ReadRates();
    FollowCallbacks();
    ApplyL2Terms();
    Update();
  }

  // A gradient that is not finite shows in what the optimizer makes of it.
  void Guard(std::vector<Variable>& writes) const {
    for (Variable& write : writes) {
      const std::string& name = write.name;
      write.is_guarded = name == variable::Total(request_.mode, 0).name || name.starts_with(variable::Weights("")) ||
                         name.starts_with(variable::Replica("")) || name.starts_with(variable::Trained("")) ||
                         name.starts_with(variable::kOptimizerState);
    }
  }

  bool StepsByItself(size_t index) const {
    return request_.purpose == Purpose::kTrain && weights_[index].own_rate && !weights_[index].frozen;
  }

  bool NeedsGradient(size_t index) const {
    if (request_.purpose == Purpose::kGradients) return weights_[index].IsTrained();
    return (Trains(request_.purpose) || request_.purpose == Purpose::kAccumulate) && weights_[index].FollowsGradients();
  }

  Values RunForwardAndBackward() {
    absl::flat_hash_map<std::string, size_t> trained;
    for (size_t i = 0; i < weights_.size(); ++i) {
      if (NeedsGradient(i)) trained[weights_[i].variable().name] = i;
    }
    Values arguments;
    std::vector<bool> wanted;
    for (const Variable& read : forward_.reads) {
      const bool is_signal = read.name.starts_with(variable::kErrorSignals);
      arguments.push_back(is_signal ? program_.builder().Constant(read.type, 0) : program_.Read(read));
      // The step count stands still until the update, so each mini-batch draws from a seed of its own.
      if (request_.purpose == Purpose::kDefer && read.name == variable::Seed().name)
        arguments.back() = arguments.back() + Cast(0x1p32 * PendingBatches(), read.type.dtype);
      wanted.push_back(is_signal || trained.contains(read.name));
    }
    const Derivative derivative = Differentiate(forward_.function, arguments, wanted, 1 / batch_size_);
    for (size_t i = 0; i < arguments.size(); ++i) {
      const Variable& read = forward_.reads[i];
      Value gradient = derivative.gradients[i];
      if (!wanted[i] || !gradient) continue;
      const auto found = trained.find(read.name);
      if (replicas_ && found != trained.end()) gradient = replicas_->Gradient(gradient);
      if (probed_.contains(read.name)) {
        probed_[read.name] = gradient;
      } else if (found == trained.end()) {
        program_.Write(read, gradient);
        CountNotFinite(gradient);
      } else if (StepsByItself(found->second)) {
        program_.Write(read, arguments[i] - *weights_[found->second].own_rate * WhileFree(found->second, gradient));
      } else {
        gradients_[found->second] = gradient;
      }
    }
    for (size_t i = 0; i < weights_.size(); ++i) {
      if (!NeedsGradient(i) || StepsByItself(i) || gradients_[i]) continue;
      gradients_[i] = program_.builder().Constant(weights_[i].type, 0);
      without_gradient_.push_back(weights_[i].name);
    }
    for (size_t i = 0; i < forward_.writes.size(); ++i) {
      if (probed_.contains(forward_.writes[i].name)) probed_[forward_.writes[i].name] = derivative.results[i];
    }
    return derivative.results;
  }

  void ReadRates() {
    if (weights_.empty()) return;
    const Value all = program_.Read(stored_rates_);
    for (const Value rate : Split(all, 0, Dims(weights_.size(), 1))) rates_.push_back(Reshape(rate, {}));
    first_rates_ = next_rates_ = rates_;
  }

  Value WhileFree(size_t index, Value gradient) {
    const std::optional<Turns>& turns = weights_[index].turns;
    return turns ? Where(IsFree(*turns, program_.Read(variable::Step())), gradient) : gradient;
  }

  // So that clipping and checks see only the weights whose turn it is.
  void DropFrozenGradients() {
    for (size_t i = 0; i < weights_.size(); ++i) {
      if (gradients_[i]) gradients_[i] = WhileFree(i, gradients_[i]);
    }
  }

  // Those that act when the backward pass ends, in the order of the file.
  void FollowCallbacks() {
    const StepEffects effects = EffectsOf(ListCallbacks(document_, request_.follows_callbacks), document_.sources);
    for (int index = 0; index < std::ssize(effects); ++index) {
      effects[index]->Change({program_, weights_, gradients_, rates_});
      if (std::ranges::count(request_.kept_gradients, index) > 0) KeepGradients(index);
    }
  }

  // For callbacks, which see it whole, or under averaging as their own rank has it.
  void Keep(const std::string& name, Value value) {
    program_.Write({name, value.type(), replicas_ ? Layout(Distribution::kVarying) : Layout()}, value);
  }

  void KeepGradients(int callback) {
    for (size_t i = 0; i < weights_.size(); ++i) {
      if (!gradients_[i]) continue;
      Keep(variable::KeptGradient(weights_[i].name, callback), gradients_[i]);
      CountNotFinite(gradients_[i]);
    }
  }

  // Counts over samples stay apart from the others, so that one allreduce serves them all.
  void CountNotFinite(Value x) {
    if (!request_.checks_finite) return;
    Value& count = BatchAxis(x.dims()) ? not_finite_in_samples_ : not_finite_elsewhere_;
    count = AddPresent(count, SumAll(1 - Cast(IsFinite(x), DType::kF32)));
  }

  void FinishCount() {
    for (const WeightsInfo& weights : weights_) {
      if (request_.purpose == Purpose::kTrain) {
        Keep(variable::WeightsBeforeUpdate(weights.name), program_.Read(weights.variable()));
        Keep(variable::WeightsAfterUpdate(weights.name), program_.Current(weights.variable()));
      }
      CountNotFinite(program_.Current(weights.variable()));
    }
    if (!not_finite_in_samples_ && !not_finite_elsewhere_) return;
    if (replicas_ && not_finite_elsewhere_) not_finite_elsewhere_ = AsPartial(not_finite_elsewhere_);
    program_.Write(variable::NotFinite(), AddPresent(not_finite_in_samples_, not_finite_elsewhere_));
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
    std::vector<size_t> selected = SelectWeights(weights_, names, document_.sources.Of(term, "weights"));
    // Masks, running statistics and weights with a decay of their own count only if they are named.
    if (names.empty())
      std::erase_if(selected, [&](size_t i) { return !weights_[i].IsTrained() || weights_[i].weight_decay; });
    return selected;
  }

  void AddToTotals(const Values& results, Value penalty) {
    for (size_t i = 0; i < total_count_; ++i) {
      // Counting the penalty once per sample leaves each rank with its own share.
      const Value extra = i == 0 && penalty ? SumAll(Broadcast(penalty, {kBatch}, {})) : Value();
      program_.Write(forward_.writes[i], program_.Read(forward_.writes[i]) + AddPresent(results[i], extra));
    }
  }

  void AddToGradientSums() {
    const Value batches = program_.Read(variable::SummedBatches());
    for (size_t i = 0; i < weights_.size(); ++i) {
      if (!gradients_[i]) continue;
      const Variable sum = weights_[i].gradient_sum();
      program_.Write(sum, Where(batches > 0, program_.Read(sum)) + batch_size_ * Cast(gradients_[i], DType::kF64));
    }
    program_.Write(variable::SummedBatches(), batches + 1);
    // Each mini-batch draws random numbers of its own.
    program_.Write(variable::Step(), program_.Read(variable::Step()) + 1);
  }

  void KeepReports() {
    Builder& builder = program_.builder();
    if (!builder.function().Has(Opcode::kParallelScan)) return;
    for (int position = 0; position < builder.function().size(); ++position) {
      const Instruction& scan = builder.function()[position];
      if (!IsParallelScan(scan.opcode)) continue;
      const Variable largest =
          variable::Convergence(request_.mode, scan.origin, scan.Is(Opcode::kParallelScanGradient));
      program_.Write(largest, Max(program_.Current(largest), Value(builder, scan.result(scan.result_count - 1))));
    }
  }

  void Update() {
    const auto first_trained = std::ranges::find_if(weights_, &WeightsInfo::IsTrained);
    if (request_.keeps_terms && first_trained != weights_.end())
      Keep(variable::kUsedRate, rates_[first_trained - weights_.begin()]);
    for (size_t i = 0; i < weights_.size(); ++i) {
      if (!gradients_[i]) continue;
      const Value next_rate = EmitUpdate(weights_, i, gradients_[i], rates_[i], program_);
      if (next_rate != rates_[i])
        next_rates_[i] = rates_[i] == first_rates_[i] ? next_rate : first_rates_[i] + (next_rate - rates_[i]);
    }
    EmitMovingAverages(model().moving_average_decay(), weights_, program_);
    if (next_rates_ != first_rates_) {
      for (Value& rate : next_rates_) rate = Reshape(rate, {1});
      // Rates that adapt to the gradient stay the same on all ranks.
      const Value rates = Concatenate(next_rates_, 0);
      program_.Write(stored_rates_, replicas_ ? AllReduce(rates) / request_.mesh.ranks : rates);
    }
    program_.Write(variable::Step(), program_.Read(variable::Step()) + 1);
  }

  const proto::Document& document_;
  const LoweredModel& lowered_;
  const Program& forward_;
  const std::vector<WeightsInfo>& weights_;
  Variable stored_rates_;
  size_t total_count_;
  const Request& request_;
  ProgramBuilder program_;
  std::optional<ReplicaStep> replicas_;
  Value batch_size_;
  Values gradients_;                         // One per weights object; absent if it is not trained.
  Values first_rates_, rates_, next_rates_;  // As stored, for this step, and to be stored.
  ProbedValues probed_;
  std::vector<std::string> without_gradient_;
  Value not_finite_in_samples_, not_finite_elsewhere_;
};

}  // namespace

StepProgram BuildStep(const Experiment& experiment, const LoweredModel& model, const Request& request) {
  return StepBuilder(DocumentOf(experiment), model, request).Build();
}

}  // namespace weft::compiler
