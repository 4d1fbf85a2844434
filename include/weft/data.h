#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace weft {

/// What a pass over the data is for. Dropout and batch normalization behave differently in training. Tournament data
/// is what `evaluate_progress` prefers.
enum class Mode { kTraining, kValidation, kTest, kTournament };

/// The dims of one sample of each data field. A field that the data lacks is unset.
struct DataDims {
  std::optional<std::vector<int64_t>> samples{};
  std::optional<std::vector<int64_t>> labels{};  ///< One-hot.
  std::optional<std::vector<int64_t>> responses{};
  /// A batch gives each label as one whole number, from 0 to below the one dim of `labels`. The model still sees it as
  /// one-hot, but such rows are computed where they are used.
  bool integer_labels = false;
  bool has_lengths = false;  ///< The field "lengths" gives each sample's number of steps, as one number.
  /// Where the parts of a flat sample or response begin, and where the last one ends, if the data says so. Slice layers
  /// with `get_slice_points_from_reader` cut there.
  std::vector<int64_t> sample_slice_points{}, response_slice_points{};
  /// The labels are no classes, but factors for the terms of a loss, as those of a points reader are.
  bool labels_are_factors = false;
};

/// One of the inputs of a model that declares them. They lie one after the other in each sample.
struct NamedInput {
  std::string name;
  std::vector<int64_t> dims;  ///< Of one sample.
  bool is_integer = false;    ///< An exported ONNX file takes it as int64.
};

/// The entries of a sample that one rank holds when ranks split their samples: a box within an array of
/// the dims `whole`. Those are the sample's own dims, unless the model first reshapes it.
struct Block {
  std::vector<int64_t> whole{}, start{}, size{};

  bool operator==(const Block&) const = default;
};

/// Room for one sample, row-major. An empty span is a field that the data lacks, or that is not wanted.
struct SampleBuffers {
  std::span<float> samples{}, labels{}, responses{}, lengths{};
  /// In place of `samples` and `responses`, for a source that `has_doubles`.
  std::span<double> wide_samples{}, wide_responses{};
  /// In place of `labels`, for a source that `has_double_labels`.
  std::span<double> wide_labels{};
};

/// A reader of your own; see `RunOptions::sources`. Every rank needs the same samples.
class DataSource {
 public:
  virtual ~DataSource() = default;
  virtual int64_t size() const = 0;
  virtual DataDims dims() const = 0;
  /// For a float64 model, and for numbers such as times, whose digits a float would lose before they are centred.
  virtual bool has_doubles() const { return false; }
  /// For a float64 model whose labels are not whole numbers.
  virtual bool has_double_labels() const { return false; }
  /// Called ahead of the steps, from several threads at once, and only for the samples that this rank trains on.
  virtual void Read(int64_t index, const SampleBuffers& into) const = 0;
};

}  // namespace weft
