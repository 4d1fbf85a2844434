#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "proto/text/tree.h"

namespace weft::proto {

struct EditedText {
  std::string text;
  // For each of its lines, the line of the original that it stands for, from 1.
  std::vector<int> original_lines;
};

// Collects changes to the fields of a prototext, and leaves all else, comments and layout too, as it was.
// Of two changes to the same part the later counts, and one to a larger part hides those inside it.
class TextEditor {
 public:
  explicit TextEditor(std::string_view text);

  // `part` points into the text.
  int LineOf(std::string_view part) const;
  void Replace(std::string_view part, std::string text);
  void Remove(const TextField& field);
  // Adds `text` as the last field of `message`. Errors in it will cite the line of `origin`.
  void Append(const TextField& message, const std::string& text, const TextField& origin);
  // Adds another value, `{ body }`, of the repeated field `name` after `sibling`.
  void InsertAfter(const TextField& sibling, const std::string& name, const std::string& body, const TextField& origin);

  bool HasChanges() const { return !edits_.empty(); }
  EditedText Apply() const;

 private:
  struct Edit {
    size_t end;
    std::string text;
    int line;
  };

  size_t OffsetOf(std::string_view part) const { return part.begin() - text_.begin(); }
  void Replace(size_t begin, size_t end, std::string text);
  void Insert(size_t at, std::string text, const TextField& origin);
  size_t SkipBlanks(size_t at) const;
  // The blanks before `at`, if nothing else precedes it on its line.
  std::optional<std::string> IndentAt(size_t at) const;

  std::string_view text_;
  std::string newline_;
  std::vector<size_t> line_starts_;
  // In the order of applying: by offset, insertions first as they were made, then the longest replacement.
  std::map<std::tuple<size_t, bool /*replaces*/, int64_t>, Edit> edits_;
};

}  // namespace weft::proto
