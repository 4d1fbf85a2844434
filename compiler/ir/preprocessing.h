#pragma once

#include <algorithm>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/block.h"
#include "compiler/ir/table_column.h"
#include "weft/data.h"
#include "weft/error.h"

namespace weft::compiler {

// (x - mean) * factor, on one sample.
struct FloatStep {
  enum class Along { kAll, kFirstAxis, kLastAxis, kOwnStatistics };

  // What the lists run along. With its own statistics, a sample has its mean and deviation taken instead.
  Along along = Along::kAll;
  std::vector<double> means{}, factors{};

  bool operator==(const FloatStep&) const = default;
};

// Keeps a constant sample at 0 under its own statistics.
inline constexpr double kLeastVariance = 1e-30;

// Whether a field of these dims is [steps, features], with padding that standardization leaves at 0.
inline bool IsPadded(const DataDims& data, const std::optional<std::vector<int64_t>>& field) {
  return data.has_lengths && field && field->size() == 2;
}

// What lies between a user's raw numbers and those that a model was trained on.
struct Preprocessing {
  DataDims dims{};
  std::vector<FloatStep> of_samples{};                     // The transforms.
  std::optional<FloatStep> of_features{}, of_responses{};  // The training split's statistics, which come after them.
  std::vector<std::string> features{}, classes{}, responses{};  // Names, where there are any.
  std::string image_layout{};  // Such as "RGB". Empty for other data, and where it is unknown.
  // For a table with a header, how a reader makes the raw samples of the columns that `features` names.
  std::vector<TableColumn> columns{};

  // For each entry of the responses, what one unit of those that the model sees is in their own.
  std::vector<double> ResponseScales() const;
  // How far a standardized number may be off if its raw one has passed through a float.
  double Float32ErrorOfSamples() const;
  double Float32ErrorOfResponses() const;
  // Whether that leaves fewer than four digits, so that a model should take and give doubles.
  bool NeedsDoubles() const { return std::max(Float32ErrorOfSamples(), Float32ErrorOfResponses()) > 1e-4; }
  // Throws `Error` if both are known, and differ.
  void CheckImageLayout(const Preprocessing& of_reader, const SourcePosition& position) const;
  // The same steps for blocks of samples of `dims`. Nothing if one needs all of a sample.
  std::optional<Preprocessing> ForBlocks(const SampleBlocks& blocks) const;
  // Throws `Error` unless the steps fit data of these dims.
  void CheckFits(const DataDims& data, const SourcePosition& position) const;
};

// What a model's layers reveal about a field of the data.
struct FieldUse {
  std::vector<int64_t> indices{};  // The entries that pick something, such as an embedding's vector.
  // Where the layers that read it, or that predict it, expect channels or features. Nothing if they disagree.
  std::optional<FloatStep::Along> feature_axis{};
};

struct DataUse {
  FieldUse samples{}, responses{};
};

// Applies the steps to one sample, whose fields may be empty. `length` is that of a padded one.
template <class Number>
void Preprocess(const compiler::Preprocessing& steps, std::span<Number> samples, std::span<Number> responses,
                float length);

// The entries of a padded field that are no padding.
int64_t UnpaddedSize(const std::vector<int64_t>& dims, float length);

}  // namespace weft::compiler
