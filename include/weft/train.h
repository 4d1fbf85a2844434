#pragma once

#include <filesystem>
#include <functional>
#include <iostream>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "weft/error.h"
#include "weft/lbfgs.h"
#include "weft/session.h"

namespace weft {

/// Where a run reports. Only the first rank writes, and a null stream discards.
struct Streams {
  std::ostream* log = &std::cout;       ///< LBANN's log lines.
  std::ostream* warnings = &std::cerr;  ///< Warnings, and the name of the device.
  std::ostream* progress = nullptr;     ///< A terminal, on which to draw a progress bar.
};

/// How a run can be stopped before its end. All ranks then write a checkpoint at the same step, and the same call
/// continues from there. Every rank must set the same members.
struct Stopping {
  /// Asked before each step. If it is true on any rank, all stop. A signal handler of yours can set what it reads.
  std::function<bool()> is_requested{};
  /// Stops the run once the first rank sees it, and is removed when the checkpoint is safe.
  std::filesystem::path file{};
  /// If false, a stop writes a checkpoint only if the experiment names a directory for them. Without one, the same
  /// call then starts afresh, and the working directory need not be writable.
  bool always_saves = true;
};

enum class Ending { kFinished, kRequest, kStopFile };

/// The same on every rank of a trainer.
struct TrainingResult {
  std::map<std::string, Tensor> weights;
  std::vector<PassResult> training, validation;  ///< One per epoch, those before a restart too.
  std::optional<PassResult> test;
  Ending ending = Ending::kFinished;
  std::string preprocessing{};         ///< See `WeightsSet`.
  std::optional<LbfgsResult> lbfgs{};  ///< If it has begun. Its epochs follow the others in `training`.

  WeightsSet weights_set() const { return {weights, preprocessing}; }
};

/// An error after training has ended, such as in the test. It carries every result but the test's.
class ErrorAfterTraining : public Error {
 public:
  ErrorAfterTraining(const Error& error, std::shared_ptr<const TrainingResult> result)
      : Error(error), result_(std::move(result)) {}

  const TrainingResult& result() const { return *result_; }

 private:
  std::shared_ptr<const TrainingResult> result_;
};

/// Trains with the experiment's readers and callbacks, then tests, as `weft train` does. Link `weft::runtime`.
/// Throws `Error` for bad input, before the first step and on all ranks, for a failed check, and for a step
/// that is not finite.
TrainingResult Train(const Experiment& experiment, const RunOptions& options = {}, const Streams& streams = {},
                     const Stopping& stopping = {});

}  // namespace weft
