#include "proto/text/tree.h"

#include <absl/strings/ascii.h>
#include <google/protobuf/io/tokenizer.h>

#include <algorithm>
#include <utility>

namespace weft::proto {
namespace {

using Form = TextField::Form;

class TreeReader {
 public:
  explicit TreeReader(std::string_view text) : text_(text) {}

  // Reads fields until `closer`, which is '\0' for the end of the text.
  bool ReadFields(TextField& message, char closer, int depth) {
    while (Peek() != closer) {
      const size_t start = at_;
      if (!(Peek() == '[' ? SkipPast(']') : SkipWord())) return false;
      const std::string_view name = Since(start);
      Take(':');
      if (!ReadValue(name, message, depth)) return false;
      if (!Take(',')) Take(';');
    }
    return Take(closer) || at_ == text_.size();
  }

  // The next string literal with its quotes; empty if none follows.
  std::string_view ReadLiteral() {
    const char quote = Peek();
    if (quote != '"' && quote != '\'') return {};
    for (size_t end = at_ + 1; end < text_.size() && text_[end] != '\n'; end += text_[end] == '\\' ? 2 : 1) {
      if (text_[end] == quote) return Since(std::exchange(at_, end + 1));
    }
    return {};
  }

 private:
  bool ReadValue(std::string_view name, TextField& parent, int depth) {
    const char opener = Peek();
    const size_t start = at_;
    TextField field{.name = name.empty() ? Since(start) : name};
    if (opener == '{' || opener == '<' || opener == '[') {
      ++at_;
      field.form = opener == '[' ? Form::kList : Form::kMessage;
      field.is_closed =
          depth < kDeepestNesting &&
          (opener == '[' ? ReadElements(field, depth + 1) : ReadFields(field, opener == '{' ? '}' : '>', depth + 1));
      field.value = Since(start);
    } else {
      field.form = opener == '"' || opener == '\'' ? Form::kString : Form::kWord;
      size_t end = start;
      if (field.form == Form::kWord) {
        if (Take('-')) Peek();
        if (SkipWord()) end = at_;
      }
      while (field.form == Form::kString && !ReadLiteral().empty()) end = at_;  // Neighbouring literals are one string.
      if (end == start) return false;
      field.value = text_.substr(start, end - start);
      field.is_closed = true;
    }
    return parent.fields.emplace_back(std::move(field)).is_closed;
  }

  bool ReadElements(TextField& list, int depth) {
    if (Take(']')) return true;
    do {
      if (!ReadValue({}, list, depth)) return false;
    } while (Take(','));
    return Take(']');
  }

  // Skips white space and comments.
  char Peek() {
    while (at_ < text_.size()) {
      if (text_[at_] == '#') {
        if (!SkipPast('\n')) at_ = text_.size();
      } else if (absl::ascii_isspace(text_[at_])) {
        ++at_;
      } else {
        return text_[at_];
      }
    }
    return '\0';
  }

  bool Take(char symbol) {
    if (Peek() != symbol || symbol == '\0') return false;
    ++at_;
    return true;
  }

  bool SkipPast(char symbol) {
    const size_t found = text_.find(symbol, at_);
    if (found != std::string_view::npos) at_ = found + 1;
    return found != std::string_view::npos;
  }

  // A name, or a number with its exponent's sign.
  bool SkipWord() {
    const auto is_part = [](char c) { return absl::ascii_isalnum(c) || c == '_' || c == '.' || c == '+' || c == '-'; };
    const size_t start = at_;
    while (at_ < text_.size() && is_part(text_[at_])) ++at_;
    return at_ > start;
  }

  std::string_view Since(size_t start) const { return text_.substr(start, at_ - start); }

  std::string_view text_;
  size_t at_ = 0;
};

}  // namespace

const TextField* TextField::Find(std::string_view field) const {
  const auto found = std::ranges::find(fields, field, &TextField::name);
  return found == fields.end() ? nullptr : &*found;
}

std::vector<const TextField*> TextField::Messages(std::string_view field) const {
  std::vector<const TextField*> messages;
  for (const TextField& candidate : fields) {
    if (candidate.name != field) continue;
    if (candidate.form == Form::kMessage) messages.push_back(&candidate);
    if (candidate.form == Form::kList) std::ranges::copy(candidate.Messages(""), std::back_inserter(messages));
  }
  return messages;
}

std::string TextField::Unquoted() const {
  std::string content;
  TreeReader reader(value);
  for (std::string_view literal; !(literal = reader.ReadLiteral()).empty();) {
    google::protobuf::io::Tokenizer::ParseStringAppend(std::string(literal), &content);
  }
  return content;
}

TextField ReadTree(std::string_view text) {
  TextField root{.name = text.substr(0, 0), .value = text};
  root.is_closed = TreeReader(text).ReadFields(root, '\0', 0);
  return root;
}

}  // namespace weft::proto
