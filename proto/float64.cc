#include "proto/float64.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "proto/document.h"

namespace weft::proto {
namespace {

// True of 0.1, which was rounded when it was read, but not of 0.5.
bool IsRoundedDecimal(float value) {
  if (!std::isfinite(value) || value == std::trunc(value)) return false;
  std::array<char, 32> text{};
  double written = 0;
  std::from_chars(text.begin(), std::to_chars(text.begin(), text.end(), value).ptr, written);
  return written != value;
}

}  // namespace

bool IsFloat64(const Document& document) {
  const lbann_data::Model& model = document.root.model();
  if (model.datatype() == lbann_data::DOUBLE) return true;
  if (model.datatype() == lbann_data::DEFAULT_DATATYPE || model.datatype() == lbann_data::FLOAT) return false;
  throw Error(document.sources.Of(model, "datatype"), "the datatype of a whole model must be FLOAT or DOUBLE")
      .Hint(model.datatype() == lbann_data::FP16 ? "for mixed precision, set amp { enabled: true }" : "");
}

void CheckFloat64(const Document& document, Precision precision) {
  if (!IsFloat64(document)) return;
  const lbann_data::Model& model = document.root.model();
  const auto conflict = [&](const std::string& other) {
    return Error(document.sources.Of(model, "datatype"), "the model is float64, so it cannot also " + other);
  };
  if (model.amp().enabled()) throw conflict("have amp").Note(document.sources.Of(model, "amp"), "amp is enabled here");
  const auto refuse_half = [&](const auto& part) {
    if (part.datatype() == lbann_data::FP16)
      throw conflict("have parts in FP16").Note(document.sources.Of(part, "datatype"), "this is one");
  };
  std::ranges::for_each(model.layer(), refuse_half);
  std::ranges::for_each(model.weights(), refuse_half);
  if (precision != Precision::kFp32) throw conflict(precision == Precision::kBf16 ? "run in bf16" : "run in tf32");
}

std::vector<std::string> WarningsOfRoundedFields(const Document& document) {
  std::vector<std::string> warnings;
  if (!IsFloat64(document)) return warnings;
  const auto warn = [&](const Message& message, const char* field, const char* hint) {
    warnings.push_back(absl::StrCat(document.sources.Of(message, field).ToString(),
                                    ": warning: the model is float64, but ", field,
                                    " keeps only the digits of a float32\n  hint: ", hint));
  };
  for (const lbann_data::Weights& weights : document.root.model().weights()) {
    const auto& listed = weights.initializer().value_initializer();
    if (!std::ranges::any_of(listed.values(), IsRoundedDecimal)) continue;
    warn(listed, "values", "write values_d, here and for other weights");
    break;
  }
  for (const lbann_data::Reader& reader : document.root.data_reader().reader()) {
    constexpr const char* kNormalize = "the transform normalize keeps all digits";
    if (IsRoundedDecimal(reader.scaling_factor_int16())) warn(reader, "scaling_factor_int16", kNormalize);
    for (const lbann_data::Transform& transform : reader.transforms()) {
      if (IsRoundedDecimal(transform.scale().scale())) warn(transform.scale(), "scale", kNormalize);
    }
  }
  return warnings;
}

}  // namespace weft::proto
