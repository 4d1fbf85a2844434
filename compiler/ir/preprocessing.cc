#include "compiler/ir/preprocessing.h"

#include <absl/strings/str_cat.h>

#include <cmath>

#include "compiler/ir/type.h"

namespace weft::compiler {
namespace {

double Float32Error(const FloatStep& step) {
  double largest = 0;
  for (size_t i = 0; i < step.means.size(); ++i) largest = std::max(largest, std::abs(step.means[i] * step.factors[i]));
  return largest * 0x1p-24;
}

bool Fits(const FloatStep& step, const std::vector<int64_t>& dims, const std::vector<int64_t>& trained) {
  if (step.along == FloatStep::Along::kFirstAxis) return dims.size() == trained.size() && dims[0] == trained[0];
  return step.along != FloatStep::Along::kLastAxis || (dims.size() == trained.size() && dims.back() == trained.back());
}

}  // namespace

double Preprocessing::Float32ErrorOfSamples() const {
  double largest = of_features ? Float32Error(*of_features) : 0;
  for (const FloatStep& step : of_samples) largest = std::max(largest, Float32Error(step));
  return largest;
}

double Preprocessing::Float32ErrorOfResponses() const { return of_responses ? Float32Error(*of_responses) : 0; }

void Preprocessing::CheckImageLayout(const Preprocessing& of_reader, const SourcePosition& position) const {
  if (image_layout.empty() || of_reader.image_layout.empty() || image_layout == of_reader.image_layout) return;
  throw Error(position, "the reader gives its images as " + of_reader.image_layout + ", but the model is trained on " +
                            image_layout)
      .Hint("to_rgb gives RGB, and to_lbann_layout a transposed image");
}

void Preprocessing::CheckFits(const DataDims& data, const SourcePosition& position) const {
  const auto check = [&](const FloatStep& step, const char* field, const auto& found, const auto& trained) {
    if (!found || Fits(step, *found, *trained)) return;
    throw Error(
        position,
        absl::StrCat("the input has ", field, " of dims ", ir::ToString(ir::Dims(found->begin(), found->end())),
                     ", but the weights were trained on ", ir::ToString(ir::Dims(trained->begin(), trained->end()))))
        .Note({}, absl::StrCat("they bring a mean and a deviation for each of the ", step.means.size(),
                               " entries along the ", step.along == FloatStep::Along::kFirstAxis ? "first" : "last",
                               " axis"))
        .Hint("for other data, leave out the weights of the layer that meets it");
  };
  for (const FloatStep& step : of_samples) check(step, "samples", data.samples, dims.samples);
  if (of_features) check(*of_features, "samples", data.samples, dims.samples);
  if (of_responses) check(*of_responses, "responses", data.responses, dims.responses);
}

}  // namespace weft::compiler
