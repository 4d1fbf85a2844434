#pragma once

#include "runtime/data/csv/table.h"
#include "runtime/formats/column_features.h"

namespace weft::runtime {

// Finds what each of these columns holds, from the table's remaining rows. Throws `Error` for one that makes no
// features.
std::vector<TableColumn> SurveyColumns(const ReaderSpec& spec, CsvTable table, const std::vector<size_t>& places);

// Settles what a column takes from the training split, given those rows' values.
void FitColumn(std::vector<double> values, TableColumn& column);

}  // namespace weft::runtime
