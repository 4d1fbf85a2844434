#pragma once

#include "runtime/data/prepared.h"

namespace weft::runtime {

// See `ReaderContext::wants_doubles`.
bool WantsDoubles(const Experiment& experiment, const ReaderSettings& settings,
                  const std::optional<compiler::Preprocessing>& trained);

// The reader's preprocessing, without standardization statistics.
compiler::Preprocessing PreprocessingOf(const OpenedReader& reader);

// Settles the statistics that all of an experiment's readers use: those that its weights were trained with, or else
// those of the training split.
class Preparation {
 public:
  Preparation(const ReaderSettings& settings, const std::optional<compiler::Preprocessing>& trained)
      : settings_(settings), trained_(trained.value_or(compiler::Preprocessing())) {}

  struct Result {
    std::shared_ptr<const Dataset> dataset;
    compiler::Preprocessing steps;
  };
  // For each reader in turn, the train reader first. `own` are the samples that it does not hold out.
  Result Apply(const ReaderSpec& spec, const OpenedReader& reader, const std::vector<int64_t>& own);

  // With the checks of `Prepared`.
  std::shared_ptr<const Dataset> Checked(const ReaderSpec& spec, const std::shared_ptr<const Dataset>& raw,
                                         compiler::Preprocessing steps = {});

 private:
  const compiler::DataUse& Use(const DataDims& dims);
  void CheckFollowsWeights(const ReaderSpec& spec, const compiler::Preprocessing& own) const;
  void CheckFollowsFirstReader(const ReaderSpec& spec, const OpenedReader& reader);

  const ReaderSettings& settings_;
  compiler::Preprocessing trained_;
  std::optional<compiler::FloatStep> features_ = trained_.of_features, responses_ = trained_.of_responses;
  std::optional<compiler::DataUse> use_;
  std::optional<std::pair<SourcePosition, compiler::Preprocessing>> first_;
};

}  // namespace weft::runtime
