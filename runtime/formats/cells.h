#pragma once

#include <optional>
#include <string>
#include <string_view>

// What the cells of a table say, in the spellings of spreadsheets, pandas and R.
namespace weft::runtime {

bool IsMissing(std::string_view cell);
bool NamesTotal(std::string_view cell);

// A finite number, with a decimal point or comma.
std::optional<double> ParseCsvNumber(std::string_view cell);
// True, false, yes or no.
std::optional<bool> ParseBoolean(std::string_view cell);

// A date, a time of day, or both, as the clock showed it: a time zone is left out.
struct Instant {
  double seconds;  // Since the start of 2000, or of the day if it has no date.
  bool has_date, has_time;
};
// `has_day_first` decides only for a date with slashes whose year comes last.
std::optional<Instant> ParseInstant(std::string_view cell, bool has_day_first);

// One spelling for each category. pandas writes 3 as 3.0 in a column with gaps, but codes such as 007 stay as they are.
std::string CategoryOf(std::string_view cell);

}  // namespace weft::runtime
