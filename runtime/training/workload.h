#pragma once

#include "compiler/model/structure/lbfgs_settings.h"
#include "proto/experiment_parts.h"
#include "runtime/engine/engine.h"
#include "runtime/engine/stored_weights.h"
#include "runtime/training/batch_queue.h"
#include "runtime/training/limits.h"
#include "weft/session.h"

namespace weft::runtime {

// An experiment's data, and how it is cut into mini-batches. Needs no device.
class Workload {
 public:
  // Throws `Error` for unreadable data and for trainer settings that weft lacks. The readers follow `trained`, or
  // else the weights that the trainer loads; an empty name is the first trainer's.
  explicit Workload(const Experiment& experiment, const RunOptions& options = {.reader_workers = 1}, int trainer = 0,
                    const std::string& trainer_name = "", const std::optional<compiler::Preprocessing>& trained = {});

  const Data& data() const { return data_; }
  const DataDims& dims() const { return data_.First()->dataset->dims(); }
  // The first mode that has data.
  Mode FirstMode() const;
  // None for a mode without data.
  std::optional<Batching> BatchingOf(Mode mode) const;
  void set_batch_size(int64_t size) { batch_size_ = size; }
  const TrainingLimits& limits() const { return limits_; }
  // Nothing if the trainer has none, or there is no training data.
  const std::optional<compiler::LbfgsSettings>& lbfgs() const { return lbfgs_; }
  // Whether the optimizer has steps to take.
  bool HasEpochs() const { return data_.training && limits_.AllowsTraining(); }
  bool Trains() const { return HasEpochs() || lbfgs_; }

 private:
  Data data_;
  int64_t batch_size_;
  TrainingLimits limits_;
  std::optional<compiler::LbfgsSettings> lbfgs_;
};

ReaderSettings ReaderSettingsOf(const Experiment& experiment, const RunOptions& options);

}  // namespace weft::runtime
