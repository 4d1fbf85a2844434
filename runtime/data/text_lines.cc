#include "runtime/data/text_lines.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <charconv>
#include <utility>

#include "base/spelling.h"
#include "base/unicode.h"
#include "runtime/formats/data_file.h"

namespace weft::runtime {
namespace {

std::string_view WithoutOuterBlanks(std::string_view text) {
  while (!text.empty() && absl::ascii_isspace(text.front())) text.remove_prefix(1);
  while (!text.empty() && absl::ascii_isspace(text.back())) text.remove_suffix(1);
  return text;
}

}  // namespace

std::string ReadTextFile(const std::filesystem::path& path, const SourcePosition& named_at, int64_t most_bytes) {
  DataFile file(path, named_at);
  std::string text = DecodeText(file.ReadRest(most_bytes));
  if (text.find('\0') != std::string::npos) throw file.Fault("is not text");
  return text;
}

std::string_view AfterLine(std::string_view text) {
  text.remove_prefix(std::min(text.size(), text.find_first_of("\r\n")));
  return text.substr(text.starts_with("\r\n") ? 2 : std::min<size_t>(1, text.size()));
}

std::string_view TakeWord(std::string_view& text) {
  text = WithoutOuterBlanks(text);
  const std::string_view word(text.begin(), std::ranges::find_if(text, absl::ascii_isspace));
  text = WithoutOuterBlanks(text.substr(word.size()));
  return word;
}

std::optional<int64_t> ParseCount(std::string_view word) {
  int64_t count = 0;
  const bool is_count = std::ranges::all_of(word, absl::ascii_isdigit) &&
                        std::from_chars(word.data(), word.data() + word.size(), count).ec == std::errc();
  return is_count ? std::optional(count) : std::nullopt;
}

std::string Excerpt(std::string_view text) {
  constexpr size_t kLongest = 40;
  return Quoted(Normalized(text.substr(0, kLongest)) + (text.size() > kLongest ? "..." : ""));
}

bool TextLines::Next() {
  line_ = {};
  for (int number = position_.line + 1; line_.empty() && !rest_.empty(); ++number) {
    const std::string_view start = std::exchange(rest_, AfterLine(rest_));
    line_ = WithoutOuterBlanks(start.substr(0, start.size() - rest_.size()));
    if (!line_.empty()) position_.line = number;
  }
  return !line_.empty();
}

}  // namespace weft::runtime
