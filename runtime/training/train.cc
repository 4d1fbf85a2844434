#include "weft/train.h"

#include "runtime/training/callbacks/callback.h"

namespace weft {
namespace runtime {
namespace {

class TrainingLoop {
 public:
  explicit TrainingLoop(Job& job) : job_(job), workload_(job.workload()), engine_(job.engine()) {
    engine_.communicator().Agree([&] {
      if (std::ostream* terminal = job.progress()) callbacks_.push_back(MakeProgressBar(job, *terminal));
      for (const CallbackFactory& make : ReadCallbacks({engine_.experiment().document(), engine_.summary()})) {
        callbacks_.push_back(make(job));
      }
      // Whatever can fail must do so before the first step, not after the last epoch.
      for (const Mode mode : kAllModes) {
        if (!Runs(mode)) continue;
        job.batches(mode).Start(0);
        engine_.Prepare(PurposeOf(mode), mode, workload_.BatchingOf(mode)->batch_size);
        engine_.Prepare(PurposeOf(mode), mode, workload_.BatchingOf(mode)->last_size());
        job.batches(mode).Await();
      }
    });
    job.ReportReaderWarning();
  }

  TrainingResult Run() {
    TrainingResult result;
    for (int64_t epoch = 0; Runs(Mode::kTraining) && epoch < workload_.epochs(); ++epoch) {
      result.training.push_back(RunPass(Mode::kTraining, epoch));
      if (Runs(Mode::kValidation)) result.validation.push_back(RunPass(Mode::kValidation, epoch));
    }
    for (const auto& callback : callbacks_) callback->OnTrainingEnd();
    if (Runs(Mode::kTest)) result.test = RunPass(Mode::kTest, 0);
    for (const compiler::WeightsInfo& weights : engine_.weights())
      result.weights[weights.name] = engine_.ReadWeights(weights);
    return result;
  }

 private:
  bool Runs(Mode mode) const {
    return workload_.data()[mode] && (mode == Mode::kTest || (workload_.epochs() > 0 && workload_.data().training));
  }

  PassResult RunPass(Mode mode, int64_t pass) {
    BatchQueue& batches = job_.batches(mode);
    batches.Start(pass);
    for (const auto& callback : callbacks_) callback->OnPassBegin(mode);
    for (int64_t step = 0; step < workload_.BatchingOf(mode)->steps(); ++step) {
      engine_.Step(mode, batches.Next());
      for (const auto& callback : callbacks_) callback->OnStepEnd(mode, step);
    }
    PassResult result = engine_.FinishPass(mode);
    job_.ReportReaderWarning();
    if (mode == Mode::kTraining) ++job_.epochs_finished;
    for (const auto& callback : callbacks_) callback->OnPassEnd(mode, result);
    return result;
  }

  Job& job_;
  const Workload& workload_;
  Engine& engine_;
  Callbacks callbacks_;
};

}  // namespace

TrainingResult RunTraining(Job& job) { return TrainingLoop(job).Run(); }

}  // namespace runtime

TrainingResult Train(const Experiment& experiment, const RunOptions& options, const Streams& streams) {
  runtime::Job job(experiment, options, streams);
  return runtime::RunTraining(job);
}

}  // namespace weft
