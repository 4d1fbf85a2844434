#include "runtime/data/csv/survey.h"

#include <absl/container/flat_hash_set.h>
#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "base/spelling.h"
#include "base/unicode.h"
#include "runtime/data/text_lines.h"

namespace weft::runtime {
namespace {

using Kind = TableColumn::Kind;

constexpr const char* kOtherUses =
    "list a column of classes in columns { categorical } or { indexed }, and one that is no feature in { ignored }";

// Such as $1,200.50, 12 % or inf. A column of these is no set of classes.
bool ResemblesNumber(std::string_view cell) {
  const std::string bare = absl::StrReplaceAll(std::string(cell), {{"$", ""},
                                                                   {"€", ""},
                                                                   {"£", ""},
                                                                   {"¥", ""},
                                                                   {"%", ""},
                                                                   {" ", ""},
                                                                   {"\u00a0", ""},
                                                                   {"'", ""},
                                                                   {".", ""},
                                                                   {",", ""},
                                                                   {"\u2212", ""}});
  return ParseCsvNumber(bare) || bare.starts_with("0x") || absl::EndsWithIgnoreCase(bare, "-inf") ||
         absl::EqualsIgnoreCase(bare, "inf");
}

// What follows the number that the cell starts with; empty if there is none.
std::string UnitOf(const std::string& cell) {
  const size_t end = cell.find_first_not_of("+-0123456789., ");
  return end != std::string::npos && end > 0 ? cell.substr(end) : "";
}

// The cells of a column that fail some test.
struct Exceptions {
  int64_t count = 0;
  std::string first;  // With its place.

  void Note(bool is_one, const CsvTable& table, size_t place) {
    if (is_one && count++ == 0) first = absl::StrCat(Excerpt(table.Cell(place)), " in ", table.Place(place));
  }
};

class ColumnSurvey {
 public:
  ColumnSurvey(const ReaderSpec& spec, const CsvTable& table, size_t place)
      : spec_(spec), table_(table), place_(place), column_{.name = table.names()[place]} {
    const lbann_data::CsvColumns& settings = spec.params.columns();
    if (std::ranges::count(settings.categorical(), column_.name) > 0) column_.kind = Kind::kCategory;
    if (std::ranges::count(settings.indexed(), column_.name) > 0) column_.kind = Kind::kIndex;
    is_declared_ = column_.HasCategories();
  }

  // "Na", "None" and "-" can be real categories.
  bool IsGap(std::string_view cell) const { return is_declared_ ? cell.empty() : IsMissing(cell); }

  void Classify() {
    const std::string_view cell = table_.Cell(place_);
    if (IsGap(cell)) return void(++gaps_);
    ++values_;
    if (is_declared_) return;
    if (ParseCsvNumber(cell)) return void(++numbers_);
    const std::optional<Instant> by_month = ParseInstant(cell, /*has_day_first=*/false);
    const bool has_order = cell.find('/') != std::string_view::npos;
    const std::optional<Instant> by_day = has_order ? ParseInstant(cell, /*has_day_first=*/true) : by_month;
    const std::optional<Instant> instant = by_month ? by_month : by_day;
    words_.Note(true, table_, place_);
    booleans_ += ParseBoolean(cell) ? 1 : 0;
    near_numbers_.Note(!instant && ResemblesNumber(cell), table_, place_);
    if (!instant) return;
    (instant->has_date ? dates_ : times_) += 1;
    has_clock_ = has_clock_ || instant->has_time;
    only_by_day_.Note(!by_month, table_, place_);
    only_by_month_.Note(!by_day, table_, place_);
    either_way_.Note(by_month && by_day && by_month->seconds != by_day->seconds, table_, place_);
  }

  // What most cells are decides. Reading the rows then finds the others.
  void Decide() {
    const auto are_most = [&](int64_t count) { return count > 0 && 2 * count >= values_; };
    if (is_declared_) return;
    if (are_most(numbers_ + near_numbers_.count) || (values_ == 0 && spec_.params.keep_non_finite())) {
      column_.kind = Kind::kNumber;
    } else if (booleans_ > 0 && booleans_ + numbers_ == values_) {
      column_.kind = Kind::kBoolean;
    } else if (are_most(dates_)) {
      column_.kind = has_clock_ ? Kind::kDateAndTime : Kind::kDate;
      column_.has_day_first = HasDayFirst();
    } else {
      column_.kind = are_most(times_) ? Kind::kTime : Kind::kCategory;
    }
  }

  bool HasCategories() const { return column_.HasCategories(); }

  void CollectCategory() {
    const std::string_view cell = table_.Cell(place_);
    const bool is_new = !IsGap(cell) && spellings_.insert(std::string(cell)).second;
    if (is_new) categories_.insert(CategoryOf(cell));
    closing_total_ = {};
    closing_total_.Note(is_new && NamesTotal(cell), table_, place_);
  }

  TableColumn Finish() && {
    if (!is_declared_ && HasCategories()) RefuseTotal(), RefuseUnits(), CheckCategoriesRepeat(), WarnOfLookAlikes();
    const bool has_own_mark =
        column_.kind == Kind::kIndex || (column_.kind == Kind::kNumber && spec_.params.keep_non_finite());
    column_.marks_gaps = gaps_ > 0 && values_ > 0 && !has_own_mark;
    column_.categories.assign(categories_.begin(), categories_.end());
    return std::move(column_);
  }

 private:
  bool HasDayFirst() const {
    if (spec_.params.columns().has_day_first()) return spec_.params.columns().day_first();
    if (only_by_day_.count > 0 && only_by_month_.count > 0)
      throw table_.Fault(absl::StrCat("has dates in two orders: ", only_by_day_.first, ", and ", only_by_month_.first));
    if (either_way_.count == 0 || only_by_day_.count + only_by_month_.count > 0) return only_by_day_.count > 0;
    throw table_.Fault(absl::StrCat("has ", either_way_.first, ", and no date that tells whether the day comes first"))
        .Hint("set columns { day_first } to true or false");
  }

  void RefuseTotal() const {
    if (closing_total_.count == 0) return;
    throw table_.Fault(absl::StrCat("ends with ", closing_total_.first, ", which looks like a row of sums"))
        .Hint("delete that row; if it is a sample, list its column in columns { categorical }");
  }

  // A few, such as "36 months" and "60 months", do make classes.
  void RefuseUnits() const {
    constexpr size_t kFewClasses = 12;
    if (categories_.size() <= kFewClasses) return;
    const std::string unit = UnitOf(*categories_.begin());
    if (unit.empty() ||
        !std::ranges::all_of(categories_, [&](const std::string& each) { return UnitOf(each) == unit; }))
      return;
    throw table_.Fault(absl::StrCat("has numbers with a unit, such as ", words_.first))
        .Hint("move the unit to the header");
  }

  void CheckCategoriesRepeat() const {
    constexpr int64_t kMostOneHot = 1000, kFewRows = 50;
    const int64_t count = std::ssize(categories_);
    const std::string subject = "the column " + Quoted(column_.name);
    if (count == values_ && (count > 1 || (count == 1 && gaps_ == 0)))
      throw table_.Fault(absl::StrCat("has another text in each row of ", subject, ", such as ", words_.first))
          .Hint(kOtherUses);
    if (count > kMostOneHot || (values_ >= kFewRows && 2 * count > values_)) {
      throw table_
          .Fault(absl::StrCat("has ", count, " different texts in the ", values_, " rows of ", subject,
                              ", which is too many to learn from"))
          .Hint(kOtherUses);
    }
  }

  // They may be typing errors, or else codes such as Aa and aa.
  void WarnOfLookAlikes() const {
    std::map<std::string, std::string> by_look;
    for (const std::string& category : categories_) {
      const auto [other, is_new] =
          by_look.try_emplace(Folded(category.substr(0, category.find_last_not_of('.') + 1)), category);
      if (is_new) continue;
      return spec_.Warn(
          spec_.At("data_filename"),
          table_
              .Fault(absl::StrCat("has both ", Quoted(other->second), " and ", Quoted(category), " in the column ",
                                  Quoted(column_.name), ", which count as two categories"))
              .message());
    }
  }

  const ReaderSpec& spec_;
  const CsvTable& table_;
  size_t place_;
  TableColumn column_;
  bool is_declared_ = false, has_clock_ = false;
  int64_t gaps_ = 0, values_ = 0, numbers_ = 0, booleans_ = 0, dates_ = 0, times_ = 0;
  Exceptions words_, near_numbers_, only_by_day_, only_by_month_, either_way_, closing_total_;
  absl::flat_hash_set<std::string> spellings_;
  std::set<std::string> categories_;
};

void CheckDeclarations(const ReaderSpec& spec, const CsvTable& table, const std::vector<size_t>& places) {
  const lbann_data::CsvColumns& settings = spec.params.columns();
  std::vector<std::string> features;
  features.reserve(places.size());
  for (const size_t place : places) features.push_back(table.names()[place]);
  for (const auto& [field, names] :
       {std::pair("categorical", &settings.categorical()), {"indexed", &settings.indexed()}}) {
    for (const std::string& name : *names) {
      const SourcePosition position = spec.sources.Of(settings, field);
      if (std::ranges::count(features, name) == 0)
        throw Error(position, absl::StrCat(field, " names ", Quoted(name), ", which is no feature"))
            .Hint(SuggestName(name, features));
      if (std::ranges::count(settings.categorical(), name) > 0 && std::ranges::count(settings.indexed(), name) > 0)
        throw Error(position, absl::StrCat("the column ", Quoted(name), " is both categorical and indexed"));
    }
  }
}

}  // namespace

std::vector<TableColumn> SurveyColumns(const ReaderSpec& spec, CsvTable table, const std::vector<size_t>& places) {
  CheckDeclarations(spec, table, places);
  std::vector<ColumnSurvey> surveys;
  surveys.reserve(places.size());
  for (const size_t place : places) surveys.emplace_back(spec, table, place);
  while (table.NextRow()) std::ranges::for_each(surveys, &ColumnSurvey::Classify);
  std::ranges::for_each(surveys, &ColumnSurvey::Decide);
  for (table.Rewind(); std::ranges::any_of(surveys, &ColumnSurvey::HasCategories) && table.NextRow();) {
    for (ColumnSurvey& survey : surveys) {
      if (survey.HasCategories()) survey.CollectCategory();
    }
  }
  std::vector<TableColumn> columns;
  columns.reserve(surveys.size());
  for (ColumnSurvey& survey : surveys) columns.push_back(std::move(survey).Finish());
  return columns;
}

void FitColumn(std::vector<double> values, TableColumn& column) {
  column.has_seen_gaps = std::erase_if(values, [](double value) { return !std::isfinite(value); }) > 0;
  column.has_seen_values = !values.empty();
  if (column.HasCategories()) {
    std::vector<bool> is_seen(column.categories.size());
    for (const double value : values) is_seen[static_cast<size_t>(value)] = true;
    column.unseen_categories.clear();
    for (int64_t i = 0; i < std::ssize(is_seen); ++i) {
      if (!is_seen[i]) column.unseen_categories.push_back(i);
    }
  } else if (!values.empty()) {
    const auto upper = values.begin() + std::ssize(values) / 2;
    std::ranges::nth_element(values, upper);
    column.fill = values.size() % 2 == 1 ? *upper : std::midpoint(*std::max_element(values.begin(), upper), *upper);
  }
}

}  // namespace weft::runtime
