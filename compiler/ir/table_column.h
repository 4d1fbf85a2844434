#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace weft::compiler {

// How the cells of one column of a table become features.
struct TableColumn {
  enum class Kind { kNumber, kBoolean, kCategory, kIndex, kDate, kDateAndTime, kTime };

  std::string name{};
  Kind kind = Kind::kNumber;
  std::vector<std::string> categories{};  // Sorted.
  bool has_day_first = false;             // In dates such as 03/04/2026.
  bool marks_gaps = false;                // With one more feature.
  // The rest is from the training split. A number or a date takes `fill` where it is missing.
  double fill = 0;
  // Weights learn nothing from a feature that is always 0, so such a one stays 0 for other rows too.
  std::vector<int64_t> unseen_categories{};
  bool has_seen_gaps = false, has_seen_values = true;

  bool HasCategories() const { return kind == Kind::kCategory || kind == Kind::kIndex; }
  // Whether a cell with a number is its one feature.
  bool IsPlain() const { return kind == Kind::kNumber && !marks_gaps && has_seen_values; }
  bool operator==(const TableColumn&) const = default;
};

}  // namespace weft::compiler
