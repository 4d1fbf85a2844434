#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <source_location>
#include <string>
#include <utility>
#include <vector>

#include "weft/data.h"
#include "weft/generated/readers.h"

namespace weft {

/// A source of samples for one mode. It uses all of them, unless `fraction_of_data_to_use` or `absolute_sample_count`
/// is set. The functions below fill in the fields that say what to read, and leave the other options as they are.
struct Reader {
  explicit Reader(ReaderOptions options, std::source_location at = std::source_location::current())
      : options(std::move(options)), at(at) {}

  ReaderOptions options;
  std::source_location at;
  std::optional<DataSetMetaData> metadata{};  ///< An experiment has only one, so its readers must agree.
};

/// IDX files, plain or gzip. Samples are [1, 28, 28] with values from 0 to 255; labels are [10].
Reader MnistReader(Mode mode, const std::filesystem::path& directory, const std::string& images,
                   const std::string& labels, ReaderOptions options = {},
                   std::source_location at = std::source_location::current());

/// What the last column of an array holds.
enum class LastColumn { kFeature, kLabel, kResponse };

/// A .npy file with one sample for each index along axis 0.
Reader NumpyReader(Mode mode, const std::filesystem::path& file, LastColumn last_column, ReaderOptions options = {},
                   std::source_location at = std::source_location::current());

/// A .npz archive with the arrays "data" and, unless they are disabled, "labels" and "responses".
Reader NpzReader(Mode mode, const std::filesystem::path& file, ReaderOptions options = {},
                 std::source_location at = std::source_location::current());

/// A table with a header.
Reader CsvReader(Mode mode, const std::filesystem::path& file, const CsvColumns& columns, ReaderOptions options = {},
                 std::source_location at = std::source_location::current());

/// The binary version of CIFAR-10. Like the next reader, it needs a transform that turns an image into floats.
Reader Cifar10Reader(Mode mode, const std::filesystem::path& directory, ReaderOptions options = {},
                     std::source_location at = std::source_location::current());

/// JPEG and PNG files, in a folder for each class; or as `options.data_filename` or `options.sample_list` lists them.
Reader ImageReader(Mode mode, const std::filesystem::path& directory, ReaderOptions options = {},
                   std::source_location at = std::source_location::current());

/// The names of the datasets in an HDF5 file. An empty one is a field that the data lacks.
struct Hdf5Keys {
  std::string samples{}, labels{}, responses{};
};

/// One HDF5 file with a sample for each index along axis 0.
Reader Hdf5Reader(Mode mode, const std::filesystem::path& file, const Hdf5Keys& keys, ReaderOptions options = {},
                  std::source_location at = std::source_location::current());

/// YAML files that say which datasets a sample has, and which of them to use.
struct Hdf5Schemas {
  std::filesystem::path data{}, experiment{};
};

/// A group of an HDF5 file for each sample. Labels and responses need `enable_labels` and `enable_responses`.
Reader Hdf5GroupsReader(Mode mode, const std::filesystem::path& sample_list, const Hdf5Schemas& schemas,
                        ReaderOptions options = {}, std::source_location at = std::source_location::current());

/// The images, scalars and inputs of simulations, in a group of an HDF5 file for each sample.
Reader JagReader(Mode mode, const std::filesystem::path& sample_list, const DataSetMetaData& metadata,
                 ReaderOptions options = {}, std::source_location at = std::source_location::current());

struct SmilesData {
  std::filesystem::path metadata{}, vocabulary{};
  int64_t sequence_length = 0;  ///< A sample has two more ids, which mark its beginning and its end.
};

/// Molecules as text, with an id for each character.
Reader SmilesReader(Mode mode, const std::filesystem::path& sample_list, const SmilesData& data,
                    ReaderOptions options = {}, std::source_location at = std::source_location::current());

/// Row i of all the files that match, side by side. `format` is "csv", "numpy" or "numpy_npz". The labels or the
/// responses are in `options.label_filename`.
Reader MergeFeaturesReader(Mode mode, const std::string& pattern, const std::string& format, ReaderOptions options = {},
                           std::source_location at = std::source_location::current());

/// The samples of all the files that match, one file after another.
Reader MergeSamplesReader(Mode mode, const std::string& pattern, const std::string& format, ReaderOptions options = {},
                          std::source_location at = std::source_location::current());

/// Takes its samples from the entry of `RunOptions::sources` with this name.
Reader SourceReader(Mode mode, const std::string& name, ReaderOptions options = {},
                    std::source_location at = std::source_location::current());

/// Samples from three functions of a Python module, which runs in worker processes.
Reader PythonReader(Mode mode, const PythonDataReader& module, ReaderOptions options = {},
                    std::source_location at = std::source_location::current());

/// Samples, labels and responses from a pickled Python data set.
Reader PythonReader(Mode mode, const PythonDatasetReader& dataset, ReaderOptions options = {},
                    std::source_location at = std::source_location::current());

/// Points in a box and on its faces, drawn anew for each pass. A sample is one point, and its labels tell its kind.
/// `options.data_filename` and `options.columns` add a table of measurements.
Reader PointsReader(Mode mode, const PointsInBox& points, ReaderOptions options = {},
                    std::source_location at = std::source_location::current());

struct SyntheticData {
  int64_t num_samples = 0;
  std::vector<int64_t> dims{};
  int64_t num_labels = 0;  ///< At most one of this and `response_dims` is set.
  std::vector<int64_t> response_dims{};
};

/// Standard normal samples and responses, and uniform labels, drawn anew for each pass.
Reader SyntheticReader(Mode mode, const SyntheticData& data, ReaderOptions options = {},
                       std::source_location at = std::source_location::current());

}  // namespace weft
