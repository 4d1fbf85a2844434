#include "runtime/formats/preprocessing_json.h"

#include <nlohmann/json.hpp>

#include "base/dims.h"
#include "runtime/formats/column_features.h"
#include "weft/error.h"

namespace weft::runtime {
namespace {

using compiler::FloatStep;
using nlohmann::json;

// Only preprocessing with columns that are not plain needs the second.
constexpr int kFirstVersion = 1, kVersionWithColumns = 2;
constexpr std::array<std::string_view, 7> kKindNames = {"number", "boolean",       "category", "index",
                                                        "date",   "date_and_time", "time"};
constexpr std::array<std::string_view, 4> kAlongNames = {"all", "first_axis", "last_axis", "own_statistics"};
constexpr std::array kSlicePointFields = {std::pair{"sample_slice_points", &DataDims::sample_slice_points},
                                          std::pair{"response_slice_points", &DataDims::response_slice_points}};

Error DamagedPreprocessing() { return Error({}, "the preprocessing that is stored with the weights is damaged"); }

json StepToJson(const FloatStep& step) {
  return {{"along", kAlongNames[static_cast<int>(step.along)]}, {"means", step.means}, {"factors", step.factors}};
}

FloatStep ParseStep(const json& stored, const std::optional<std::vector<int64_t>>& dims) {
  using enum FloatStep::Along;
  const auto* along = std::ranges::find(kAlongNames, stored.at("along").get<std::string>());
  if (along == kAlongNames.end() || !dims) throw DamagedPreprocessing();
  FloatStep step = {static_cast<FloatStep::Along>(along - kAlongNames.begin()), stored.at("means"),
                    stored.at("factors")};
  const std::array<int64_t, 4> counts = {1, dims->front(), dims->back(), 0};
  if (std::ssize(step.means) != counts[static_cast<int>(step.along)] || step.factors.size() != step.means.size())
    throw DamagedPreprocessing();
  return step;
}

json ColumnToJson(const TableColumn& column) {
  return {{"name", column.name},
          {"kind", kKindNames.at(static_cast<size_t>(column.kind))},
          {"categories", column.categories},
          {"has_day_first", column.has_day_first},
          {"marks_gaps", column.marks_gaps},
          {"fill", column.fill},
          {"unseen_categories", column.unseen_categories},
          {"has_seen_gaps", column.has_seen_gaps},
          {"has_seen_values", column.has_seen_values}};
}

TableColumn ParseColumn(const json& stored) {
  const auto* kind = std::ranges::find(kKindNames, stored.at("kind").get<std::string>());
  if (kind == kKindNames.end()) throw DamagedPreprocessing();
  TableColumn column = {.name = stored.at("name"),
                        .kind = static_cast<TableColumn::Kind>(kind - kKindNames.begin()),
                        .categories = stored.at("categories"),
                        .has_day_first = stored.at("has_day_first"),
                        .marks_gaps = stored.at("marks_gaps"),
                        .fill = stored.at("fill"),
                        .unseen_categories = stored.at("unseen_categories"),
                        .has_seen_gaps = stored.at("has_seen_gaps"),
                        .has_seen_values = stored.at("has_seen_values")};
  if (!std::ranges::is_sorted(column.categories) || !std::ranges::is_sorted(column.unseen_categories))
    throw DamagedPreprocessing();
  return column;
}

}  // namespace

std::string ToJson(const compiler::Preprocessing& preprocessing) {
  json stored = {{"version", ArePlain(preprocessing.columns) ? kFirstVersion : kVersionWithColumns},
                 {"has_lengths", preprocessing.dims.has_lengths},
                 {"sample_steps", json::array()},
                 {"feature_names", preprocessing.features},
                 {"class_names", preprocessing.classes},
                 {"response_names", preprocessing.responses}};
  for (const auto& [name, field] : kDataFields) {
    if (preprocessing.dims.*field) stored[name] = *(preprocessing.dims.*field);
  }
  for (const auto& [name, field] : kSlicePointFields) {
    if (!(preprocessing.dims.*field).empty()) stored[name] = preprocessing.dims.*field;
  }
  for (const FloatStep& step : preprocessing.of_samples) stored["sample_steps"].push_back(StepToJson(step));
  if (preprocessing.of_features) stored["feature_step"] = StepToJson(*preprocessing.of_features);
  if (preprocessing.of_responses) stored["response_step"] = StepToJson(*preprocessing.of_responses);
  if (preprocessing.dims.labels_are_factors) stored["labels_are_factors"] = true;
  if (!preprocessing.image_layout.empty()) stored["image_layout"] = preprocessing.image_layout;
  for (const TableColumn& column : preprocessing.columns) stored["columns"].push_back(ColumnToJson(column));
  return stored.dump(-1, ' ', false, json::error_handler_t::replace);
}

std::optional<compiler::Preprocessing> ParsePreprocessing(const std::string& text) try {
  if (text.empty()) return std::nullopt;
  const json stored = json::parse(text);
  if (stored.at("version").get<int64_t>() > kVersionWithColumns)
    throw Error({}, "the preprocessing that is stored with the weights comes from a later release")
        .Hint("use a newer weft");
  compiler::Preprocessing preprocessing = {.dims = {.has_lengths = stored.at("has_lengths"),
                                                    .labels_are_factors = stored.value("labels_are_factors", false)},
                                           .features = stored.at("feature_names"),
                                           .classes = stored.at("class_names"),
                                           .responses = stored.at("response_names"),
                                           .image_layout = stored.value("image_layout", "")};
  for (const auto& [name, field] : kDataFields) {
    if (!stored.contains(name)) continue;
    const auto& dims = (preprocessing.dims.*field).emplace(stored.at(name).get<std::vector<int64_t>>());
    if (!ArePossibleDims(dims)) throw DamagedPreprocessing();
  }
  for (const auto& [name, field] : kSlicePointFields)
    preprocessing.dims.*field = stored.value(name, std::vector<int64_t>());
  if (!preprocessing.dims.samples) throw DamagedPreprocessing();
  for (const json& step : stored.at("sample_steps"))
    preprocessing.of_samples.push_back(ParseStep(step, preprocessing.dims.samples));
  if (stored.contains("feature_step"))
    preprocessing.of_features = ParseStep(stored.at("feature_step"), preprocessing.dims.samples);
  if (stored.contains("response_step"))
    preprocessing.of_responses = ParseStep(stored.at("response_step"), preprocessing.dims.responses);
  for (const json& column : stored.value("columns", json::array()))
    preprocessing.columns.push_back(ParseColumn(column));
  if (!preprocessing.columns.empty() &&
      std::cmp_not_equal(FeatureCount(preprocessing.columns), preprocessing.dims.samples->back()))
    throw DamagedPreprocessing();
  return preprocessing;
} catch (const json::exception&) {
  throw DamagedPreprocessing();
}

}  // namespace weft::runtime
