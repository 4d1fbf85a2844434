#include "frontend/algorithms.h"

#include <absl/strings/str_cat.h>

#include "frontend/kfac.h"
#include "proto/reflection.h"

namespace weft::internal {
namespace {

template <class Strategy>
auto RuleOf(const Score& score) {
  return score.higher_is_better ? Strategy::HIGHER_IS_BETTER : Strategy::LOWER_IS_BETTER;
}

lbann_data::MutationStrategy ToMessage(Mutation mutation) {
  lbann_data::MutationStrategy message;
  if (mutation == Mutation::kNone) message.mutable_null_mutation();
  if (mutation == Mutation::kReplaceActivation) message.mutable_replace_activation();
  if (mutation == Mutation::kReplaceConvolution) message.mutable_replace_convolution();
  if (mutation == Mutation::kHybrid) message.mutable_hybrid_mutation();
  return message;
}

struct Exporter {
  const SourcePosition& position;

  uint64_t Count(const char* name, int64_t count, int64_t least) const {
    if (count < least)
      throw Error(position, absl::StrCat("LTFB's ", name, " must be at least ", least, ", but is ", count));
    return count;
  }

  google::protobuf::Any operator()(const RandomPairwiseExchange& pairs) const {
    lbann_data::RandomPairwiseExchange message;
    for (const Score& score : pairs.scores)
      (*message.mutable_metric_name_strategy_map())[score.metric] = RuleOf<decltype(message)>(score);
    auto& exchange = *message.mutable_exchange_strategy();
    for (const std::string& name : pairs.weights) exchange.add_weights_name(name);
    if (pairs.exchange == Exchange::kCheckpointBinary) {
      exchange.mutable_checkpoint_binary();
    } else if (pairs.exchange == Exchange::kCheckpointFile) {
      exchange.mutable_checkpoint_file()->set_checkpoint_dir(pairs.checkpoint_dir);
    } else {
      exchange.mutable_sendrecv_weights()->set_exchange_hyperparameters(pairs.exchange ==
                                                                        Exchange::kSendRecvWithHyperparameters);
    }
    *message.mutable_mutation_strategy() = ToMessage(pairs.mutation);
    return proto::AsAny(message);
  }

  google::protobuf::Any operator()(const TruncationSelection& truncation) const {
    lbann_data::TruncationSelectionExchange message;
    (*message.mutable_metric_name_strategy_map())[truncation.score.metric] =
        RuleOf<decltype(message)>(truncation.score);
    message.set_truncation_k(Count("k", truncation.k, 1));
    return proto::AsAny(message);
  }

  google::protobuf::Any operator()(const RegularizedEvolution& evolution) const {
    lbann_data::RegularizedEvolution message;
    message.set_metric_name(evolution.score.metric);
    message.set_metric_strategy(RuleOf<decltype(message)>(evolution.score));
    message.set_sample_size(Count("sample_size", evolution.sample_size, 1));
    *message.mutable_mutation_strategy() = ToMessage(evolution.mutation);
    return proto::AsAny(message);
  }
};

lbann_data::TrainingAlgorithm NamedAlgorithm(const char* name, const proto::Message& parameters) {
  lbann_data::TrainingAlgorithm algorithm;
  algorithm.set_name(name);
  *algorithm.mutable_parameters() = proto::AsAny(parameters);
  return algorithm;
}

}  // namespace

lbann_data::TrainingAlgorithm ExportAlgorithm(const Trainer& trainer, int64_t num_epochs,
                                              const SourcePosition& position) {
  const Exporter exporter = {position};
  lbann_data::SGD length;
  length.mutable_stopping_criteria()->set_max_epochs(num_epochs);
  if (!trainer.ltfb) return NamedAlgorithm("kfac", ExportKfac(trainer.kfac.value(), length, position));
  const Ltfb& ltfb = *trainer.ltfb;
  lbann_data::LTFB message;
  *message.mutable_meta_learning_strategy() = std::visit(exporter, ltfb.strategy);
  message.mutable_stopping_criteria()->set_max_tournaments(exporter.Count("tournaments", ltfb.tournaments, 0));
  if (ltfb.steps_per_round != 0)
    length.mutable_stopping_criteria()->set_max_batches(exporter.Count("steps_per_round", ltfb.steps_per_round, 0));
  *message.mutable_local_training_algorithm() =
      trainer.kfac ? NamedAlgorithm("local", ExportKfac(*trainer.kfac, length, position))
                   : NamedAlgorithm("local", length);
  return NamedAlgorithm("ltfb", message);
}

}  // namespace weft::internal
