#include "runtime/training/loop/lbfgs_epochs.h"

#include <absl/strings/str_cat.h>

#include "base/spelling.h"
#include "runtime/comm/waiting.h"
#include "runtime/training/futile_runs.h"

namespace weft::runtime {
namespace {

const char* ReasonFor(LbfgsEnding ending) {
  constexpr std::array kReasons = {"training has stopped early",
                                   "it has reached max_iterations",
                                   "it has reached max_evaluations",
                                   "the gradient is within gradient_tolerance",
                                   "the last step was within change_tolerance",
                                   "no lower point lies downhill, as when the objective is as low as rounding allows"};
  return kReasons[static_cast<int>(ending)];
}

}  // namespace

LbfgsEpochs::LbfgsEpochs(Job& job) : job_(job), minimizer_(job.engine(), *job.workload().lbfgs()) {
  Engine& engine = job.engine();
  const Batching batching = *job.workload().BatchingOf(Mode::kTraining);
  engine.Prepare(Purpose::kAccumulate, Mode::kTraining, batching.last_size());
  const Engine::LoadedPlan& plan = engine.Prepare(Purpose::kAccumulate, Mode::kTraining, batching.batch_size);
  if (job.workload().HasEpochs()) return;
  job.notices() << WarningOfUnreachedWeights(plan.weights_without_gradient, engine.summary());
  job.batches(Mode::kTraining).Start(0);
  job.batches(Mode::kTraining).Await();
}

void LbfgsEpochs::Place(Pass& pass) const {
  const compiler::LbfgsSettings& settings = *job_.workload().lbfgs();
  pass.lbfgs = minimizer_.result();
  pass.step = pass.lbfgs->iterations % settings.iterations_per_epoch;
  pass.length = std::min(settings.iterations_per_epoch, settings.max_iterations - (pass.lbfgs->iterations - pass.step));
  pass.is_resumed = pass.step > 0;
  pass.is_timed = false;
}

bool LbfgsEpochs::Step(Pass& pass, const CallbackRunner& runner) {
  NoteStep("L-BFGS", pass.lbfgs->iterations);
  runner.EachInPass(&Callback::OnStepBegin, pass);
  const bool has_moved =
      minimizer_.Iterate({job_.workload().BatchingOf(Mode::kTraining)->steps(),
                          [&](int64_t draw, int64_t index) { return BatchAt(pass.readings + draw, index); }});
  pass.lbfgs = minimizer_.result();
  if (has_moved) runner.EachInPass(&Callback::OnStepEnd, pass);
  return has_moved;
}

// Reading the same pass again gives the same order, samples and augmentations.
Batch LbfgsEpochs::BatchAt(int64_t reading, int64_t index) {
  if (only_batch_ && only_batch_->first == reading) return only_batch_->second;
  BatchQueue& batches = job_.batches(Mode::kTraining);
  batches.Start(reading, index);
  const Batch batch = batches.Next();
  if (job_.workload().BatchingOf(Mode::kTraining)->steps() == 1) only_batch_.emplace(reading, batch);
  return batch;
}

void LbfgsEpochs::Report() const {
  const LbfgsResult result = minimizer_.result();
  job_.warnings() << absl::StrCat("weft: L-BFGS ended after ", Counted(result.iterations, "iteration"), " and ",
                                  Counted(result.evaluations, "evaluation"), ": ", ReasonFor(result.ending), "\n");
}

}  // namespace weft::runtime
