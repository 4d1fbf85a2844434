#include "runtime/data/csv/table.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>

#include <cmath>
#include <limits>

#include "base/spelling.h"
#include "base/unicode.h"
#include "runtime/data/text_lines.h"
#include "runtime/formats/data_file.h"

namespace weft::runtime {
namespace {

std::shared_ptr<const Bytes> ReadAsText(const ReaderSpec& spec) {
  DataFile file(spec.DataPath(), spec.At("data_filename"));
  std::string text = DecodeText(file.ReadRest());
  if (text.starts_with("PAR1") && text.ends_with("PAR1"))
    throw file.Fault("is Parquet, which weft does not read").Hint("save it as CSV, as pandas does with to_csv");
  if (text.starts_with("PK\3\4") || text.find('\0') != std::string::npos)
    throw file.Fault("is not text").Hint("save a spreadsheet as CSV");
  return HoldBytes(std::move(text), file.Subject(), spec.At("data_filename"));
}

// Parses NaN and infinity as pandas, R and NumPy write them.
std::optional<double> ParseNonFinite(std::string_view cell) {
  if (IsMissing(cell)) return NAN;
  const std::string word = absl::AsciiStrToLower(std::string(cell));
  return word == "inf" ? std::optional(HUGE_VAL) : word == "-inf" ? std::optional(-HUGE_VAL) : std::nullopt;
}

// Whether `mark` could be a thousands separator, as in 1,234.
bool MayGroupThousands(std::string_view number, char mark) {
  number.remove_prefix(number.find_first_not_of("+-"));
  const size_t before = number.find(mark);
  return before >= 1 && before <= 3 && number[0] != '0' && number.size() == before + 4 &&
         std::ranges::all_of(number.substr(before + 1), absl::ascii_isdigit);
}

}  // namespace

CsvTable::CsvTable(const ReaderSpec& spec) : spec_(spec), file_(ReadAsText(spec)) {
  std::string_view text = file_->Held().value();
  spec.RefuseNegative("skip_rows", spec.params.skip_rows());
  int64_t first_row = 1;
  for (; first_row <= spec.params.skip_rows() && !text.empty(); ++first_row) text = AfterLine(text);

  std::string separator = spec.params.separator().substr(0, 1);
  if (text.starts_with("sep=") && text.size() > 4) {  // Excel's separator line, which is not a row.
    separator = text.substr(4, 1);
    text = AfterLine(text);
  }
  separator_ = separator.empty() ? GuessSeparator(text, *file_) : separator[0];
  rows_.emplace(text, separator_, *file_, first_row);
  width_ = FindUsualWidth(*rows_).cells;
  written_width_ = FindUsualWidth(*rows_, /*counts_empty_ends=*/true).cells;
  if (width_ == 0) throw Fault("has no rows");
  // A table of points has only numbers, so a row without any can only be its header.
  const auto is_number = [](std::string_view cell) { return ParseCsvNumber(cell).has_value(); };
  CsvRows first = *rows_;
  const bool names_coordinates =
      spec.params.has_points() && first.Next() && std::ranges::none_of(first.cells(), is_number);
  if (spec.params.has_header() || spec.params.has_columns() || names_coordinates) FindHeader();
  start_ = rows_;
}

// The header is the first row as wide as the table with no empty cell, except perhaps in the first column.
void CsvTable::FindHeader() {
  constexpr int kMostTitleRows = 20;
  const auto is_header = [&](const std::vector<std::string_view>& cells) {
    return cells.size() >= width_ && std::count(cells.begin() + 1, cells.end(), "") == 0;
  };
  int titles = 0;
  // Skip title rows. A title may be as wide as the table, so look for the row that names a wanted column.
  for (CsvRows ahead = *rows_; titles < kMostTitleRows && ahead.Next(); ++titles) {
    if (!is_header(ahead.cells()) || !NamesWantedColumn(ahead.cells())) continue;
    for (; titles > 0; --titles) rows_->Next();
    break;
  }
  titles = 0;
  while (rows_->Next() && !is_header(rows_->cells()) && titles < kMostTitleRows) ++titles;
  const std::vector<std::string_view>& cells = rows_->cells();
  const auto numbers =
      std::ranges::count_if(cells, [](std::string_view cell) { return ParseCsvNumber(cell).has_value(); });
  if (!is_header(cells) || (titles > 0 && numbers > 0)) {
    throw Fault(absl::StrCat("has no header that names all its ", Counted(width_, "column")))
        .Hint(separator_ == ','
                  ? "if its commas are decimal commas, set separator: \";\"; skip_rows passes over a title"
                  : "skip_rows passes over a title");
  }
  if (numbers == std::ssize(cells)) {
    spec_.context.notices.push_back(
        absl::StrCat(spec_.At("has_header").ToString(),
                     ": warning: ", Fault("has only numbers in its header, which is no sample").message()));
  }
  for (const std::string_view cell : cells) names_.emplace_back(cell);
  width_ = names_.size();
  written_width_ = std::max(written_width_, rows_->written_width());
}

bool CsvTable::NamesWantedColumn(const std::vector<std::string_view>& cells) const {
  const lbann_data::CsvColumns& columns = spec_.params.columns();
  const compiler::Preprocessing* first = spec_.context.first;
  return std::ranges::any_of(cells, [&](std::string_view cell) {
    const auto is_in = [&](const auto& names) { return std::ranges::count(names, cell) > 0; };
    return !cell.empty() && (cell == columns.label() || cell == columns.series() || is_in(columns.responses()) ||
                             is_in(columns.features()) || (first != nullptr && is_in(first->features)));
  });
}

bool CsvTable::NextRow() {
  if (!rows_->Next()) return false;
  ++rows_read_;
  // Also count trailing empty cells: an unquoted separator may have shifted an empty last cell past the table.
  const size_t cells = rows_->cells().size();
  if (cells < width_ || (cells == width_ && rows_->written_width() <= written_width_)) return true;
  throw Fault(absl::StrCat("has ", cells > width_ ? cells : rows_->written_width(), " cells in row ", rows_->number(),
                           ", but ", Counted(width_, "column")))
      .Hint(absl::StrCat("a cell that holds ", Excerpt({&separator_, 1}), " needs quotes around it"));
}

std::string CsvTable::Place(size_t column) const {
  return absl::StrCat("row ", rows_->number(), ", column ", column + 1,
                      names_.empty() ? "" : " (" + Excerpt(names_[column]) + ")");
}

std::string_view CsvTable::Text(size_t column) const {
  if (!Cell(column).empty()) return Cell(column);
  throw Fault("has an empty cell in " + Place(column));
}

double CsvTable::Number(size_t column) {
  if (spec_.params.keep_non_finite()) {
    if (const auto kept = ParseNonFinite(Cell(column))) return *kept;
  }
  const std::string_view cell = Text(column);
  const std::optional<double> number = ParseCsvNumber(cell);
  if (!number) {
    std::string hint = names_.empty() ? ""
                                      : "if that column is no feature, name it in columns { label, series or ignored "
                                        "}; if it holds classes, in { categorical }";
    if (names_.empty() && rows_read_ == 1) hint = "if that row is a header, or a title above one, set has_header";
    if (separator_ == ',' && cell.find_first_of(";\t") != std::string_view::npos)
      hint = "the file seems to have another separator";
    throw Fault(absl::StrCat("has ", Excerpt(cell), " in ", Place(column), ", which is not a number")).Hint(hint);
  }
  if (!spec_.context.is_float64 && std::abs(*number) > std::numeric_limits<float>::max())
    throw Fault(absl::StrCat("has ", Excerpt(cell), " in ", Place(column), ", which is too large for float32"));
  if (const size_t mark = cell.find_first_of(".,"); mark != std::string_view::npos) NoteMark(cell[mark], cell, column);
  if (!spec_.context.wants_doubles && *number == std::floor(*number) && static_cast<float>(*number) != *number &&
      std::ranges::all_of(cell, absl::ascii_isdigit) && !std::exchange(has_rounded_, true)) {
    spec_.context.notices.push_back(absl::StrCat(
        spec_.At("data_filename").ToString(), ": warning: ",
        Fault(absl::StrCat("has ", Excerpt(cell), " in ", Place(column), ", which float32 rounds")).message(),
        "\n  hint: standardize it, which centres it first"));
  }
  return *number;
}

void CsvTable::NoteMark(char mark, std::string_view number, size_t column) {
  MarkUse& use = mark == '.' ? points_ : commas_;
  if (use.first.empty()) use.first = Excerpt(number) + " in " + Place(column);
  use.is_certain = use.is_certain || !MayGroupThousands(number, mark);
}

void CsvTable::CheckDecimalMarks() const {
  const std::string& stated = spec_.params.columns().decimal_mark();
  if (!stated.empty() && stated != "." && stated != ",")
    throw Error(spec_.sources.Of(spec_.params.columns(), "decimal_mark"), R"(decimal_mark must be "." or ",")");
  const std::string no_grouping = "save the numbers without separators of thousands";
  if (const MarkUse& other = stated == "." ? commas_ : points_; !stated.empty() && !other.first.empty())
    throw Fault(absl::StrCat("has ", other.first, ", but its decimal_mark is ", Quoted(stated))).Hint(no_grouping);
  if (!points_.first.empty() && !commas_.first.empty())
    throw Fault(absl::StrCat("has two decimal marks: ", points_.first, ", and ", commas_.first)).Hint(no_grouping);
  // Where semicolons separate the cells, a point may separate thousands.
  const MarkUse& doubtful = commas_.first.empty() && separator_ == ';' ? points_ : commas_;
  if (!stated.empty() || doubtful.first.empty() || doubtful.is_certain) return;
  throw Fault(
      absl::StrCat("has ", doubtful.first, ", and no number that tells whether this is a fraction or thousands"))
      .Hint("set columns { decimal_mark }, or " + no_grouping);
}

}  // namespace weft::runtime
