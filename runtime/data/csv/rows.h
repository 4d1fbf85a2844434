#pragma once

#include <deque>
#include <string_view>
#include <vector>

#include "runtime/formats/bytes.h"

namespace weft::runtime {

// The rows of delimited text, with any line ends and with quotes as in RFC 4180.
class CsvRows {
 public:
  // `first_row` is the number of the text's first row in `file`.
  CsvRows(std::string_view text, char separator, const Bytes& file, int64_t first_row = 1)
      : text_(text), separator_(separator), file_(&file), next_number_(first_row) {}

  // Moves to the next row that is not blank. False at the end.
  bool Next();

  // Without blanks around them, and without the empty ones at the row's end. Valid until the next row.
  const std::vector<std::string_view>& cells() const { return cells_; }
  // The number of cells, including trailing empty ones.
  size_t written_width() const { return written_width_; }
  // From 1, as a spreadsheet shows it.
  int64_t number() const { return next_number_ - 1; }

 private:
  void ReadRow();
  void SkipBlanks();
  std::string_view ReadQuoted();
  bool IsBlank(char c) const { return c == ' ' || (c == '\t' && separator_ != '\t'); }
  bool EndsCell(char c) const { return c == separator_ || c == '\n' || c == '\r'; }

  std::string_view text_;
  char separator_;
  const Bytes* file_;
  int64_t next_number_;
  size_t written_width_ = 0;
  std::vector<std::string_view> cells_;
  std::deque<std::string> unquoted_;
};

struct UsualWidth {
  size_t cells = 0;
  int rows = 0;  // How many rows have this width.
};

// The most common number of cells among the first rows; the larger of two that are as common.
UsualWidth FindUsualWidth(CsvRows rows, bool counts_empty_ends = false);

// The first of tab, semicolon, bar and comma that cuts the most rows into the same several cells; else the comma.
char GuessSeparator(std::string_view text, const Bytes& file);

}  // namespace weft::runtime
