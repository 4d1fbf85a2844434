#pragma once

#include <chrono>

#include "runtime/formats/checkpoint_store.h"
#include "runtime/training/checkpoints/checkpoint_settings.h"
#include "runtime/training/checkpoints/state_in_parts.h"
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
  // Writes nothing if it cannot, or if the latest checkpoint is of this moment. If training `goes_on`, a lone trainer
  // writes a checkpoint in parts meanwhile, which counts only once one of the next two has completed it.
  void Save(const Moment& moment, HostState host, bool goes_on = false);
  void CompleteIfWritten();
  void Complete();
  // At the end of a run, removes the checkpoints that were written only because of a stop.
  void CleanUp();

 private:
  // These run on the first rank only.
  std::filesystem::path Directory() const;
  CheckpointStore& Store();
  const DataSignatures& Signatures();
  void Find(bool can_be_stopped, const CheckpointSearch& search);
  void CheckUnchanged();
  void MentionOthers() const;

  void FindWithAllTrainers(bool can_be_stopped);
  void FindWhole(bool can_be_stopped, CheckpointSearch& search);
  void FollowPreprocessing();
  void Write(const Moment& moment, HostState host);
  void CommitParts();
  void Commit(Manifest manifest);
  // Runs work on a new checkpoint, and drops the oldest ones if that has `completed` one.
  void WithNewCheckpoint(absl::FunctionRef<bool()> completed);

  struct Unfinished {
    Manifest manifest;
    PartsWriter parts;
  };

  Job& job_;
  const Communicator& ranks_;
  CheckpointSettings settings_;
  bool resumes_ = false;
  std::filesystem::path start_in_parts_;  // Empty if the checkpoint to continue from is whole.
  std::chrono::steady_clock::time_point last_saved_ = std::chrono::steady_clock::now();

  // These are set on the first rank only.
  std::optional<CheckpointStore> store_;
  std::optional<DataSignatures> signatures_;
  std::optional<StoredCheckpoint> start_;
  std::string origin_;            // The restart_dir that this chain of runs began from.
  std::optional<Moment> latest_;  // The moment of the store's latest checkpoint.

  std::optional<Unfinished> unfinished_;  // Last, so that its thread ends before the store's lock goes.
};

}  // namespace weft::runtime
