#pragma once

#include "runtime/training/output_files.h"
#include "runtime/training/tournaments/contestant.h"

namespace weft::runtime {

// Plays LTFB's tournaments, in which trainers take over the models of those that score better.
class Tournaments {
 public:
  // Collective, over all trainers, which must all have tournaments or none. Throws on all ranks or on none.
  static std::optional<Tournaments> Open(Job& job, const Contestant& contestant);

  const TournamentSettings& settings() const { return settings_; }

  // Collective, over the `players`: the trainers that have not ended. `number` counts from 0, and `step` is for the
  // log.
  void Play(int64_t number, int64_t step, const std::vector<int>& players) const;

 private:
  struct Round {
    int64_t number, step;
    std::vector<int> order;  // The players, in the same shuffled order on every trainer.
  };

  Tournaments(Job& job, Contestant contestant, TournamentSettings settings, uint64_t key);

  void PlayInPairs(const Round& round) const;
  void Truncate(const Round& round) const;
  void Evolve(const Round& round) const;

  std::vector<double> Evaluate() const;
  std::string Describe(const std::vector<double>& scores) const;
  // Sends `offer` to the `receivers`, and returns that of `sender`.
  Snapshot Trade(const Round& round, const Snapshot& offer, const std::vector<int>& receivers,
                 std::optional<int> sender) const;
  Snapshot TradeThroughFiles(const Round& round, const Snapshot& offer, int partner) const;
  void MutateModel(const Round& round) const;

  Job& job_;
  Contestant contestant_;
  TournamentSettings settings_;
  uint64_t key_;
  std::string model_;
  OutputFiles files_;
};

}  // namespace weft::runtime
