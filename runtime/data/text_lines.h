#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "weft/error.h"

// Text files that people edit, in any encoding that `DecodeText` knows and with any line ends.
namespace weft::runtime {

// The content of such a file, plain or gzipped. Throws `Error` if it is no text, or has more than `most_bytes`.
std::string ReadTextFile(const std::filesystem::path& path, const SourcePosition& named_at,
                         int64_t most_bytes = INT64_MAX);

// What follows the first line.
std::string_view AfterLine(std::string_view text);
// Removes the first word, and the blanks around it, from `text`. Empty if there is none.
std::string_view TakeWord(std::string_view& text);
// Nothing unless the word is only digits.
std::optional<int64_t> ParseCount(std::string_view word);
// The beginning of `text` in quotes, for a message.
std::string Excerpt(std::string_view text);

// The lines that are not blank.
class TextLines {
 public:
  TextLines(const std::filesystem::path& path, const SourcePosition& named_at, int64_t most_bytes = INT64_MAX)
      : text_(ReadTextFile(path, named_at, most_bytes)), rest_(text_), position_{path.string()} {}
  TextLines(const TextLines&) = delete;
  TextLines& operator=(const TextLines&) = delete;

  // False at the end.
  bool Next();
  // Without blanks around it. Valid as long as this object.
  std::string_view line() const { return line_; }

  const std::string& path() const { return position_.file; }
  // Of the line, or at the end of the last one.
  const SourcePosition& position() const { return position_; }
  Error Fault(const std::string& message) const { return Error(position_, message); }

 private:
  std::string text_;
  std::string_view rest_, line_;
  SourcePosition position_;
};

}  // namespace weft::runtime
