#pragma once

#include "runtime/formats/checkpoint_manifest.h"
#include "runtime/training/callback.h"

namespace weft::runtime {

// How far a run has come. The place inside a pass follows from the engine's count of samples.
struct Progress {
  Pass training = {Mode::kTraining}, validation = {Mode::kValidation}, test = {Mode::kTest};
  bool validation_is_due = false;
  double seconds = 0;  // Training time in this round; counted only under a time limit.
  int64_t tournaments = 0;
  int64_t lbfgs_epochs = 0, lbfgs_steps = 0;  // They count among the training's too.
  TrainingResult result{};

  bool HasBegunLbfgs() const { return lbfgs_epochs > 0 || lbfgs_steps > 0; }
  // Each of LTFB's rounds counts its epochs, steps and seconds from 0.
  void BeginRound();
  void VisitState(const StateVisitor& visit, const std::vector<compiler::MetricInfo>& metrics);
  // `next` is one of the three passes.
  Moment MomentBefore(const Pass& next) const;
};

}  // namespace weft::runtime
