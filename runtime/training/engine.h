#pragma once

#include <map>
#include <tuple>

#include "compiler/model_summary.h"
#include "runtime/backends/backend.h"

namespace weft::runtime {

using compiler::Purpose;

// The experiment's seed, where 0 means 42.
uint64_t SeedOf(const Experiment& experiment);
// `disable_cuda` in the model makes `auto` mean the CPU.
Device DeviceFor(const Experiment& experiment, Device requested);
constexpr Purpose PurposeOf(Mode mode) { return mode == Mode::kTraining ? Purpose::kTrain : Purpose::kEvaluate; }

// A model's state on a backend, and the plans that have been compiled for it. `Session` is its public face.
class Engine {
 public:
  // Collective; throws on all ranks or on none.
  Engine(Experiment experiment, DataDims data, RunOptions options, std::shared_ptr<const Communicator> communicator);

  struct LoadedPlan {
    std::unique_ptr<Executable> executable;
    std::vector<Variable> inputs;
    int64_t peak_bytes;
  };

  // Compiles a plan, unless it already has. Does not communicate.
  const LoadedPlan& Prepare(Purpose purpose, Mode mode, int64_t batch_size);
  void Feed(const LoadedPlan& plan, const Batch& batch);
  // One step of a pass, which counts towards its totals.
  void Step(Mode mode, const Batch& batch);
  // Collective. Also resets the totals.
  PassResult FinishPass(Mode mode);

  const std::vector<compiler::WeightsInfo>& weights() const { return summary_.weights; }
  const compiler::WeightsInfo& WeightsNamed(const std::string& name) const;
  Tensor ReadWeights(const compiler::WeightsInfo& weights);
  // One per weights object.
  const std::vector<double>& learning_rates() const { return learning_rates_; }
  void SetLearningRates(std::vector<double> rates);

  const Experiment& experiment() const { return experiment_; }
  const compiler::ModelSummary& summary() const { return summary_; }
  const Communicator& communicator() const { return *communicator_; }
  Backend& backend() { return *backend_; }

 private:
  void InitializeState();

  Experiment experiment_;
  DataDims data_;
  std::shared_ptr<const Communicator> communicator_;
  compiler::ModelSummary summary_;
  std::unique_ptr<Backend> backend_;
  std::map<std::tuple<Purpose, Mode, int64_t>, LoadedPlan> plans_;
  std::map<Mode, int64_t> samples_in_pass_;
  std::vector<double> learning_rates_;
};

}  // namespace weft::runtime
