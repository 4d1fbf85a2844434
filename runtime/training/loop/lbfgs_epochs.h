#pragma once

#include "runtime/engine/minimizer.h"
#include "runtime/training/loop/callback_runner.h"

namespace weft::runtime {

// L-BFGS on a job's training data. A number of its iterations are the steps of an epoch.
class LbfgsEpochs {
 public:
  // Does not communicate. Compiles the plans.
  explicit LbfgsEpochs(Job& job);

  const Minimizer& minimizer() const { return minimizer_; }
  void VisitState(const StateVisitor& visit) { minimizer_.VisitState(visit); }

  // Sets the step at which the pass starts or resumes, and the step at which it ends.
  void Place(Pass& pass) const;
  // Collective. Returns whether it has moved the weights; otherwise L-BFGS has ended.
  bool Step(Pass& pass, const CallbackRunner& runner);
  // Says why it has ended.
  void Report() const;

 private:
  Batch BatchAt(int64_t reading, int64_t index);

  Job& job_;
  Minimizer minimizer_;
  std::optional<std::pair<int64_t, Batch>> only_batch_;  // With its reading, if one mini-batch has all samples.
};

}  // namespace weft::runtime
