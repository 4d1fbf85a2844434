#pragma once

#include "runtime/data/csv/rows.h"
#include "runtime/data/reader.h"
#include "runtime/formats/cells.h"

namespace weft::runtime {

// A CSV file as people save it, read row by row. Each error names the row and the column.
class CsvTable {
 public:
  // Finds the encoding, the separator and the header.
  explicit CsvTable(const ReaderSpec& spec);

  size_t width() const { return width_; }
  // Empty if there is no header.
  const std::vector<std::string>& names() const { return names_; }

  bool NextRow();
  // Back to before the first row.
  void Rewind() { rows_ = start_, rows_read_ = 0; }
  std::string_view Cell(size_t column) const { return column < rows_->cells().size() ? rows_->cells()[column] : ""; }
  // These throw `Error` for an empty cell, unless a number may be NaN.
  std::string_view Text(size_t column) const;
  double Number(size_t column);
  // Throws `Error` unless the numbers that were read can only mean one thing.
  void CheckDecimalMarks() const;

  // The row and the column, in words.
  std::string Place(size_t column) const;
  Error Fault(const std::string& predicate) const { return file_->Fault(predicate); }

 private:
  struct MarkUse {
    std::string first;        // The first number with this mark, and its place.
    bool is_certain = false;  // False while every use could be a thousands separator.
  };

  void FindHeader();
  bool NamesWantedColumn(const std::vector<std::string_view>& cells) const;
  void NoteMark(char mark, std::string_view number, size_t column);

  const ReaderSpec& spec_;
  std::shared_ptr<const Bytes> file_;
  char separator_ = ',';
  std::optional<CsvRows> rows_, start_;
  size_t width_ = 0, written_width_ = 0;
  std::vector<std::string> names_;
  int64_t rows_read_ = 0;
  MarkUse points_, commas_;
  bool has_rounded_ = false;
};

}  // namespace weft::runtime
