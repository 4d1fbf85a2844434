#pragma once

#include <chrono>

#include "runtime/formats/checkpoint_store.h"
#include "runtime/training/checkpoints/checkpoint_settings.h"
#include "runtime/training/job.h"

namespace weft::runtime {

// The checkpoints of one trainer. Unless a method is const it is collective, and throws on all ranks or on none. All
// trainers construct it and save together.
class Checkpoints {
 public:
  // Visits all state that the host keeps between steps.
  using HostState = absl::FunctionRef<void(const StateVisitor&)>;

  // Finds the checkpoint to continue from, and refuses one of another experiment. A job that `can_be_stopped` also
  // finds what a stop left where the experiment names no directory.
  Checkpoints(Job& job, bool can_be_stopped);

  const CheckpointSettings& settings() const { return settings_; }
  bool resumes() const { return resumes_; }
  // Without training data there is no optimizer state, and a checkpoint without it would hide earlier ones that have
  // it.
  bool CanSave() const { return job_.workload().data().training.has_value(); }
  // Whether checkpoint_secs have passed, by this rank's clock.
  bool IsOverdue() const;

  // Within the trainer: the model that tournaments had left it with, if that is not the experiment's.
  std::optional<Experiment> Evolved();
  // Within the trainer. The plans must have been compiled: they tell which variables there are.
  void Restore(HostState host);
  // Writes nothing if it cannot, or if the latest checkpoint is of this moment.
  void Save(const Moment& moment, HostState host);
  // At the end of a run, removes the checkpoints that were written only because of a stop.
  void CleanUp();

 private:
  // These run on the first rank only.
  std::filesystem::path Directory() const;
  CheckpointStore& Store();
  const DataSignatures& Signatures();
  void Find(bool can_be_stopped, int64_t most_tournaments);
  void CheckUnchanged();
  void MentionOthers() const;

  void FindWithAllTrainers(bool can_be_stopped);
  void FollowPreprocessing();
  void Write(const Moment& moment, HostState host);

  Job& job_;
  const Communicator& ranks_;
  CheckpointSettings settings_;
  bool resumes_ = false;
  std::chrono::steady_clock::time_point last_saved_ = std::chrono::steady_clock::now();

  // These are set on the first rank only.
  std::optional<CheckpointStore> store_;
  std::optional<DataSignatures> signatures_;
  std::optional<StoredCheckpoint> start_;
  std::string origin_;            // The restart_dir that this chain of runs began from.
  std::optional<Moment> latest_;  // The moment of the store's latest checkpoint.
};

}  // namespace weft::runtime
