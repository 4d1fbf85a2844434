#include "runtime/training/tournaments/tournament_settings.h"

#include <absl/strings/str_cat.h>

#include "compiler/model/structure/callback_effects.h"
#include "proto/algorithms.h"
#include "runtime/training/callback_context.h"

namespace weft::runtime {
namespace {

using Strategy = TournamentSettings::Strategy;

int64_t Count(uint64_t count) { return static_cast<int64_t>(std::min<uint64_t>(count, INT64_MAX)); }

// Sorts the scores by name, since a protobuf map has no order.
std::vector<Score> ScoresOf(const auto& strategies) {
  std::vector<Score> scores;
  for (const auto& entry : strategies) scores.push_back({entry.first, entry.second != 0});
  std::ranges::sort(scores, {}, &Score::metric);
  return scores;
}

Mutation MutationOf(const lbann_data::MutationStrategy& strategy) {
  if (strategy.has_replace_activation()) return Mutation::kReplaceActivation;
  if (strategy.has_replace_convolution()) return Mutation::kReplaceConvolution;
  return strategy.has_hybrid_mutation() ? Mutation::kHybrid : Mutation::kNone;
}

Exchange SendRecv(bool with_hyperparameters) {
  return with_hyperparameters ? Exchange::kSendRecvWithHyperparameters : Exchange::kSendRecvWeights;
}

TournamentSettings FromAlgorithm(const lbann_data::LTFB& ltfb, const SourcePosition& position) {
  TournamentSettings settings = {.position = position, .count = Count(ltfb.stopping_criteria().max_tournaments())};
  const google::protobuf::Any& strategy = ltfb.meta_learning_strategy();
  if (lbann_data::RandomPairwiseExchange pairs; strategy.UnpackTo(&pairs)) {
    const auto& exchange = pairs.exchange_strategy();
    settings.scores = ScoresOf(pairs.metric_name_strategy_map());
    if (exchange.has_sendrecv_weights())
      settings.exchange = SendRecv(exchange.sendrecv_weights().exchange_hyperparameters());
    if (exchange.has_checkpoint_file()) settings.exchange = Exchange::kCheckpointFile;
    settings.weights.assign(exchange.weights_name().begin(), exchange.weights_name().end());
    settings.directory = exchange.checkpoint_file().checkpoint_dir();
    settings.mutation = MutationOf(pairs.mutation_strategy());
  } else if (lbann_data::TruncationSelectionExchange truncation; strategy.UnpackTo(&truncation)) {
    settings.strategy = Strategy::kTruncation;
    settings.scores = ScoresOf(truncation.metric_name_strategy_map());
    settings.selection = Count(truncation.truncation_k());
    if (settings.scores.size() > 1)
      throw Error(position, absl::StrCat("truncation selection ranks by one metric, but has ", settings.scores.size()));
    if (settings.selection < 1) throw Error(position, "truncation_k must be 1 or more, but it is 0");
  } else if (lbann_data::RegularizedEvolution evolution; strategy.UnpackTo(&evolution)) {
    settings.strategy = Strategy::kEvolution;
    settings.scores = {{evolution.metric_name(), evolution.metric_strategy() != 0}};
    settings.selection = Count(evolution.sample_size());
    settings.mutation = MutationOf(evolution.mutation_strategy());
    if (settings.selection < 1) throw Error(position, "sample_size must be 1 or more, but it is 0");
  } else {
    throw Error(position, "LTFB needs a meta_learning_strategy")
        .Hint("give RandomPairwiseExchange, TruncationSelectionExchange or RegularizedEvolution");
  }
  return settings;
}

TournamentSettings FromCallback(const Settings::CallbackLTFB& ltfb, const CallbackContext& context) {
  const std::string exchange = context.OneOf(ltfb, "communication_algorithm", ltfb.communication_algorithm(),
                                             {"sendrecv_weights", "checkpoint_binary", "checkpoint_file"});
  return {.position = context.document.sources.Of(ltfb),
          .scores = {{ltfb.metric(), !ltfb.low_score_wins()}},
          .interval = std::max<int64_t>(1, ltfb.batch_interval()),
          .exchange = exchange == "checkpoint_binary" ? Exchange::kCheckpointBinary
                      : exchange == "checkpoint_file" ? Exchange::kCheckpointFile
                                                      : SendRecv(ltfb.exchange_hyperparameters()),
          .weights = proto::SplitList(ltfb.weights()),
          .directory = ltfb.checkpoint_basedir()};
}

}  // namespace

std::optional<TournamentSettings> ReadTournamentSettings(const proto::Document& document,
                                                         const compiler::ModelSummary& summary,
                                                         const Workload& workload) {
  std::vector<std::string> messages;
  const std::string trainer_name;
  const CallbackContext context = {document, summary, workload, trainer_name, 0, 0, 0, messages};
  std::optional<TournamentSettings> settings;
  const lbann_data::TrainingAlgorithm* algorithm = AlgorithmOf(document);
  if (lbann_data::LTFB ltfb; algorithm != nullptr && algorithm->parameters().UnpackTo(&ltfb))
    settings = FromAlgorithm(ltfb, document.sources.Of(*algorithm, "parameters"));
  for (const Settings* callback : compiler::ListCallbacks(document)) {
    if (!callback->has_ltfb()) continue;
    if (settings)
      throw Error(document.sources.Of(*callback), "the experiment has LTFB twice")
          .Note(settings->position, "the other one is here");
    settings = FromCallback(callback->ltfb(), context);
  }
  if (!settings) return settings;

  const SourcePosition& position = settings->position;
  if (settings->scores.empty()) throw Error(position, "LTFB needs a metric to judge the models by");
  for (const Score& score : settings->scores) context.RequireMetric(score.metric, position);
  compiler::SelectWeights(summary.weights, settings->weights, position);
  if (!workload.data().tournament) {
    throw Error(position, "LTFB has no data to score the models on")
        .Hint(R"(add a reader with the role "tournament", or give the training reader a tournament_fraction)");
  }
  if (settings->mutation != Mutation::kNone && settings->strategy == Strategy::kPairs && !settings->MovesWholeModel()) {
    throw Error(position, "a mutation changes the layers, so the whole model has to be exchanged")
        .Hint("use checkpoint_binary or checkpoint_file, and name no weights");
  }
  return settings;
}

}  // namespace weft::runtime
