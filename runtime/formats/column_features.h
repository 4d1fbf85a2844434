#pragma once

#include <span>

#include "compiler/ir/table_column.h"
#include "runtime/formats/cells.h"

// From a cell to its features, by way of its *value*: a number, a boolean's 0 or 1, an instant's seconds, or the place
// of a category. A missing cell has the value NaN.
namespace weft::runtime {

using compiler::TableColumn;

inline constexpr double kUnknownCategory = -1;

// Nothing if the cell is not of the column's kind.
std::optional<double> ValueOf(const TableColumn& column, std::string_view cell);
// Such as "a number".
const char* NameOfCells(const TableColumn& column);

size_t FeatureCount(const TableColumn& column);
size_t FeatureCount(std::span<const TableColumn> columns);
// Fills the front of `features`, and returns the rest.
std::span<double> WriteFeatures(const TableColumn& column, double value, std::span<double> features);
// Throws `Error` unless there is a cell of the right kind for each column.
std::vector<double> FeaturesOfRow(std::span<const TableColumn> columns, const std::vector<std::string>& cells);
// The places among all the columns' features of those that have no unit, and so are not standardized.
std::vector<int64_t> FeaturesWithoutUnit(std::span<const TableColumn> columns);

bool ArePlain(std::span<const TableColumn> columns);
// For people: what its features are.
std::string Describe(const TableColumn& column);

}  // namespace weft::runtime
