#include "proto/text/editor.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>

#include <algorithm>
#include <utility>

namespace weft::proto {
namespace {

constexpr std::string_view kBlanks = " \t\r";

}  // namespace

TextEditor::TextEditor(std::string_view text) : text_(text), line_starts_{0} {
  for (size_t at = 0; (at = text.find('\n', at)) != std::string_view::npos;) line_starts_.push_back(++at);
  newline_ = text.find("\r\n") == std::string_view::npos ? "\n" : "\r\n";
}

int TextEditor::LineOf(std::string_view part) const {
  return static_cast<int>(std::ranges::upper_bound(line_starts_, OffsetOf(part)) - line_starts_.begin());
}

void TextEditor::Replace(std::string_view part, std::string text) {
  Replace(OffsetOf(part), OffsetOf(part) + part.size(), std::move(text));
}

void TextEditor::Remove(const TextField& field) {
  if (!field.is_closed) return;  // Leave the error for the parser to report.
  size_t begin = OffsetOf(field.Whole()), end = SkipBlanks(begin + field.Whole().size());
  if (end < text_.size() && (text_[end] == ',' || text_[end] == ';')) {
    end = SkipBlanks(end + 1);
  } else if (const size_t before = text_.find_last_not_of(" \t\r\n", begin - 1);
             field.name.empty() && text_[before] == ',') {
    begin = before;  // A list may not end in a comma.
  }
  if (end < text_.size() && text_[end] == '\n') {
    if (const std::optional<std::string> indent = IndentAt(begin)) {
      return Replace(begin - indent->size(), end + 1, "");
    }
    if (text_[end - 1] == '\r') --end;
  }
  Replace(begin, end, "");
}

void TextEditor::Append(const TextField& message, const std::string& text, const TextField& origin) {
  if (!message.is_closed) return;
  const size_t brace = OffsetOf(message.value) + message.value.size() - 1;
  if (const std::optional<std::string> indent = IndentAt(brace)) {
    return Insert(brace - indent->size(), absl::StrCat(*indent, "  ", text, newline_), origin);
  }
  Insert(brace, absl::StrCat(absl::ascii_isspace(text_[brace - 1]) ? "" : " ", text, " "), origin);
}

void TextEditor::InsertAfter(const TextField& sibling, const std::string& name, const std::string& body,
                             const TextField& origin) {
  if (!sibling.is_closed) return;
  const size_t begin = OffsetOf(sibling.Whole()), end = begin + sibling.Whole().size();
  if (sibling.name.empty()) return Insert(end, absl::StrCat(", { ", body, " }"), origin);
  const std::string field = absl::StrCat(name, " { ", body, " }");
  const size_t next = SkipBlanks(end), line_end = text_.find('\n', end);
  if (line_end == std::string_view::npos || (next != line_end && text_[next] != '#')) {
    return Insert(end, " " + field, origin);
  }
  Insert(line_end + 1, absl::StrCat(IndentAt(begin).value_or(""), field, newline_), origin);
}

EditedText TextEditor::Apply() const {
  EditedText result;
  bool starts_line = true;
  // `step` is 1 for the original text, whose lines count on, and 0 for new text.
  const auto write = [&](std::string_view piece, int line, int step) {
    for (const char c : piece) {
      if (std::exchange(starts_line, c == '\n')) result.original_lines.push_back(line);
      if (c == '\n') line += step;
    }
    result.text += piece;
  };
  size_t done = 0;
  const auto copy_until = [&](size_t end) { write(text_.substr(done, end - done), LineOf(text_.substr(done)), 1); };
  for (const auto& [key, edit] : edits_) {
    const size_t begin = std::get<0>(key);
    if (begin >= done) {
      copy_until(begin);
      write(edit.text, edit.line, 0);
    }
    done = std::max(done, edit.end);
  }
  copy_until(text_.size());
  if (starts_line) result.original_lines.push_back(static_cast<int>(line_starts_.size()));
  return result;
}

void TextEditor::Replace(size_t begin, size_t end, std::string text) {
  edits_[{begin, true, -static_cast<int64_t>(end)}] = {end, std::move(text), LineOf(text_.substr(begin))};
}

void TextEditor::Insert(size_t at, std::string text, const TextField& origin) {
  edits_[{at, false, std::ssize(edits_)}] = {at, std::move(text), LineOf(origin.name)};
}

size_t TextEditor::SkipBlanks(size_t at) const { return std::min(text_.find_first_not_of(kBlanks, at), text_.size()); }

std::optional<std::string> TextEditor::IndentAt(size_t at) const {
  const size_t start = line_starts_[LineOf(text_.substr(at)) - 1];
  return SkipBlanks(start) >= at ? std::optional(std::string(text_.substr(start, at - start))) : std::nullopt;
}

}  // namespace weft::proto
