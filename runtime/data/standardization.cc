#include "runtime/data/standardization.h"

#include <absl/strings/str_cat.h>

#include <cmath>

#include "base/dims.h"
#include "runtime/data/prepared.h"
#include "runtime/formats/column_features.h"

namespace weft::runtime {
namespace {

using Along = compiler::FloatStep::Along;

const char* AxisField(bool of_responses) { return of_responses ? "response_axis" : "feature_axis"; }

std::optional<Along> FindAxis(const ReaderSpec& spec, const Dataset& dataset, const compiler::DataUse& use,
                              bool of_responses) {
  const std::vector<int64_t>& dims = of_responses ? *dataset.dims().responses : *dataset.dims().samples;
  const compiler::FieldUse& field = of_responses ? use.responses : use.samples;
  if (of_responses ? spec.params.has_response_axis() : spec.params.has_feature_axis()) {
    const int given = of_responses ? spec.params.response_axis() : spec.params.feature_axis();
    if (given == -1 || given == std::ssize(dims) - 1) return Along::kLastAxis;
    if (given == 0 && !dataset.facts.has_features_last) return Along::kFirstAxis;
    throw Error(spec.At(AxisField(of_responses)),
                absl::StrCat(AxisField(of_responses), " is ", given, ", but must be ",
                             dataset.facts.has_features_last ? "" : "0 for channels, or ", "-1 for the last axis"));
  }
  if (dims.size() == 1 || dataset.facts.has_features_last || dataset.dims().has_lengths) return Along::kLastAxis;
  if (field.feature_axis) return field.feature_axis;
  if (of_responses && dims.size() == dataset.dims().samples->size()) return FindAxis(spec, dataset, use, false);
  const bool is_all_indices = std::ssize(field.indices) == CheckedProduct(dims);
  return dims.size() > 2 || is_all_indices ? std::optional(Along::kFirstAxis) : std::nullopt;
}

}  // namespace

compiler::FloatStep Standardization(const ReaderSpec& spec, const Dataset& dataset, const std::vector<int64_t>& indices,
                                    const compiler::DataUse& use, bool of_responses) {
  constexpr int64_t kBatch = 64;
  const std::vector<int64_t>& dims = of_responses ? *dataset.dims().responses : *dataset.dims().samples;
  const std::optional<Along> along = FindAxis(spec, dataset, use, of_responses);
  if (!along) {
    throw Error(spec.At(of_responses ? "standardize_responses" : "standardize_features"),
                absl::StrCat("neither the reader nor the model tells whether ", of_responses ? "responses" : "samples",
                             " of dims ", DescribeDims(dims), " are [channels, points] or [steps, features]"))
        .Hint(absl::StrCat("set ", AxisField(of_responses), " to 0 for the first, or to -1 for the second"));
  }
  const bool has_channels = along == Along::kFirstAxis, is_padded = compiler::IsPadded(dataset.dims(), dims);
  const int64_t count = has_channels ? dims.front() : dims.back(), size = CheckedProduct(dims).value();
  const auto feature_of = [&](int64_t entry) { return has_channels ? entry / (size / count) : entry % count; };

  std::vector<double> values(size);
  std::vector<float> length(is_padded ? 1 : 0);
  SampleBuffers buffers = {.lengths = length};
  (of_responses ? buffers.wide_responses : buffers.wide_samples) = values;
  // Welford's algorithm, which stays accurate when the mean is large.
  std::vector<double> seen(count), means(count), squares(count);
  const std::unique_ptr<SampleStream> stream = dataset.Stream(indices, 0, kBatch);
  for (size_t sample = 0; sample < indices.size(); ++sample) {
    stream->Next(buffers, {});
    const int64_t used = is_padded ? compiler::UnpaddedSize(dims, length[0]) : size;
    for (int64_t i = 0; i < used; ++i) {
      if (!std::isfinite(values[i])) continue;
      const int64_t feature = feature_of(i);
      const double change = values[i] - means[feature];
      means[feature] += change / ++seen[feature];
      squares[feature] += change * (values[i] - means[feature]);
    }
  }
  for (const int64_t entry : (of_responses ? use.responses : use.samples).indices)
    means[feature_of(entry)] = squares[feature_of(entry)] = 0;
  for (const int64_t feature : of_responses ? std::vector<int64_t>() : FeaturesWithoutUnit(dataset.facts.columns))
    means[feature] = squares[feature] = 0;

  compiler::FloatStep step = {*along, means};
  for (int64_t i = 0; i < count; ++i) step.factors.push_back(squares[i] > 0 ? 1 / std::sqrt(squares[i] / seen[i]) : 1);
  return step;
}

}  // namespace weft::runtime
