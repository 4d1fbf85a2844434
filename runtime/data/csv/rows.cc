#include "runtime/data/csv/rows.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <map>

#include "runtime/data/text_lines.h"

namespace weft::runtime {

bool CsvRows::Next() {
  cells_.clear();
  while (cells_.empty() && !text_.empty()) ReadRow();
  return !cells_.empty();
}

void CsvRows::ReadRow() {
  constexpr size_t kMostColumns = size_t{1} << 22;
  ++next_number_;
  unquoted_.clear();
  for (bool has_more = true; has_more;) {
    if (cells_.size() == kMostColumns)
      throw file_->Fault(absl::StrCat("has more than ", kMostColumns, " cells in row ", number()));
    SkipBlanks();
    if (text_.starts_with('"')) {
      cells_.push_back(ReadQuoted());
    } else {
      std::string_view cell =
          text_.substr(0, std::ranges::find_if(text_, [&](char c) { return EndsCell(c); }) - text_.begin());
      text_.remove_prefix(cell.size());
      while (!cell.empty() && IsBlank(cell.back())) cell.remove_suffix(1);
      cells_.push_back(cell);
    }
    has_more = text_.starts_with(separator_);
    text_ = has_more ? text_.substr(1) : AfterLine(text_);
  }
  written_width_ = cells_.size();
  if (cells_.size() == 1 && !unquoted_.empty()) return;  // "" is pandas' missing value in a one-column file.
  while (!cells_.empty() && cells_.back().empty()) cells_.pop_back();
}

void CsvRows::SkipBlanks() {
  while (!text_.empty() && IsBlank(text_.front()) && !EndsCell(text_.front())) text_.remove_prefix(1);
}

std::string_view CsvRows::ReadQuoted() {
  const auto fail = [&](const char* cause) {
    return file_->Fault(absl::StrCat("has ", cause, " in row ", number(), ", column ", cells_.size() + 1));
  };
  std::string& cell = unquoted_.emplace_back();
  do {
    const size_t close = text_.find('"', 1);
    if (close == std::string_view::npos) throw fail("a quote that never closes");
    cell += text_.substr(1, close);
    text_.remove_prefix(close + 1);
  } while (text_.starts_with('"'));  // A doubled quote is an escaped quote.
  cell.pop_back();
  SkipBlanks();
  if (!text_.empty() && !EndsCell(text_.front())) throw fail("text after a closing quote");
  const size_t first = cell.find_first_not_of(' ');
  return first == std::string::npos ? "" : std::string_view(cell).substr(first, cell.find_last_not_of(' ') + 1 - first);
}

UsualWidth FindUsualWidth(CsvRows rows, bool counts_empty_ends) {
  constexpr int kRowsLookedAt = 100;
  std::map<size_t, int> counts;
  UsualWidth usual;
  for (int i = 0; i < kRowsLookedAt && rows.Next(); ++i) {
    const size_t width = counts_empty_ends ? rows.written_width() : rows.cells().size();
    const int count = ++counts[width];
    if (std::pair(count, width) > std::pair(usual.rows, usual.cells)) usual = {width, count};
  }
  return usual;
}

char GuessSeparator(std::string_view text, const Bytes& file) {
  char best = ',';
  int most_rows = 0;
  for (const char separator : {'\t', ';', '|', ','}) {
    try {
      const UsualWidth usual = FindUsualWidth({text, separator, file});
      if (usual.cells > 1 && usual.rows > most_rows) best = separator, most_rows = usual.rows;
    } catch (const Error&) {
      continue;  // The quoting is invalid with this separator.
    }
  }
  return best;
}

}  // namespace weft::runtime
