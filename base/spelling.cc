#include "base/spelling.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <array>
#include <numeric>

namespace weft {
namespace {

// Insertions, deletions, substitutions and swaps of neighbours, ignoring case.
size_t EditDistance(const std::string& a, const std::string& b) {
  std::vector<size_t> older(b.size() + 1), previous(b.size() + 1), row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  const auto same = [&](size_t i, size_t j) { return absl::ascii_tolower(a[i - 1]) == absl::ascii_tolower(b[j - 1]); };
  for (size_t i = 1; i <= a.size(); ++i) {
    older.swap(previous);
    previous.swap(row);
    row[0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      row[j] = std::min({previous[j] + 1, row[j - 1] + 1, previous[j - 1] + (same(i, j) ? 0 : 1)});
      if (i > 1 && j > 1 && same(i, j - 1) && same(i - 1, j)) row[j] = std::min(row[j], older[j - 2] + 1);
    }
  }
  return row.back();
}

}  // namespace

std::string Quoted(const std::string& text) { return absl::StrCat("\"", absl::Utf8SafeCEscape(text), "\""); }

std::string SuggestName(const std::string& unknown, const std::vector<std::string>& valid) {
  constexpr size_t kLongestList = 12;
  const std::string* nearest = nullptr;
  // A tie goes to a name of the same length: swapped letters are likelier than an extra one.
  std::pair best(std::max<size_t>(2, unknown.size() / 2) + 1, false);
  for (const std::string& name : valid) {
    if (const std::pair distance(EditDistance(unknown, name), name.size() != unknown.size()); distance < best) {
      best = distance;
      nearest = &name;
    }
  }
  if (nearest != nullptr) return absl::StrCat("did you mean ", Quoted(*nearest), "?");
  if (valid.empty() || valid.size() > kLongestList) return "";
  return absl::StrCat("the choices are ", absl::StrJoin(valid, ", "));
}

std::string Counted(size_t count, const std::string& noun) {
  return absl::StrCat(count, " ", noun, count == 1 ? "" : "s");
}

std::string FormatBytes(int64_t bytes) {
  constexpr std::array kUnits = {"KiB", "MiB", "GiB", "TiB"};
  double amount = static_cast<double>(bytes) / 1024;
  size_t unit = 0;
  for (; amount >= 1024 && unit + 1 < kUnits.size(); ++unit) amount /= 1024;
  return absl::StrFormat("%.1f %s", amount, kUnits[unit]);
}

}  // namespace weft
