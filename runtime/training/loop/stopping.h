#pragma once

#include <chrono>

#include "runtime/comm/trainers.h"
#include "weft/train.h"

namespace weft::runtime {

// A vote between steps, so that all ranks of all trainers decide alike although each has its own clock and signals. A
// trainer that waits for the others keeps voting, so no rank is left alone in a collective.
class Ballot {
 public:
  enum class Need { kStep, kTournament, kEnd };  // What a trainer would do next.

  struct Vote {
    Need need;
    bool wants_checkpoint, has_statistics, may_have_fault;
  };

  struct Outcome {
    std::optional<Ending> stop;
    bool wants_checkpoint, has_statistics, may_have_fault;
    Need next;                 // The earliest need, in the enum's order, among all trainers.
    std::vector<int> players;  // The trainers that wait for a tournament.
  };

  Ballot(const Trainers& trainers, Stopping stopping) : trainers_(trainers), stopping_(std::move(stopping)) {}

  // Whether the run can be stopped, and then writes a checkpoint even if the experiment names no directory.
  bool SavesOnStop() const { return stopping_.always_saves && (stopping_.is_requested || !stopping_.file.empty()); }
  // Collective.
  Outcome Hold(const Vote& own);
  // Removes the stop file, so that the next run does not stop at once.
  void RemoveStopFile(std::ostream& warnings) const;

 private:
  bool SeesStopFile();

  const Trainers& trainers_;
  Stopping stopping_;
  std::chrono::steady_clock::time_point next_look_{};
};

}  // namespace weft::runtime
