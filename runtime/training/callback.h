#pragma once

#include <functional>

#include "proto/experiment_parts.h"
#include "runtime/training/job.h"

namespace weft::runtime {

// Where a pass over one mode's data stands. A step does not count as finished until its hooks have been called.
struct Pass {
  Mode mode;
  int64_t epochs = 0, steps = 0;  // Finished in this mode, earlier passes included.
  int64_t step = 0, length = 0;   // Among the data's mini-batches: where this pass stands, and where it ends.
  bool is_timed = false;          // A time limit may end it early.
  bool is_extra = false;          // It interrupts an epoch, and as in LBANN counts from 0.
  bool is_resumed = false;        // It continues after a restart.
  int64_t earlier_epochs = 0, earlier_steps = 0;  // From LTFB's earlier rounds; each restarts at 0.
  // How often the data have been read to their end, and how many samples the passes since then have taken. An epoch
  // that a limit cuts short leaves the rest to the next.
  int64_t readings = 0, samples_taken = 0;
  // Set in the epochs of L-BFGS, whose steps are its iterations.
  std::optional<LbfgsResult> lbfgs{};

  int64_t steps_in_all() const { return earlier_steps + steps; }
  bool MayBeLastStep() const { return is_timed || step + 1 == length; }
  // An interval below 1 means 1.
  bool IsAt(int64_t interval) const { return steps % std::max<int64_t>(1, interval) == 0; }
  bool TrainsAt(int64_t interval) const { return mode == Mode::kTraining && IsAt(interval); }
};

// Every rank calls each hook at the same point, in the order of the file. So a hook may communicate, and it throws
// `SharedError` for what all ranks find. A constructor must not communicate.
class Callback {
 public:
  explicit Callback(Job& job) : job_(job) {}
  virtual ~Callback() = default;
  // Both come even if there is nothing to train on. The first does not come again after a restart.
  virtual void OnTrainingBegin() {}
  virtual void OnTrainingEnd() {}
  // After the checkpoint that ends the training, and before anything else saves or tests the weights.
  virtual void ChooseFinalWeights() {}
  // After a restart, this may come in the middle of a pass.
  virtual void OnPassBegin(const Pass&) {}
  virtual void OnStepBegin(const Pass&) {}
  // Declares the tensors that `OnStepEnd` will read. Each distinct set gets its own plan, so other steps pay nothing.
  virtual void Watch(const Pass&, Watched&) const {}
  // The device may still be working on the step.
  virtual void OnStepEnd(const Pass&) {}
  // The pass already counts as a finished epoch.
  virtual void OnPassEnd(const Pass&, const PassResult&) {}
  // After the test, when all trainers are done: the only hook in which they may communicate with each other.
  virtual void OnRunEnd(const TrainingResult&) {}
  // Whether it gets the hooks of L-BFGS's epochs too. Their steps have no mini-batch, and keep nothing to watch.
  virtual bool FollowsLbfgs() const { return false; }
  // Saves or restores the callback's state for a checkpoint.
  virtual void VisitState(const StateVisitor&) {}

 protected:
  Job& job_;  // NOLINT(readability-identifier-naming): it reads as each callback's own.
};

// A callback whose settings have been checked, and which only lacks a job to act on.
using CallbackFactory = std::function<std::unique_ptr<Callback>(Job&)>;

}  // namespace weft::runtime
