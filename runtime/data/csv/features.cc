#include "runtime/data/csv/features.h"

#include <absl/strings/str_cat.h>

#include <cmath>

#include "base/spelling.h"
#include "runtime/data/csv/survey.h"
#include "runtime/data/text_lines.h"

namespace weft::runtime {

using Kind = TableColumn::Kind;

TableFeatures::TableFeatures(const ReaderSpec& spec, const CsvTable& table, std::vector<size_t> places)
    : places_(std::move(places)),
      keeps_non_finite_(spec.params.keep_non_finite()),
      count_(places_.size()),
      unknown_(places_.size()) {
  const compiler::Preprocessing* first = spec.context.first;
  are_given_ = first != nullptr && first->dims.samples;
  const bool is_whole_reader = spec.params.name() == "csv" && !spec.context.is_merged;
  if (!is_whole_reader || (are_given_ ? first->columns.size() != places_.size() : table.names().empty())) return;
  columns_ = are_given_ ? first->columns : SurveyColumns(spec, table, places_);
  count_ = FeatureCount(columns_);
}

double TableFeatures::ValueIn(CsvTable& table, size_t index) {
  const size_t place = places_[index];
  const std::string_view cell = table.Cell(place);
  if (columns_.empty()) return table.Number(place);
  const TableColumn& column = columns_[index];
  if (column.kind == Kind::kNumber) return IsMissing(cell) ? NAN : table.Number(place);
  const std::optional<double> value = ValueOf(column, cell);
  const auto subject = [&] { return absl::StrCat(Excerpt(cell), " in ", table.Place(place)); };
  if (!value) throw table.Fault(absl::StrCat("has ", subject(), ", which is not ", NameOfCells(column)));
  if (column.HasCategories() && value == kUnknownCategory && unknown_[index].count++ == 0)
    unknown_[index].first = subject();
  return *value;
}

void TableFeatures::AddRow(CsvTable& table) {
  for (size_t i = 0; i < places_.size(); ++i) values_.push_back(ValueIn(table, i));
}

void TableFeatures::Finish(const ReaderSpec& spec, const CsvTable& table) const {
  if (row_count() == 0) throw table.Fault("has no rows below its header");
  if (count_ == 0) throw table.Fault("has only empty cells in the columns of its features");
  for (const auto& [count, first] : unknown_) {
    if (count == 0) continue;
    const std::string cells = count == 1 ? "it counts" : absl::StrCat("it and ", count - 1, " more such cells count");
    spec.Warn(spec.At("data_filename"),
              table.Fault(absl::StrCat("has ", first, ", which training has not seen; ", cells, " as no category"))
                  .message());
  }
}

void TableFeatures::FitTo(const std::vector<int64_t>& training_rows) {
  for (size_t i = 0; !are_given_ && i < columns_.size(); ++i) {
    std::vector<double> values;
    values.reserve(training_rows.size());
    for (const int64_t row : training_rows) values.push_back(values_[row * places_.size() + i]);
    FitColumn(std::move(values), columns_[i]);
  }
}

std::span<double> TableFeatures::Write(int64_t row, std::span<double> into) const {
  for (size_t i = 0; i < places_.size(); ++i) {
    const double value = values_[row * places_.size() + i];
    const bool is_as_it_is = columns_.empty() || (columns_[i].kind == Kind::kNumber && !columns_[i].marks_gaps &&
                                                  (keeps_non_finite_ || (columns_[i].IsPlain() && !std::isnan(value))));
    if (is_as_it_is) into[0] = value;
    into = is_as_it_is ? into.subspan(1) : WriteFeatures(columns_[i], value, into);
  }
  return into;
}

}  // namespace weft::runtime
