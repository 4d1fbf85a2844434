#include "runtime/training/limits.h"

#include <absl/strings/str_cat.h>

#include "proto/algorithms.h"

namespace weft::runtime {
namespace {

TrainingLimits LimitsOf(const lbann_data::TrainingAlgorithm& algorithm, const SourcePosition& position) {
  const std::string& url = algorithm.parameters().type_url();
  if (url.empty()) {
    throw Error(position, "the training_algorithm has no parameters")
        .Hint("parameters { [type.googleapis.com/lbann_data.SGD] { stopping_criteria { max_epochs: 1 } } }");
  }
  const bool is_kfac = algorithm.parameters().Is<lbann_data::KFAC>();
  if (!is_kfac && !algorithm.parameters().Is<lbann_data::SGD>()) {
    throw Error(position, absl::StrCat("the training algorithm ", url.substr(url.rfind('.') + 1), " is not supported"))
        .Hint("SGD is, which stands for any of the optimizers; so are KFAC, and LTFB around either");
  }
  lbann_data::KFAC kfac;
  if (!(is_kfac ? algorithm.parameters().UnpackTo(&kfac) : algorithm.parameters().UnpackTo(kfac.mutable_sgd())))
    throw Error(position, "the training_algorithm has damaged parameters");
  const auto& criteria = kfac.sgd().stopping_criteria();
  const auto count = [](uint64_t limit) {
    return static_cast<int64_t>(std::min<uint64_t>(limit, TrainingLimits::kNone));
  };
  using Criteria = lbann_data::SGD::TerminationCriteria;
  switch (criteria.criterion_case()) {
    case Criteria::kMaxEpochs:
      return {.epochs = count(criteria.max_epochs())};
    case Criteria::kMaxBatches:
      return {.steps = count(criteria.max_batches())};
    case Criteria::kMaxSeconds:
      if (criteria.max_seconds() >= 0) return {.seconds = criteria.max_seconds()};
      throw Error(position, absl::StrCat("max_seconds must be 0 or more, but it is ", criteria.max_seconds()));
    case Criteria::CRITERION_NOT_SET:
      break;
  }
  throw Error(position, "SGD has no stopping_criteria").Hint("give max_epochs, max_batches or max_seconds");
}

}  // namespace

TrainingLimits ReadTrainingLimits(const proto::Document& document) {
  const auto& root = document.root;
  if (const lbann_data::TrainingAlgorithm* algorithm = AlgorithmOf(document))
    return LimitsOf(proto::LocalAlgorithm(*algorithm), document.sources.Of(*algorithm, "parameters"));
  const int64_t epochs = root.model().num_epochs();
  if (epochs < 0)
    throw Error(document.sources.Of(root.model(), "num_epochs"), absl::StrCat("num_epochs is ", epochs, ", below 0"));
  return {.epochs = epochs};
}

}  // namespace weft::runtime
