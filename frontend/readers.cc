#include "weft/readers.h"

#include <absl/strings/str_join.h>

#include <array>
#include <utility>

#include "weft/error.h"

namespace weft {
namespace {

Reader MakeReader(const std::string& name, Mode mode, ReaderOptions options, std::source_location at) {
  options.name = name;
  constexpr std::array kRoles = {"train", "validate", "test", "tournament"};
  options.role = kRoles[static_cast<int>(mode)];
  return Reader(std::move(options), at);
}

Reader FileReader(const std::string& name, Mode mode, const std::filesystem::path& file, ReaderOptions options,
                  std::source_location at) {
  options.data_filename = file.string();
  return MakeReader(name, mode, std::move(options), at);
}

Reader FolderReader(const std::string& name, Mode mode, const std::filesystem::path& directory, ReaderOptions options,
                    std::source_location at) {
  options.data_filedir = directory.string();
  return MakeReader(name, mode, std::move(options), at);
}

Reader ListReader(const std::string& name, Mode mode, const std::filesystem::path& list, ReaderOptions options,
                  std::source_location at) {
  options.sample_list = list.string();
  return MakeReader(name, mode, std::move(options), at);
}

Reader PatternReader(const std::string& name, Mode mode, const std::string& pattern, const std::string& format,
                     ReaderOptions options, std::source_location at) {
  options.data_file_pattern = pattern;
  options.format = format;
  return MakeReader(name, mode, std::move(options), at);
}

}  // namespace

Reader MnistReader(Mode mode, const std::filesystem::path& directory, const std::string& images,
                   const std::string& labels, ReaderOptions options, std::source_location at) {
  options.data_filename = images;
  options.label_filename = labels;
  return FolderReader("mnist", mode, directory, std::move(options), at);
}

Reader NumpyReader(Mode mode, const std::filesystem::path& file, LastColumn last_column, ReaderOptions options,
                   std::source_location at) {
  options.disable_labels = last_column != LastColumn::kLabel;
  options.disable_responses = last_column != LastColumn::kResponse;
  return FileReader("numpy", mode, file, std::move(options), at);
}

Reader NpzReader(Mode mode, const std::filesystem::path& file, ReaderOptions options, std::source_location at) {
  return FileReader("numpy_npz", mode, file, std::move(options), at);
}

Reader CsvReader(Mode mode, const std::filesystem::path& file, const CsvColumns& columns, ReaderOptions options,
                 std::source_location at) {
  options.columns = columns;
  return FileReader("csv", mode, file, std::move(options), at);
}

Reader Cifar10Reader(Mode mode, const std::filesystem::path& directory, ReaderOptions options,
                     std::source_location at) {
  return FolderReader("cifar10", mode, directory, std::move(options), at);
}

Reader ImageReader(Mode mode, const std::filesystem::path& directory, ReaderOptions options, std::source_location at) {
  return FolderReader("imagenet", mode, directory, std::move(options), at);
}

Reader Hdf5Reader(Mode mode, const std::filesystem::path& file, const Hdf5Keys& keys, ReaderOptions options,
                  std::source_location at) {
  options.hdf5_key_data = keys.samples;
  options.hdf5_key_labels = keys.labels;
  options.hdf5_key_responses = keys.responses;
  return FileReader("hdf5", mode, file, std::move(options), at);
}

Reader Hdf5GroupsReader(Mode mode, const std::filesystem::path& sample_list, const Hdf5Schemas& schemas,
                        ReaderOptions options, std::source_location at) {
  options.data_schema_filename = schemas.data.string();
  options.experiment_schema_filename = schemas.experiment.string();
  return ListReader("hdf5_data_reader", mode, sample_list, std::move(options), at);
}

Reader JagReader(Mode mode, const std::filesystem::path& sample_list, const DataSetMetaData& metadata,
                 ReaderOptions options, std::source_location at) {
  Reader reader = ListReader("jag_conduit", mode, sample_list, std::move(options), at);
  reader.metadata = metadata;
  return reader;
}

Reader SmilesReader(Mode mode, const std::filesystem::path& sample_list, const SmilesData& data, ReaderOptions options,
                    std::source_location at) {
  options.metadata_filename = data.metadata.string();
  options.vocab_filename = data.vocabulary.string();
  options.sequence_length = data.sequence_length;
  return ListReader("smiles", mode, sample_list, std::move(options), at);
}

Reader MergeFeaturesReader(Mode mode, const std::string& pattern, const std::string& format, ReaderOptions options,
                           std::source_location at) {
  return PatternReader("merge_features", mode, pattern, format, std::move(options), at);
}

Reader MergeSamplesReader(Mode mode, const std::string& pattern, const std::string& format, ReaderOptions options,
                          std::source_location at) {
  return PatternReader("merge_samples", mode, pattern, format, std::move(options), at);
}

Reader SourceReader(Mode mode, const std::string& name, ReaderOptions options, std::source_location at) {
  return MakeReader(name, mode, std::move(options), at);
}

Reader PythonReader(Mode mode, const PythonDataReader& module, ReaderOptions options, std::source_location at) {
  options.python = module;
  return MakeReader("python", mode, std::move(options), at);
}

Reader PythonReader(Mode mode, const PythonDatasetReader& dataset, ReaderOptions options, std::source_location at) {
  options.python_dataset = dataset;
  return MakeReader("python_dataset", mode, std::move(options), at);
}

Reader PointsReader(Mode mode, const PointsInBox& points, ReaderOptions options, std::source_location at) {
  options.points = points;
  return MakeReader("points", mode, std::move(options), at);
}

Reader SyntheticReader(Mode mode, const SyntheticData& data, ReaderOptions options, std::source_location at) {
  if (data.num_labels != 0 && !data.response_dims.empty()) {
    throw Error(SourcePosition::Of(at), "a synthetic reader has labels or responses, but not both");
  }
  options.num_samples = data.num_samples;
  options.synth_dimensions = absl::StrJoin(data.dims, " ");
  options.num_labels = data.num_labels;
  options.synth_response_dimensions = absl::StrJoin(data.response_dims, " ");
  return MakeReader("synthetic", mode, std::move(options), at);
}

}  // namespace weft
