#include "runtime/training/loop/callback_runner.h"

#include "proto/document.h"
#include "runtime/comm/waiting.h"
#include "runtime/engine/health.h"
#include "runtime/training/callbacks/registry.h"
#include "runtime/training/futile_runs.h"

namespace weft::runtime {

CallbackRunner::CallbackRunner(Job& job) : job_(job) {
  const Workload& workload = job.workload();
  const Data& data = workload.data();
  Engine& engine = job.engine();
  const CheckedCallbacks checked =
      ReadCallbacks(DocumentOf(engine.experiment()), engine.summary(), workload, job.TrainerName(), job.trainer());
  if (!job.HasEvolved()) {
    RefuseFutileRun(job.document(), engine.summary(), workload);
    for (const std::string& message : checked.messages) job.notices() << message << "\n";
  }
  // As in LBANN, they come before any callback sees the step's end.
  if (auto metrics = MakePythonMetrics(job)) callbacks_.emplace_back("", std::move(metrics));
  if (job.progress() != nullptr && !checked.has_progress_bar)
    callbacks_.emplace_back("", MakeTerminalBar(job, *job.progress()));
  const lbann_data::Trainer& trainer = job.document().root.trainer();
  if (engine.averaging() && trainer.has_periodic_averaging() && !trainer.periodic_averaging().quiet())
    callbacks_.emplace_back("averaging_log/0", MakeAveragingLog(job));
  if (engine.kfac() && (engine.kfac()->prints_norms || engine.kfac()->prints_matrices))
    callbacks_.emplace_back("", MakeKfacLog(job));
  for (const auto& [name, make] : checked.factories) callbacks_.emplace_back(name, make(job));
  if (checked.has_summaries) callbacks_.emplace_back("pass_summaries/0", MakePassSummaries(job));
  if (!engine.summary().solvers.empty()) callbacks_.emplace_back("", MakeConvergenceLog(job));

  if (workload.HasEpochs()) PreparePlans(Mode::kTraining);
  if (workload.Trains() && data.validation) PreparePlans(Mode::kValidation);
  if (data.test) PreparePlans(Mode::kTest);
  if (checked.has_tournaments) PreparePlans(Mode::kTournament);
  // A run that only tests still needs the training plan, so that its checkpoints keep the optimizers' state.
  if (job.resumes && !workload.Trains() && data.training) {
    engine.Prepare(Purpose::kTrain, Mode::kTraining, workload.BatchingOf(Mode::kTraining)->batch_size);
    if (engine.kfac()) engine.PrepareAllPhases(workload.BatchingOf(Mode::kTraining)->batch_size, {});
  }
}

void CallbackRunner::VisitState(const StateVisitor& visit) const {
  job_.engine().VisitState(visit);
  for (const auto& [name, callback] : callbacks_) callback->VisitState(visit.Within("callback/" + name));
}

void CallbackRunner::Place(Pass& pass) const {
  const Batching batching = *job_.workload().BatchingOf(pass.mode);
  const TrainingLimits& limits = job_.workload().limits();
  const int64_t samples = job_.engine().samples_in_pass(pass.mode);
  pass.is_resumed = samples > 0;
  pass.length = batching.steps();
  // Count in samples, since the mini-batch size may have changed at a restart.
  pass.step = std::min((pass.samples_taken + samples) / batching.batch_size, pass.length - 1);
  if (pass.mode != Mode::kTraining) return;
  pass.length = pass.step + std::min(pass.length - pass.step, limits.steps - pass.steps);
  pass.is_timed = limits.seconds.has_value();
}

void CallbackRunner::Step(const Pass& pass) {
  last_steps_.insert_or_assign(pass.mode, pass);
  NoteStep(NameOf(pass.mode), pass.steps_in_all());
  Each(&Callback::OnStepBegin, pass);
  BatchQueue& batches = job_.batches(pass.mode);
  batches.Start(pass.readings, pass.step);
  job_.engine().Step(pass.mode, batches.Next(), WatchedIn(pass));
  Each(&Callback::OnStepEnd, pass);
}

void CallbackRunner::CheckHealth() {
  runtime::CheckHealth(job_.engine(), [&](const Engine::Fault& fault) {
    // Every pass ends with a health check, so the faulty step belongs to the latest pass.
    const Pass& last = last_steps_.at(fault.mode);
    BatchQueue& batches = job_.batches(fault.mode);
    batches.Start(last.readings, last.step - fault.steps_since);
    const std::string epoch = absl::StrCat(", in epoch ", last.earlier_epochs + last.epochs, ",");
    return FaultyStep{absl::StrCat(NameOf(fault.mode), " step ", last.steps_in_all() - fault.steps_since,
                                   fault.mode == Mode::kTraining ? epoch : ""),
                      batches.Next()};
  });
}

Watched CallbackRunner::WatchedIn(const Pass& pass) const {
  Watched watched;
  Each(&Callback::Watch, pass, watched);
  return watched;
}

// Compiles the plans for the first, second and last step. Other steps differ only in the tensors that they keep.
void CallbackRunner::PreparePlans(Mode mode) const {
  Pass pass = {mode};
  Place(pass);
  job_.batches(mode).Start(0);
  for (const int64_t step : std::set<int64_t>{0, 1, pass.length - 1}) {
    if (step >= pass.length) continue;
    pass.step = pass.steps = step;
    const Engine::LoadedPlan& plan =
        job_.engine().Prepare(PurposeOf(mode), mode, job_.workload().BatchingOf(mode)->SizeOf(step), WatchedIn(pass));
    if (step == 0 && !job_.HasEvolved())
      job_.notices() << WarningOfUnreachedWeights(plan.weights_without_gradient, job_.engine().summary());
  }
  if (mode == Mode::kTraining)
    job_.engine().PrepareAllPhases(job_.workload().BatchingOf(mode)->batch_size, WatchedIn(Pass{mode}));
  job_.batches(mode).Await();
}

}  // namespace weft::runtime
