#pragma once

#include <functional>

#include "proto/experiment_parts.h"
#include "runtime/comm/trainers.h"
#include "runtime/engine/engine.h"
#include "runtime/training/batch_queue.h"
#include "runtime/training/global_statistics.h"
#include "runtime/training/workload.h"
#include "weft/train.h"

namespace weft::runtime {

class SummaryFiles;

// A run of an experiment, as callbacks see it.
class Job {
 public:
  // Collective; throws on all ranks or on none.
  Job(const Experiment& experiment, const RunOptions& options, const Streams& streams);

  // As the user gave it. The engine's may have come from a tournament.
  const Experiment& experiment() const { return experiment_; }
  const proto::Document& document() const { return DocumentOf(experiment_); }
  const Trainers& trainers() const { return *trainers_; }
  int trainer() const { return trainers_->index(); }
  std::string TrainerName() const;
  const Workload& workload() const { return *workload_; }
  Engine& engine() { return *engine_; }
  // Collective. The new engine has its initial state, and nothing may refer to the old one any more.
  void ReplaceEngine(const Experiment& experiment);
  // Collective. Opens the data again, if weights that the job takes over were trained with other preprocessing.
  // Returns whether it has.
  bool Follow(const std::string& preprocessing);
  // Whether tournaments have left the engine with another experiment than the user's.
  bool HasEvolved() const { return !engine_->Runs(experiment_); }
  BatchQueue& batches(Mode mode) { return queues_.at(mode); }
  // Collective. Prints the first warning that a reader has raised on any rank, once in a job.
  void ReportReaderWarning();
  // Applies to all modes. Must not be called during a pass.
  void SetBatchSize(int64_t size);

  // These streams discard their output except on each trainer's first rank.
  std::ostream& log() { return OnFirstRank(streams_.log); }
  std::ostream& warnings() { return OnFirstRank(streams_.warnings); }
  // For messages that are the same on all trainers; only the first prints them.
  std::ostream& notices() { return trainer() == 0 ? warnings() : discard_; }
  std::ostream* progress() const { return trainers_->world().rank() == 0 ? streams_.progress : nullptr; }

  bool stops_early = false;
  bool resumes = false;  // It continues from a checkpoint, or a tournament rebuilt the engine.
  std::optional<GlobalStatistics> global_statistics;
  std::shared_ptr<SummaryFiles> summary_files;  // Null until a callback opens them.
  // Makes a pass over other data in the midst of an epoch, with all callbacks.
  std::function<PassResult(Mode)> run_extra_pass;

 private:
  std::ostream& OnFirstRank(std::ostream* stream) {
    return communicator_->rank() == 0 && stream != nullptr ? *stream : discard_;
  }
  void FormTrainers();
  void CheckRanksSeeSameData() const;
  void OpenQueues();

  Experiment experiment_;
  RunOptions options_;
  std::optional<Trainers> trainers_;
  std::shared_ptr<const Communicator> communicator_;
  Streams streams_;
  std::ostream discard_{nullptr};
  std::optional<Workload> workload_;
  std::optional<Engine> engine_;
  std::map<Mode, BatchQueue> queues_;
  bool has_reported_reader_ = false;
};

// The ranks of each trainer, by the option or else the experiment. Throws `Error` if they do not divide `ranks`.
int TrainerSize(const proto::Document& document, int procs_per_trainer, int ranks);

}  // namespace weft::runtime
