#pragma once

#include "runtime/training/callback.h"

namespace weft::runtime {

// A job's callbacks, and the plans that they make its engine need.
class CallbackRunner {
 public:
  // Does not communicate. Whatever can fail does so here, not after the last epoch.
  explicit CallbackRunner(Job& job);

  void Each(auto hook, auto&&... arguments) const {
    for (const auto& [name, callback] : callbacks_) std::invoke(hook, *callback, arguments...);
  }
  // Likewise for a hook of this pass, which in the epochs of L-BFGS only its followers get.
  void EachInPass(auto hook, const Pass& pass, auto&&... arguments) const {
    for (const auto& [name, callback] : callbacks_) {
      if (!pass.lbfgs || callback->FollowsLbfgs()) std::invoke(hook, *callback, pass, arguments...);
    }
  }
  void VisitState(const StateVisitor& visit) const;

  // Sets the step at which the pass starts or resumes, and the step at which it ends.
  void Place(Pass& pass) const;
  void Step(const Pass& pass);
  // Collective, and waits for the device. Throws if a step has met a NaN or an infinity.
  void CheckHealth();

 private:
  Watched WatchedIn(const Pass& pass) const;
  void PreparePlans(Mode mode) const;

  Job& job_;
  std::map<Mode, Pass> last_steps_;
  std::vector<std::pair<std::string, std::unique_ptr<Callback>>> callbacks_;  // Each with its name in a checkpoint.
};

}  // namespace weft::runtime
