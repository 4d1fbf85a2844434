#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

// LTFB: several trainers take turns at training and at taking over each other's better models.
namespace weft {

/// A metric by which models are judged, on the tournament data.
struct Score {
  std::string metric;
  bool higher_is_better = false;
};

/// What moves between two trainers, and how.
enum class Exchange {
  kCheckpointBinary,             ///< The whole model with its optimizers, over MPI.
  kCheckpointFile,               ///< The same, through files.
  kSendRecvWeights,              ///< The weights, with SGD's velocity or Adam's moments.
  kSendRecvWithHyperparameters,  ///< The weights and their whole optimizers.
};

/// What changes at random in a model that a trainer has taken over.
enum class Mutation { kNone, kReplaceActivation, kReplaceConvolution, kHybrid };

/// Trainers meet in random pairs. Each takes its partner's model if that is better by all `scores`.
struct RandomPairwiseExchange {
  std::vector<Score> scores;
  Exchange exchange = Exchange::kCheckpointBinary;
  std::vector<std::string> weights{};  ///< The weights to exchange. Empty means all.
  std::string checkpoint_dir{};        ///< For `kCheckpointFile`.
  Mutation mutation = Mutation::kNone;
};

/// The best `k` trainers keep their models, and the others copy them.
struct TruncationSelection {
  Score score;
  int64_t k = 1;
};

/// The trainers take turns at being replaced by the best of `sample_size` random ones.
struct RegularizedEvolution {
  Score score;
  int64_t sample_size = 2;
  Mutation mutation = Mutation::kNone;
};

/// A round of training comes before each tournament, and one after the last.
struct Ltfb {
  std::variant<RandomPairwiseExchange, TruncationSelection, RegularizedEvolution> strategy;
  int64_t tournaments = 1;
  int64_t steps_per_round = 0;  ///< 0 means the model's `num_epochs`.
};

}  // namespace weft
