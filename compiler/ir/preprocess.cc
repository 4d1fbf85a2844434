// Preprocessing on the host. `compiler/model/inference` writes the same steps as IR.

#include <algorithm>
#include <cmath>

#include "base/dims.h"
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

// False if the step cannot work on the block.
bool Narrow(FloatStep& step, const std::optional<Block>& block) {
  if (!block || step.along == FloatStep::Along::kAll) return true;
  const size_t axis = step.along == FloatStep::Along::kFirstAxis ? 0 : block->whole.size() - 1;
  if (step.along == FloatStep::Along::kOwnStatistics || std::ssize(step.means) != block->whole[axis]) return false;
  for (std::vector<double>* list : {&step.means, &step.factors})
    *list = {list->begin() + block->start[axis], list->begin() + block->start[axis] + block->size[axis]};
  return true;
}

}  // namespace

std::vector<double> Preprocessing::ResponseScales() const {
  std::vector<double> scales(EntryCount(dims.responses), 1);
  if (!of_responses) return scales;
  ApplyStep<double>({of_responses->along, std::vector<double>(of_responses->means.size()), of_responses->factors},
                    std::span(scales));
  for (double& scale : scales) scale = 1 / scale;
  return scales;
}

std::optional<Preprocessing> Preprocessing::ForBlocks(const SampleBlocks& blocks) const {
  Preprocessing own = *this;
  own.dims = blocks.Within(dims);
  const bool fits =
      std::ranges::all_of(own.of_samples, [&](FloatStep& step) { return Narrow(step, blocks.samples); }) &&
      (!own.of_features || Narrow(*own.of_features, blocks.samples)) &&
      (!own.of_responses || Narrow(*own.of_responses, blocks.responses));
  const bool skips_padding = dims.has_lengths && (of_features || of_responses) && !blocks.AreWhole();
  return fits && !skips_padding ? std::optional(std::move(own)) : std::nullopt;
}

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
