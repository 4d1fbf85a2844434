// Preprocessing on the host. `compiler/model/inference` writes the same steps as IR.

#include <algorithm>
#include <cmath>

#include "compiler/ir/preprocessing.h"

namespace weft::compiler {
namespace {

// Computes in `Exact`.
template <class Exact, class Number>
void ApplyStep(const FloatStep& step, std::span<Number> values) {
  const auto shift = [](std::span<Number> run, double mean, double factor) {
    const auto centre = static_cast<Exact>(mean), scale = static_cast<Exact>(factor);
    for (Number& value : run) value = static_cast<Number>((value - centre) * scale);
  };
  const size_t count = step.means.size();
  if (values.empty()) return;
  if (step.along == FloatStep::Along::kOwnStatistics) {
    const auto size = static_cast<double>(values.size());
    // Sums the differences from the first value, so that a constant sample's mean is exact.
    double offsets = 0, squares = 0;
    for (const Number value : values) offsets += static_cast<double>(value) - values[0];
    const double mean = values[0] + offsets / size;
    for (const Number value : values) squares += (value - mean) * (value - mean);
    shift(values, mean, 1 / std::sqrt(squares / size + kLeastVariance));
  } else if (step.along == FloatStep::Along::kLastAxis) {
    for (size_t row = 0; row < values.size(); row += count) {
      for (size_t i = 0; i < count; ++i) shift(values.subspan(row + i, 1), step.means[i], step.factors[i]);
    }
  } else {
    for (size_t i = 0, size = values.size() / count; i < count; ++i)
      shift(values.subspan(i * size, size), step.means[i], step.factors[i]);
  }
}

}  // namespace

int64_t UnpaddedSize(const std::vector<int64_t>& dims, float length) {
  return std::clamp<int64_t>(std::llround(length), 0, dims[0]) * dims[1];
}

template <class Number>
void Preprocess(const Preprocessing& steps, std::span<Number> samples, std::span<Number> responses, float length) {
  const auto standardize = [&](const std::optional<FloatStep>& step, std::span<Number> values, const auto& dims) {
    if (!step || values.empty()) return;
    ApplyStep<double>(*step, IsPadded(steps.dims, dims) ? values.first(UnpaddedSize(*dims, length)) : values);
  };
  for (const FloatStep& step : steps.of_samples) ApplyStep<Number>(step, samples);
  standardize(steps.of_features, samples, steps.dims.samples);
  standardize(steps.of_responses, responses, steps.dims.responses);
}

template void Preprocess(const Preprocessing&, std::span<float>, std::span<float>, float);

template void Preprocess(const Preprocessing&, std::span<double>, std::span<double>, float);

}  // namespace weft::compiler
