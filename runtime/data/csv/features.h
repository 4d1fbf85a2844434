#pragma once

#include "runtime/data/csv/table.h"
#include "runtime/formats/column_features.h"

namespace weft::runtime {

// The feature columns of a table. It keeps one value for each cell, and makes the features of a row when they are read.
class TableFeatures {
 public:
  // The columns are read as the first reader's or the weights' are, or else as a survey finds them. Only a csv reader
  // of a table with a header takes anything but numbers.
  TableFeatures(const ReaderSpec& spec, const CsvTable& table, std::vector<size_t> places);

  void AddRow(CsvTable& table);
  // Warns of categories that training has not seen.
  void Finish(const ReaderSpec& spec, const CsvTable& table) const;
  // Unless the columns are given.
  void FitTo(const std::vector<int64_t>& training_rows);

  int64_t row_count() const { return std::ssize(values_) / std::ssize(places_); }
  size_t count() const { return count_; }
  // Empty if it takes only numbers.
  const std::vector<TableColumn>& columns() const { return columns_; }
  // Fills the front of `into`, and returns the rest.
  std::span<double> Write(int64_t row, std::span<double> into) const;

 private:
  struct Unknown {
    int64_t count = 0;
    std::string first;
  };

  double ValueIn(CsvTable& table, size_t index);

  std::vector<size_t> places_;
  std::vector<TableColumn> columns_;
  bool are_given_ = false, keeps_non_finite_;
  size_t count_;
  std::vector<double> values_;
  std::vector<Unknown> unknown_;
};

}  // namespace weft::runtime
