#include "runtime/data/reader.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <array>
#include <vector>

#include "base/dims.h"
#include "base/host_memory.h"
#include "base/spelling.h"
#include "proto/document.h"
#include "proto/reflection.h"
#include "runtime/data/transforms.h"

namespace weft::runtime {
namespace {

struct ReaderType {
  std::string name;
  std::unique_ptr<Dataset> (*open)(const ReaderSpec&);
  std::vector<std::string> fields;  // The fields that it accepts besides `kCommonFields`.
  bool gives_images = false;
};

std::vector<std::string> WithSampleList(std::vector<std::string> fields) {
  fields.insert(fields.end(), {"sample_list", "sample_list_per_trainer", "sample_list_per_model",
                               "sample_list_keep_order", "sample_list_workdir"});
  return fields;
}

const std::vector<ReaderType>& ReaderTypes() {
  static const std::vector<ReaderType> kTypes = {
      {"cifar10", OpenCifar10, {"num_labels", "integer_labels"}, true},
      {"csv",
       OpenCsv,
       {"data_filename", "columns", "separator", "has_header", "skip_rows", "skip_cols", "label_col", "response_col",
        "disable_labels", "disable_responses", "num_labels", "integer_labels"}},
      {"hdf5",
       OpenHdf5,
       {"data_filename", "data_file_pattern", "hdf5_key_data", "hdf5_key_labels", "hdf5_key_responses",
        "disable_labels", "disable_responses", "enable_labels", "enable_responses", "num_labels", "num_responses",
        "scaling_factor_int16", "integer_labels", "hdf5_hyperslab_labels"}},
      {"hdf5_data_reader", OpenHdf5Groups,
       WithSampleList({"data_schema_filename", "experiment_schema_filename", "enable_labels", "enable_responses"})},
      {"imagenet", OpenImageFiles, WithSampleList({"data_filename", "num_labels", "integer_labels"}), true},
      {"jag_conduit", OpenJag, WithSampleList({"disable_labels"})},
      {"merge_features",
       OpenMergedFeatures,
       {"data_file_pattern", "format", "label_filename", "disable_labels", "disable_responses", "num_labels",
        "integer_labels", "separator", "has_header", "skip_rows", "skip_cols", "scaling_factor_int16"}},
      {"merge_samples",
       OpenMergedSamples,
       {"data_file_pattern", "format", "disable_labels", "disable_responses", "num_labels", "integer_labels", "columns",
        "separator", "has_header", "skip_rows", "skip_cols", "label_col", "response_col", "scaling_factor_int16"}},
      {"mnist", OpenMnist, {"data_filename", "label_filename", "first_n", "num_labels", "integer_labels"}},
      {"numpy", OpenNumpy, {"data_filename", "disable_labels", "disable_responses", "num_labels", "integer_labels"}},
      {"numpy_npz",
       OpenNpz,
       {"data_filename", "disable_labels", "disable_responses", "num_labels", "scaling_factor_int16",
        "integer_labels"}},
      {"points",
       OpenPoints,
       {"points", "data_filename", "columns", "separator", "has_header", "skip_rows", "skip_cols"}},
      {"python", OpenPython, {"python"}},
      {"python_dataset", OpenPythonDataset, {"python_dataset", "integer_labels"}},
      {"smiles", OpenSmiles, WithSampleList({"metadata_filename", "vocab_filename", "sequence_length"})},
      {"synthetic",
       OpenSynthetic,
       {"num_samples", "synth_dimensions", "num_labels", "synth_response_dimensions", "integer_labels"}},
  };
  return kTypes;
}

// The two directories are here because launchers set them on every reader, whether or not it looks at them.
constexpr std::array kCommonFields = {"name",
                                      "role",
                                      "shuffle",
                                      "fraction_of_data_to_use",
                                      "absolute_sample_count",
                                      "validation_fraction",
                                      "tournament_fraction",
                                      "transforms",
                                      "standardize_features",
                                      "standardize_responses",
                                      "feature_axis",
                                      "response_axis",
                                      "keep_non_finite",
                                      "data_filedir",
                                      "data_local_filedir"};

// LBANN accepts these on any reader, and ignores them where they do not apply.
constexpr std::array kHarmlessFields = {"data_filename", "label_filename", "num_labels", "disable_labels",
                                        "disable_responses"};

const ReaderType& FindType(const ReaderSpec& spec) {
  const std::string& name = spec.params.name();
  static const ReaderType kSource = {"supplied", OpenSource, {}};
  if (spec.context.settings.sources.contains(name)) return kSource;
  std::vector<std::string> names;
  for (const ReaderType& type : ReaderTypes()) {
    if (type.name == (name == "cosmoflow_hdf5" ? "hdf5" : name)) return type;
    names.push_back(type.name);
  }
  const std::string nearest = SuggestName(name, names);
  throw Error(spec.At("name"), name.empty() ? "the reader has no name" : "weft has no reader " + Quoted(name))
      .Hint(nearest.empty() ? "the choices are " + absl::StrJoin(names, ", ") : nearest);
}

void RefuseOtherFields(const ReaderSpec& spec, const ReaderType& type) {
  for (const proto::Field* field : proto::SetFields(spec.params)) {
    const std::string name(field->name());
    if (std::ranges::count(kCommonFields, name) + std::ranges::count(type.fields, name) > 0) continue;
    if (name == "num_labels" && spec.params.integer_labels()) continue;
    if (std::ranges::count(kHarmlessFields, name) > 0) {
      spec.Notice(spec.At(name), absl::StrCat("the ", type.name, " reader has no use for ", name));
      continue;
    }
    throw Error(spec.At(name), absl::StrCat("the ", type.name, " reader does not support ", name))
        .Hint("remove it; this reader's own fields are " + absl::StrJoin(type.fields, ", "));
  }
}

void CheckIntegerLabels(const ReaderSpec& spec, const DataDims& dims) {
  if (!dims.labels) throw Error(spec.At("integer_labels"), "the reader has integer_labels, but gives no labels");
  if (dims.labels->front() > kMostIntegerLabels) {
    throw Error(spec.At("num_labels"), absl::StrCat("integer_labels can tell ", kMostIntegerLabels,
                                                    " classes apart, but there are ", dims.labels->front()));
  }
}

}  // namespace

void ReaderSpec::Notice(const SourcePosition& position, const std::string& message) const {
  context.notices.push_back(absl::StrCat(position.ToString(), ": notice: ", message));
}

void ReaderSpec::Warn(const SourcePosition& position, const std::string& message) const {
  context.notices.push_back(absl::StrCat(position.ToString(), ": warning: ", message));
}

Error ReaderSpec::Needs(const std::string& field) const {
  return Error(At(), absl::StrCat("the ", params.name(), " reader needs ", field));
}

std::filesystem::path ReaderSpec::DataPath() const {
  if (params.data_filename().empty()) throw Needs("data_filename");
  return std::filesystem::path(proto::LooksInFiledir(params.name()) ? params.data_filedir() : "") /
         params.data_filename();
}

bool ReaderSpec::FollowsWeights() const {
  return context.settings.trained && context.first == &*context.settings.trained;
}

std::string ReaderSpec::HintOnNewTargets() const {
  return FollowsWeights() ? "new classes or responses need a new last layer: leave its weights out, with "
                            "rename { from: NAME skip: true } in load_model"
                          : "";
}

void ReaderSpec::RefuseNegative(const std::string& field, int64_t value) const {
  if (value < 0) throw Error(At(field), absl::StrCat(field, " must not be negative, but is ", value));
}

OpenedReader OpenReader(const ReaderSpec& spec) {
  const ReaderType& type = FindType(spec);
  RefuseOtherFields(spec, type);
  // Mistakes in the experiment are reported before time goes into reading files.
  CheckOrderOfTransforms(spec, type.gives_images);
  std::shared_ptr<Dataset> dataset = type.open(spec);
  if (spec.params.integer_labels() && spec.context.wants_targets) CheckIntegerLabels(spec, dataset->dims());
  if (const auto shortfall =
          MemoryShortfall(CheckedProduct(*dataset->dims().samples).value_or(INT64_MAX), sizeof(float)))
    throw Error(spec.At(),
                absl::StrCat("one sample of dims ", DescribeDims(*dataset->dims().samples), " ", *shortfall));
  std::vector<compiler::FloatStep> steps = dataset->facts.first_steps;
  std::ranges::move(ReadFloatTransforms(spec, dataset->dims()), std::back_inserter(steps));
  return {std::move(dataset), std::move(steps)};
}

}  // namespace weft::runtime
