#pragma once

#include <chrono>
#include <iostream>
#include <map>
#include <set>
#include <tuple>

#include "compiler/model/structure/averaging.h"
#include "compiler/model/structure/kfac_settings.h"
#include "compiler/model/structure/model_summary.h"
#include "compiler/model/structure/request.h"
#include "proto/experiment_parts.h"
#include "runtime/backends/backend.h"
#include "runtime/engine/batch_share.h"
#include "runtime/engine/memory_check.h"
#include "runtime/engine/state_visitor.h"

namespace weft::runtime {

using compiler::Purpose;

// The experiment's seed, where 0 means 42. Each trainer after the first has another, unless the experiment says not.
uint64_t SeedOf(const Experiment& experiment, int trainer = 0);
// `disable_cuda` in the model makes `auto` mean the CPU.
Device DeviceFor(const Experiment& experiment, Device requested);
inline constexpr std::array kAllModes = {Mode::kTraining, Mode::kValidation, Mode::kTest, Mode::kTournament};

// "training", "validation", "test" or "tournament".
const char* NameOf(Mode mode);
constexpr Purpose PurposeOf(Mode mode) { return mode == Mode::kTraining ? Purpose::kTrain : Purpose::kEvaluate; }

// Of a `Batch` or the like, by the name that an input layer gives.
auto& FieldOf(auto& fields, std::string_view name) {
  return name == "samples"     ? fields.samples
         : name == "labels"    ? fields.labels
         : name == "responses" ? fields.responses
                               : fields.lengths;
}

// Calls `use` with that field's doubles if it has any, and otherwise with its floats. Throws `Error` if it has both.
void WithField(const auto& fields, std::string_view name, auto&& use) {
  const std::span<const float> floats = FieldOf(fields, name);
  const std::span<const double> doubles = name == "samples"     ? fields.wide_samples
                                          : name == "labels"    ? fields.wide_labels
                                          : name == "responses" ? fields.wide_responses
                                                                : std::span<const double>();
  if (doubles.empty()) return use(floats);
  if (!floats.empty()) throw Error({}, "the " + std::string(name) + " are given both as floats and as doubles");
  use(doubles);
}

// What a step keeps for callbacks to read. See `compiler::Request`.
struct Watched {
  std::set<std::string> layers{};
  std::set<int> gradients{};
  bool terms = false, finiteness = false;

  auto operator<=>(const Watched&) const = default;
};

// A model's state on a backend, and the plans that have been compiled for it. `Session` is its public face.
class Engine {
 public:
  // Collective; throws on all ranks or on none. Only the first rank writes to `warnings`, which may be null.
  Engine(Experiment experiment, DataDims data, RunOptions options, std::shared_ptr<const Communicator> communicator,
         bool follows_callbacks = true, int trainer = 0, std::ostream* warnings = &std::cerr);

  struct LoadedPlan {
    std::unique_ptr<Executable> executable;
    std::vector<Variable> inputs;
    int64_t peak_bytes, bytes_sent;
    absl::flat_hash_map<std::string, ir::Type> written{};
    std::vector<std::string> weights_without_gradient{};
    bool may_fuse_attention = false;
    int64_t memory_limit = 0;  // That it was compiled for.
  };

  // Compiles the next step's plan, unless it already has. Does not communicate.
  const LoadedPlan& Prepare(Purpose purpose, Mode mode, int64_t batch_size, const Watched& watched = {});
  // Compiles the training plan for every phase of the schedule of averaging or of K-FAC, if there is one.
  void PrepareAllPhases(int64_t batch_size, const Watched& watched);
  // Compiles work on the variables that is no part of a step. It must not involve samples. Running it is
  // collective if it touches sharded ones.
  std::unique_ptr<Executable> Load(compiler::Program program);
  // Collective. Has all ranks leave out the GPU kernels that any has rejected for its new plans, and warns of them.
  // Feeding and steps do so too.
  void AgreeOnKernels();
  void Feed(const LoadedPlan& plan, const Batch& batch);
  // One step of a pass, which counts towards its totals.
  void Step(Mode mode, const Batch& batch, const Watched& watched = {});
  // Adds a mini-batch to the training totals and the sums of gradients, and leaves the weights as they are.
  void Accumulate(const Batch& batch);
  // A training step in two halves. The first may be repeated: it leaves the weights, and adds to the pending gradients.
  void Defer(const Batch& batch);
  void Update();
  // Collective. The mean over the samples since the last update.
  Tensor ReadPendingGradient(const compiler::WeightsInfo& weights);
  // For a training step that the host has taken.
  void CountTrainingStep() { ++training_steps_; }
  // Another step on the mini-batch that is on the device. Returns its plan.
  const LoadedPlan& Repeat(Mode mode, int64_t batch_size);
  // Collective. Also resets the totals.
  PassResult FinishPass(Mode mode);

  // The solvers' residuals in the pass so far. Waits for the device.
  std::vector<Convergence> ReadConvergence(Mode mode);

  // A step whose objective, weights or optimizer state would not have been finite. Later ones have changed none of
  // them.
  struct Fault {
    Mode mode;
    int64_t steps_since;  // Steps of that mode since the faulty one.
  };
  // On this rank. It does not wait for the device, so it may notice a few steps late.
  bool MayHaveFault();
  // Collective, and waits for the device. Returns the first since the last call, and lets the steps go on.
  std::optional<Fault> TakeFault();
  // Collective. Computes the step again on this mini-batch, or else on the last one. It keeps every output and
  // gradient, and changes nothing.
  void Examine(const Fault& fault, const std::optional<Batch>& batch);

  // This rank's part of a variable that the last step wrote; nothing if it did not.
  std::optional<std::vector<double>> ReadKept(const std::string& name);
  // Collective. The mean over the mini-batch of each layer term of the objective, if the last step kept them.
  std::vector<double> MeanTerms();
  // Collective. An output that the last step kept, for the whole mini-batch.
  Tensor GatherOutput(const compiler::LayerInfo& layer, size_t output);

  // A variable as the model knows it. For a sharded one, reading is collective, and each rank keeps its part of what is
  // written. Under averaging, weights are the mean of the replicas, so reading them is collective too.
  std::vector<double> ReadWhole(const Variable& variable);
  void WriteWhole(const Variable& variable, std::span<const double> values);

  const std::vector<compiler::WeightsInfo>& weights() const { return summary_.weights; }
  const compiler::WeightsInfo& WeightsNamed(const std::string& name) const;
  // Collective, for sharded weights.
  Tensor ReadWeights(const compiler::WeightsInfo& weights);
  std::map<std::string, Tensor> ReadAllWeights();
  // Writes the copies that training works on too. Forgets the plans, if they took these weights for constants.
  void WriteWeights(const compiler::WeightsInfo& weights, std::span<const double> values);
  // The same, given this rank's block.
  void WriteOwnWeights(const compiler::WeightsInfo& weights, std::span<const double> values);
  // Collective. A second set of the weights, which the first makes one of the `carried` variables.
  void CarryBestWeights();
  void KeepBestWeights();
  void ReturnToBestWeights();
  // One per weights object.
  std::vector<double> ReadLearningRates();
  void SetLearningRates(const std::vector<double>& rates);

  // Collective. The learning rates, what perturb_adam has changed, and the totals of the passes that are under way.
  void VisitState(const StateVisitor& visit);
  // By name, the other variables besides the weights that the plans so far carry from step to step.
  const std::map<std::string, Variable>& carried() const { return carried_; }
  int64_t training_steps() const { return training_steps_; }
  // The steps that this engine has run, not counting those before a restart.
  int64_t steps_run(Mode mode) { return steps_run_[mode]; }
  int64_t samples_in_pass(Mode mode) { return samples_in_pass_[mode]; }

  // Nothing unless the ranks train replicas of the model.
  const std::optional<compiler::Averaging>& averaging() const { return averaging_; }
  // False if synchronizing all ranks after the last training step would forfeit the time that averaging saves.
  bool RanksMayMeet() const { return !averaging_ || averaging_->MeetsAfter(training_steps_); }

  const std::optional<compiler::KfacSettings>& kfac() const { return kfac_; }
  // Of the next training step.
  compiler::KfacPhase kfac_phase() const {
    return kfac_ ? kfac_->PhaseAt(kfac_steps_, kfac_epochs_) : compiler::KfacPhase();
  }
  // Forgets the factors, and starts the schedules again.
  void RestartKfac() { kfac_steps_ = kfac_epochs_ = 0; }

  const Experiment& experiment() const { return experiment_; }
  // Compares by identity: true for the same experiment or a copy of its handle, false for one that is merely equal.
  bool Runs(const Experiment& experiment) const { return &DocumentOf(experiment) == &DocumentOf(experiment_); }
  const DataDims& data() const { return data_; }
  uint64_t seed() const { return seed_; }
  const compiler::ModelSummary& summary() const { return summary_; }
  const Communicator& communicator() const { return *communicator_; }
  const compiler::Mesh& mesh() const { return summary_.mesh; }
  // What the batches that it is given must hold.
  const BatchShare& share() const { return share_; }
  Backend& backend() { return *backend_; }
  // Starting the device took this long.
  std::chrono::steady_clock::duration start_up_time() const { return start_up_time_; }

 private:
  class ReplicaEdit;
  using PlanKey =
      std::tuple<Purpose, Mode, int64_t /*batch size*/, Watched, int /*averaging's phase*/, compiler::KfacPhase>;

  void InitializeState();
  const LoadedPlan& PreparePhase(const PlanKey& key);
  compiler::Request RequestFor(const PlanKey& key);
  void Run(const LoadedPlan& plan, Mode mode);
  void UpdateMean();
  LoadedPlan CompileAndLoad(const PlanKey& key, int64_t memory_limit);
  compiler::Plan CompileWithinLimit(compiler::Request& request);
  LoadedPlan LoadPlan(compiler::Plan plan, const compiler::Request& request);
  void VisitTotals(Mode mode, const StateVisitor& visit);
  void ForgetPendingGradients();
  void StartFeeding(const LoadedPlan& plan, const Batch& batch);

  Experiment experiment_;
  DataDims data_;
  std::shared_ptr<const Communicator> communicator_;
  bool follows_callbacks_;
  uint64_t seed_;
  compiler::ModelSummary summary_;
  BatchShare share_;
  std::unique_ptr<Backend> backend_;
  MemoryLimit memory_limit_;
  std::set<std::string> steps_with_notice_;    // Of what the limit costs.
  std::map<std::string, int64_t> held_bytes_;  // Of the large variables of all plans, but for their inputs.
  int64_t arena_bytes_ = 0;
  std::chrono::steady_clock::duration start_up_time_{};
  std::ostream* warnings_;
  bool has_new_plans_ = false;              // Since the ranks last agreed on kernels. The same on all of them.
  std::set<std::string> constant_weights_;  // The weights that the plans treat as constants.
  std::map<PlanKey, LoadedPlan> plans_;
  std::optional<compiler::Averaging> averaging_;
  std::optional<compiler::KfacSettings> kfac_;
  int64_t kfac_steps_ = 0, kfac_epochs_ = 0;
  bool has_trained_in_pass_ = false;  // An evaluation of L-BFGS is a training pass too, but no epoch.
  std::unique_ptr<Executable> take_mean_;
  bool mean_is_stale_ = false;
  int64_t training_steps_ = 0, pending_samples_ = 0;
  std::map<std::string, Variable> carried_;
  std::vector<double> first_rates_;
  std::map<Mode, int64_t> samples_in_pass_, steps_run_;
  const LoadedPlan* last_plan_ = nullptr;
  int64_t last_batch_size_ = 0;
};

}  // namespace weft::runtime
