// Gradients that add up over several mini-batches before they change the weights.

#include "base/spelling.h"
#include "runtime/engine/engine.h"
#include "runtime/engine/weights_layout.h"

namespace weft::runtime {

void Engine::Defer(const Batch& batch) {
  if (averaging_ || kfac_)
    throw Error({}, std::string("gradients cannot be accumulated under ") + (kfac_ ? "K-FAC" : "averaging"));
  Prepare(Purpose::kUpdate, Mode::kTraining, 1);  // If it does not fit, no work is lost yet.
  last_plan_ = &Prepare(Purpose::kDefer, Mode::kTraining, batch.size);
  last_batch_size_ = batch.size;
  Feed(*last_plan_, batch);
  last_plan_->executable->Run();
  ++steps_run_[Mode::kTraining];
  pending_samples_ += batch.size;
  samples_in_pass_[Mode::kTraining] += batch.size;
}

void Engine::Update() {
  if (pending_samples_ == 0) throw Error({}, "there are no accumulated gradients to update the weights by");
  const LoadedPlan& plan = Prepare(Purpose::kUpdate, Mode::kTraining, 1);
  AgreeOnKernels();
  Run(plan, Mode::kTraining);
  ForgetPendingGradients();
}

void Engine::ForgetPendingGradients() {
  if (std::exchange(pending_samples_, 0) > 0)
    backend_->Write(compiler::variable::PendingCounts(), std::vector{0.0, 0.0});
}

Tensor Engine::ReadPendingGradient(const compiler::WeightsInfo& weights) {
  if (!weights.FollowsGradients())
    throw Error({}, "the weights " + Quoted(weights.name) + " are not trained, so they have no gradient");
  if (pending_samples_ == 0)
    throw Error({}, "no gradients are accumulated").Hint("accumulate a mini-batch, and read them before the update");
  std::vector<double> gradient = ReadWhole(weights.pending_gradient());
  for (double& entry : gradient) entry /= static_cast<double>(pending_samples_);
  return ToUserLayout(weights, gradient);
}

}  // namespace weft::runtime
