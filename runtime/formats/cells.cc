#include "runtime/formats/cells.h"

#include <absl/strings/ascii.h>
#include <absl/strings/charconv.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <absl/time/time.h>

#include <algorithm>
#include <cmath>

#include "base/unicode.h"

namespace weft::runtime {
namespace {

bool IsAnyOf(std::string_view cell, std::initializer_list<const char*> words) {
  return std::ranges::any_of(
      words, [&](const char* word) { return absl::EqualsIgnoreCase({cell.data(), cell.size()}, word); });
}

std::optional<double> SecondsSince(absl::CivilDay origin, std::string_view text,
                                   std::initializer_list<const char*> formats) {
  for (const char* format : formats) {
    if (absl::Time time; absl::ParseTime(format, {text.data(), text.size()}, &time, nullptr))
      return absl::ToDoubleSeconds(time - absl::FromCivil(origin, absl::UTCTimeZone()));
  }
  return std::nullopt;
}

std::optional<double> ParseDate(std::string_view text, bool has_day_first) {
  return SecondsSince(absl::CivilDay(2000), text,
                      {"%E4Y-%m-%d", "%E4Y/%m/%d", "%d.%m.%E4Y", has_day_first ? "%d/%m/%E4Y" : "%m/%d/%E4Y",
                       "%d.%m.%y", has_day_first ? "%d/%m/%y" : "%m/%d/%y", "%d-%b-%E4Y", "%d-%b-%y", "%d %b %E4Y",
                       "%b %d, %E4Y", "%a, %b %d, %E4Y", "%b %d %E4Y"});
}

std::optional<double> ParseTimeOfDay(std::string_view text) {
  const size_t zone = text.find_first_of("Z+-U");
  if (zone != std::string_view::npos && text.find_first_not_of("ZUTC+-:0123456789", zone) == std::string_view::npos)
    text = text.substr(0, zone);
  return SecondsSince(absl::CivilDay(1970), text, {"%H:%M:%E*S", "%H:%M", "%I:%M:%S %p", "%I:%M %p"});
}

}  // namespace

bool IsMissing(std::string_view cell) {
  if (!cell.empty() && absl::ascii_isdigit(cell.back())) return false;
  return IsAnyOf(cell,
                 {"", "NA", "N/A", "#N/A", "<NA>", "NaN", "-NaN", "NaT", "null", "None", "?", "-", "--", ".", "\\N"});
}

bool NamesTotal(std::string_view cell) { return IsAnyOf(cell, {"total", "totals", "total:", "grand total", "sum"}); }

std::optional<double> ParseCsvNumber(std::string_view cell) {
  if (cell.find(',') != std::string_view::npos)
    return ParseCsvNumber(absl::StrReplaceAll(std::string(cell), {{",", "."}}));
  if (cell.starts_with('+') && !cell.starts_with("+-")) cell.remove_prefix(1);
  if (cell.find_first_of("xX") != std::string_view::npos) return std::nullopt;
  double number = 0;
  const auto [end, failure] = absl::from_chars(cell.data(), cell.data() + cell.size(), number);
  if (failure == std::errc::invalid_argument || end != cell.data() + cell.size() || !std::isfinite(number))
    return std::nullopt;
  return number;
}

std::optional<bool> ParseBoolean(std::string_view cell) {
  if (IsAnyOf(cell, {"true", "yes"})) return true;
  return IsAnyOf(cell, {"false", "no"}) ? std::optional(false) : std::nullopt;
}

std::optional<Instant> ParseInstant(std::string_view cell, bool has_day_first) {
  const size_t digit = cell.find_first_of("0123456789");
  if (digit == std::string_view::npos || (digit > 0 && cell[digit - 1] != ' ')) return std::nullopt;
  const size_t colon = cell.find(':');
  const size_t parting = colon == std::string_view::npos ? cell.size() : cell.find_last_of(" T", colon);
  const bool has_date = parting != std::string_view::npos, has_time = colon != std::string_view::npos;
  const std::optional<double> date = has_date ? ParseDate(cell.substr(0, parting), has_day_first) : 0;
  const std::optional<double> time = has_time ? ParseTimeOfDay(cell.substr(has_date ? parting + 1 : 0)) : 0;
  return date && time ? std::optional(Instant{*date + *time, has_date, has_time}) : std::nullopt;
}

std::string CategoryOf(std::string_view cell) {
  const bool ends_in_zero = cell.ends_with(".0") || cell.ends_with(",0");
  if (ends_in_zero && cell.size() > 2 && ParseCsvNumber(cell)) cell.remove_suffix(2);
  return Normalized(cell);
}

}  // namespace weft::runtime
