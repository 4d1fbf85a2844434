#include "runtime/formats/column_features.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/listing.h"
#include "base/spelling.h"
#include "base/unicode.h"
#include "weft/error.h"

namespace weft::runtime {
namespace {

using enum TableColumn::Kind;

constexpr double kDay = 86400, kWeek = 7 * kDay, kYear = 365.2425 * kDay;
constexpr std::array kPeriods = {kYear, kWeek, kDay};

bool HasDate(const TableColumn& column) { return column.kind == kDate || column.kind == kDateAndTime; }

// Each gives a sine and a cosine, so that the end of a year lies beside the start of the next.
std::span<const double> PeriodsOf(const TableColumn& column) {
  const std::span all(kPeriods.data(), column.kind == kDateAndTime || column.kind == kTime ? 3 : 2);
  return HasDate(column) ? all : all.last(column.kind == kTime ? 1 : 0);
}

size_t CountBeforeMark(const TableColumn& column) {
  if (column.kind == kCategory) return column.categories.size();
  return (column.kind == kTime ? 0 : 1) + 2 * PeriodsOf(column).size();
}

void WriteCategory(const TableColumn& column, double value, std::span<double> own) {
  if (!(value >= 0) || std::ranges::binary_search(column.unseen_categories, static_cast<int64_t>(value))) return;
  if (column.kind == kIndex) own[0] = value + 1;
  if (column.kind == kCategory) own[static_cast<size_t>(value)] = 1;
}

std::string ListOf(const std::vector<std::string>& categories) {
  constexpr size_t kMostShown = 5;
  return FirstFew(categories, kMostShown);
}

std::string DescribeValues(const TableColumn& column) {
  switch (column.kind) {
    case kNumber:
      return "a number";
    case kBoolean:
      return "1 for true, 0 for false";
    case kCategory:
      return column.categories.empty() ? "nothing: it is empty" : "one-hot for " + ListOf(column.categories);
    case kIndex:
      return absl::StrCat("an index below ", column.categories.size() + 1, ": 0 for none, then ",
                          ListOf(column.categories));
    case kDate:
      return "years since 2000, and the time of the year and the week";
    case kDateAndTime:
      return "years since 2000, and the time of the year, the week and the day";
    case kTime:
      break;
  }
  return "the time of the day";
}

}  // namespace

std::optional<double> ValueOf(const TableColumn& column, std::string_view cell) {
  if (column.HasCategories()) {
    const std::string category = CategoryOf(cell);
    const auto found = std::ranges::lower_bound(column.categories, category);
    if (found != column.categories.end() && *found == category)
      return static_cast<double>(found - column.categories.begin());
    return IsMissing(cell) ? NAN : kUnknownCategory;
  }
  if (IsMissing(cell)) return NAN;
  if (column.kind == kNumber) return ParseCsvNumber(cell);
  if (column.kind == kBoolean) {
    if (const std::optional<bool> word = ParseBoolean(cell)) return *word ? 1 : 0;
    const std::optional<double> value = ParseCsvNumber(cell);
    return value == 0 || value == 1 ? value : std::nullopt;
  }
  const std::optional<Instant> instant = ParseInstant(cell, column.has_day_first);
  return instant && instant->has_date == HasDate(column) ? std::optional(instant->seconds) : std::nullopt;
}

const char* NameOfCells(const TableColumn& column) {
  if (HasDate(column)) return "a date";
  return column.kind == kTime ? "a time of day" : column.kind == kBoolean ? "true or false" : "a number";
}

size_t FeatureCount(const TableColumn& column) { return CountBeforeMark(column) + (column.marks_gaps ? 1 : 0); }

size_t FeatureCount(std::span<const TableColumn> columns) {
  size_t count = 0;
  for (const TableColumn& column : columns) count += FeatureCount(column);
  return count;
}

std::span<double> WriteFeatures(const TableColumn& column, double value, std::span<double> features) {
  const std::span<double> own = features.first(FeatureCount(column));
  const bool is_gap = std::isnan(value);
  std::ranges::fill(own, 0);
  if (column.marks_gaps) own.back() = is_gap && column.has_seen_gaps ? 1 : 0;
  if (column.HasCategories()) {
    WriteCategory(column, value, own);
  } else if (is_gap && column.kind == kNumber && column.has_seen_gaps && !column.marks_gaps) {
    own[0] = value;  // Training kept its gaps, for the model to mask.
  } else if (column.has_seen_values) {
    auto next = own.begin();
    if (column.kind != kTime) *next++ = (is_gap ? column.fill : value) / (HasDate(column) ? kYear : 1);
    for (const double period : is_gap ? std::span<const double>() : PeriodsOf(column)) {
      const double angle = 2 * std::numbers::pi * std::fmod(value, period) / period;
      *next++ = std::sin(angle);
      *next++ = std::cos(angle);
    }
  }
  return features.subspan(own.size());
}

std::vector<double> FeaturesOfRow(std::span<const TableColumn> columns, const std::vector<std::string>& cells) {
  if (columns.empty()) throw Error({}, "the weights were not trained on a table with a header");
  if (cells.size() != columns.size())
    throw Error({}, absl::StrCat("the row has ", Counted(cells.size(), "cell"), ", but the model reads ",
                                 Counted(columns.size(), "column")));
  std::vector<double> features(FeatureCount(columns));
  std::span<double> rest = features;
  for (size_t i = 0; i < cells.size(); ++i) {
    const std::optional<double> value = ValueOf(columns[i], Normalized(cells[i]));
    if (!value)
      throw Error({}, absl::StrCat(Quoted(cells[i]), " in the column ", Quoted(columns[i].name), " is not ",
                                   NameOfCells(columns[i])));
    rest = WriteFeatures(columns[i], *value, rest);
  }
  return features;
}

std::vector<int64_t> FeaturesWithoutUnit(std::span<const TableColumn> columns) {
  std::vector<int64_t> places;
  int64_t place = 0;
  for (const TableColumn& column : columns) {
    for (size_t i = 0; i < FeatureCount(column); ++i, ++place) {
      if (i > 0 || (column.kind != kNumber && !HasDate(column))) places.push_back(place);
    }
  }
  return places;
}

bool ArePlain(std::span<const TableColumn> columns) { return std::ranges::all_of(columns, &TableColumn::IsPlain); }

std::string Describe(const TableColumn& column) {
  std::string text = DescribeValues(column);
  if (!column.marks_gaps) return text;
  if (column.kind == kNumber || column.kind == kBoolean) absl::StrAppend(&text, ", or ", column.fill, " for a gap");
  return text + "; then 1 for a gap";
}

}  // namespace weft::runtime
