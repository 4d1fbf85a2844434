#include "runtime/training/workload.h"

#include <absl/strings/str_cat.h>

#include "compiler/model/inference/data_use.h"
#include "compiler/model/inference/resizing.h"
#include "proto/document.h"
#include "proto/float64.h"
#include "runtime/engine/inheritance.h"
#include "runtime/training/with_lbfgs.h"

namespace weft::runtime {
namespace {

void RefuseUnsupportedSettings(const proto::Document& document) {
  const lbann_data::Trainer& trainer = document.root.trainer();
  const auto refuse_if = [&](bool is_set, const proto::Message& message, const std::string& field) {
    if (is_set)
      throw Error(document.sources.Of(message, field),
                  absl::StrCat(field, " in ", message.GetDescriptor()->name(), " is not supported"));
  };
  refuse_if(trainer.data_coordinator().transforms_size() > 0, trainer.data_coordinator(), "transforms");
  const int widest = proto::IsFloat64(document) ? lbann_data::DOUBLE : lbann_data::FLOAT;
  refuse_if(trainer.data_coordinator().datatype() > widest, trainer.data_coordinator(), "datatype");
}

}  // namespace

ReaderSettings ReaderSettingsOf(const Experiment& experiment, const RunOptions& options) {
  if (options.reader_workers < 1)
    throw Error({}, absl::StrCat("reader_workers is ", options.reader_workers, ", below 1"));
  return {.workers = DocumentOf(experiment).root.trainer().serialize_io() ? 1 : options.reader_workers,
          .keeps_in_memory = options.use_data_store,
          .sources = options.sources,
          .find_use = [experiment](const DataDims& dims) { return compiler::FindDataUse(experiment, dims); },
          .takes_indices = compiler::TakesIndices(experiment)};
}

Workload::Workload(const Experiment& experiment, const RunOptions& options, int trainer,
                   const std::string& trainer_name, const std::optional<compiler::Preprocessing>& trained) {
  const proto::Document& document = DocumentOf(experiment);
  const auto& root = document.root;
  if (!root.has_model()) throw Error(document.sources.Of(root), "the experiment has no model");
  RefuseUnsupportedSettings(document);
  batch_size_ = root.trainer().mini_batch_size();
  if (batch_size_ < 1) {
    throw Error(document.sources.Of(root.trainer(), "mini_batch_size"),
                absl::StrCat("the trainer needs a positive mini_batch_size, but it is ", batch_size_));
  }
  limits_ = ReadTrainingLimits(document);
  lbfgs_ = compiler::LbfgsSettings::Read(document);
  ReaderSettings settings = ReaderSettingsOf(experiment, options);
  settings.trainer = trainer;
  const auto dims_of_reader = [&] { return OpenRawSamples(experiment, "", {}, settings).preprocessing.dims; };
  settings.trained = trained ? trained : PreprocessingToInherit(experiment, trainer_name, dims_of_reader);
  data_ = OpenData(experiment, SeedOf(experiment, trainer), settings);
  if (!data_.training) lbfgs_.reset();
  CheckFitsLbfgs(document, *this);
  if (data_.First() == nullptr) {
    throw Error(document.sources.Of(root, "data_reader"), "the experiment has no data")
        .Hint(R"(add a reader with the role "train" or "test")");
  }
  if (settings.trained && settings.trained->dims.samples != dims().samples) {
    if (const auto model = compiler::SummaryIfItFits(experiment, dims()))
      compiler::CheckResizedTraining(experiment, settings.trained->dims, dims(), *model);
  }
}

Mode Workload::FirstMode() const {
  return *std::ranges::find_if(kAllModes, [&](Mode mode) { return data_[mode].has_value(); });
}

std::optional<Batching> Workload::BatchingOf(Mode mode) const {
  return data_[mode] ? std::optional(Batching(*data_[mode], batch_size_)) : std::nullopt;
}

}  // namespace weft::runtime
