#include "runtime/data/transforms.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>

#include <cmath>

#include "base/spelling.h"
#include "proto/names.h"
#include "proto/reflection.h"

namespace weft::runtime {
namespace {

using compiler::FloatStep;
using Along = FloatStep::Along;

FloatStep Scale(const lbann_data::Transform::Scale& params, const proto::SourceMap& sources) {
  if (!std::isfinite(params.scale()))
    throw Error(sources.Of(params, "scale"), absl::StrCat("scale must be finite, but is ", params.scale()));
  return {Along::kAll, {0}, {params.scale()}};
}

FloatStep Normalize(const auto& params, int64_t channels, const proto::SourceMap& sources) {
  const auto parse = [&](const std::string& field, const std::string& list) {
    std::vector<double> numbers;
    for (const std::string& word : proto::SplitList(list)) {
      if (!absl::SimpleAtod(word, &numbers.emplace_back()) || !std::isfinite(numbers.back()))
        throw Error(sources.Of(params, field), absl::StrCat(field, " has ", Quoted(word), ", which is no number"))
            .Hint("separate the numbers with blanks");
    }
    if (std::ssize(numbers) == channels) return numbers;
    throw Error(sources.Of(params, field), absl::StrCat(field, " has ", Counted(numbers.size(), "number"),
                                                        ", but a sample has ", Counted(channels, "channel")));
  };
  FloatStep step = {Along::kFirstAxis, parse("means", params.means()), parse("stddevs", params.stddevs())};
  if (std::ranges::min(step.factors) <= 0) throw Error(sources.Of(params, "stddevs"), "stddevs must be positive");
  for (double& factor : step.factors) factor = 1 / factor;
  return step;
}

}  // namespace

void CheckOrderOfTransforms(const ReaderSpec& spec, bool reader_gives_images) {
  const std::string layouts = "to_rgb, to_lbann_layout or normalize_to_lbann_layout";
  bool has_images = reader_gives_images;
  for (const lbann_data::Transform& transform : spec.params.transforms()) {
    const proto::Field* type = proto::ChosenField(transform);
    if (type == nullptr) throw Error(spec.sources.Of(transform), "the transform has no type");
    const std::string name(type->name());
    const bool takes_floats = transform.has_scale() || transform.has_normalize() || transform.has_sample_normalize();
    const SourcePosition at = spec.sources.Of(transform, name);
    if (takes_floats && has_images)
      throw Error(at, "the transform " + name + " works on floats, but gets an image").Hint("put it after " + layouts);
    if (!takes_floats && !has_images) {
      throw Error(at, "the transform " + name + " works on images, but gets floats")
          .Hint(reader_gives_images ? "put it before " + layouts : "only the imagenet and cifar10 readers give images");
    }
    if (transform.has_to_rgb() || transform.has_to_lbann_layout() || transform.has_normalize_to_lbann_layout())
      has_images = false;
  }
  if (has_images) throw spec.Needs("one of the transforms " + layouts);
}

std::vector<FloatStep> ReadFloatTransforms(const ReaderSpec& spec, const DataDims& dims) {
  const int64_t channels = dims.samples->size() == 1 ? 1 : dims.samples->front();
  std::vector<FloatStep> steps;
  for (const lbann_data::Transform& transform : spec.params.transforms()) {
    if (transform.has_scale()) steps.push_back(Scale(transform.scale(), spec.sources));
    if (transform.has_sample_normalize()) steps.push_back({Along::kOwnStatistics});
    if (transform.has_normalize()) steps.push_back(Normalize(transform.normalize(), channels, spec.sources));
    if (transform.has_normalize_to_lbann_layout())
      steps.push_back(Normalize(transform.normalize_to_lbann_layout(), channels, spec.sources));
  }
  for (FloatStep& step : steps) {
    if (step.means.size() == 1) step.along = Along::kAll;
  }
  return steps;
}

}  // namespace weft::runtime
