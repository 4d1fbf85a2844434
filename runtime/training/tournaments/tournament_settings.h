#pragma once

#include "proto/experiment_parts.h"
#include "runtime/training/job.h"
#include "weft/tournaments.h"

namespace weft::runtime {

// LTFB, as the training algorithm or as the older callback.
struct TournamentSettings {
  enum class Strategy { kPairs, kTruncation, kEvolution };

  SourcePosition position;
  Strategy strategy = Strategy::kPairs;
  std::vector<Score> scores{};
  int64_t count = 0;     // For the algorithm: the number of tournaments.
  int64_t interval = 0;  // For the callback: the steps between tournaments.
  Exchange exchange = Exchange::kCheckpointBinary;
  std::vector<std::string> weights{};  // The weights to exchange; empty means all.
  std::string directory{};
  Mutation mutation = Mutation::kNone;
  int64_t selection = 0;  // How many trainers stay, or how many are sampled.

  bool IsCallback() const { return interval > 0; }
  bool MovesWholeModel() const {
    return weights.empty() && (exchange == Exchange::kCheckpointBinary || exchange == Exchange::kCheckpointFile);
  }
};

// Nothing if there are no tournaments. Throws `Error` for bad settings.
std::optional<TournamentSettings> ReadTournamentSettings(const proto::Document& document,
                                                         const compiler::ModelSummary& summary,
                                                         const Workload& workload);

}  // namespace weft::runtime
