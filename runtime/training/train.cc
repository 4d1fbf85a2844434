#include "weft/train.h"

#include <chrono>

#include "runtime/training/callbacks/callback.h"

namespace weft {
namespace runtime {
namespace {

using Clock = std::chrono::steady_clock;

class TrainingLoop {
 public:
  explicit TrainingLoop(Job& job) : job_(job), workload_(job.workload()), engine_(job.engine()) {
    engine_.communicator().Agree([&] {
      const CheckedCallbacks checked = ReadCallbacks(engine_.experiment().document(), engine_.summary(), workload_);
      for (const std::string& message : checked.messages) job.warnings() << message << "\n";
      if (job.progress() != nullptr && !checked.has_progress_bar)
        callbacks_.push_back(MakeTerminalBar(job, *job.progress()));
      for (const CallbackFactory& make : checked.factories) callbacks_.push_back(make(job));
      // Whatever can fail must do so before the first step, not after the last epoch.
      if (Trains()) PreparePlans(Mode::kTraining);
      if (Trains() && workload_.data().validation) PreparePlans(Mode::kValidation);
      if (workload_.data().test) PreparePlans(Mode::kTest);
    });
    job.ReportReaderWarning();
    job.ReportUnfusedAttention();
    job.run_extra_pass = [this](Mode mode) {
      Pass pass = {.mode = mode, .is_extra = true};
      return RunPass(pass);
    };
  }
  TrainingLoop(const TrainingLoop&) = delete;
  TrainingLoop& operator=(const TrainingLoop&) = delete;
  ~TrainingLoop() { job_.run_extra_pass = nullptr; }

  TrainingResult Run() {
    TrainingResult result;
    for (const auto& callback : callbacks_) callback->OnTrainingBegin();
    start_ = Clock::now();
    while (Trains() && !job_.stops_early && training_.epochs < workload_.limits().epochs &&
           training_.steps < workload_.limits().steps && !TimeIsUp()) {
      result.training.push_back(RunPass(training_));
      if (workload_.data().validation) result.validation.push_back(RunPass(validation_));
    }
    for (const auto& callback : callbacks_) callback->OnTrainingEnd();
    if (Pass test = {Mode::kTest}; workload_.data().test) result.test = RunPass(test);
    for (const compiler::WeightsInfo& weights : engine_.weights())
      result.weights[weights.name] = engine_.ReadWeights(weights);
    return result;
  }

 private:
  bool Trains() const { return workload_.data().training && workload_.limits().AllowsTraining(); }

  // Collective: if one rank's time is up, so is everyone's.
  bool TimeIsUp() const {
    if (!workload_.limits().seconds) return false;
    const bool is_up = std::chrono::duration<double>(Clock::now() - start_).count() >= *workload_.limits().seconds;
    std::array votes = {is_up ? 1.0 : 0.0};
    engine_.communicator().Sum(votes);
    return votes[0] > 0;
  }

  void Begin(Pass& pass) const {
    pass.step = 0;
    pass.length = workload_.BatchingOf(pass.mode)->steps();
    if (pass.mode != Mode::kTraining) return;
    pass.length = std::min(pass.length, workload_.limits().steps - pass.steps);
    pass.is_timed = workload_.limits().seconds.has_value();
  }

  Watched WatchedIn(const Pass& pass) const {
    Watched watched;
    for (const auto& callback : callbacks_) callback->Watch(pass, watched);
    return watched;
  }

  // Those of the first pass's first, second and last step. Any other differs only in what it keeps.
  void PreparePlans(Mode mode) {
    Pass pass = {mode};
    Begin(pass);
    job_.batches(mode).Start(0);
    for (const int64_t step : {int64_t{0}, int64_t{1}, pass.length - 1}) {
      if (step >= pass.length) continue;
      pass.step = pass.steps = step;
      engine_.Prepare(PurposeOf(mode), mode, workload_.BatchingOf(mode)->SizeOf(step), WatchedIn(pass));
    }
    job_.batches(mode).Await();
  }

  PassResult RunPass(Pass& pass) {
    Begin(pass);
    BatchQueue& batches = job_.batches(pass.mode);
    batches.Start(pass.epochs);
    for (const auto& callback : callbacks_) callback->OnPassBegin(pass);
    do {
      for (const auto& callback : callbacks_) callback->OnStepBegin(pass);
      engine_.Step(pass.mode, batches.Next(), WatchedIn(pass));
      for (const auto& callback : callbacks_) callback->OnStepEnd(pass);
      ++pass.steps;
    } while (++pass.step < pass.length && !(pass.is_timed && TimeIsUp()));
    PassResult result = engine_.FinishPass(pass.mode);
    job_.ReportReaderWarning();
    ++pass.epochs;
    for (const auto& callback : callbacks_) callback->OnPassEnd(pass, result);
    return result;
  }

  Job& job_;
  const Workload& workload_;
  Engine& engine_;
  Callbacks callbacks_;
  Pass training_ = {Mode::kTraining}, validation_ = {Mode::kValidation};
  Clock::time_point start_;
};

}  // namespace

void SetUpTraining(Job& job) { const TrainingLoop loop(job); }

TrainingResult RunTraining(Job& job) { return TrainingLoop(job).Run(); }

}  // namespace runtime

TrainingResult Train(const Experiment& experiment, const RunOptions& options, const Streams& streams) {
  runtime::Job job(experiment, options, streams);
  return runtime::RunTraining(job);
}

}  // namespace weft
