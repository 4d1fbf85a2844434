#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace weft::proto {

// A field of a prototext as it was written, whatever the schema says. Its views point into that text.
struct TextField {
  enum class Form { kWord, kString, kList, kMessage };

  // Empty for the root and for the elements of a list, where it marks the start of the value.
  std::string_view name{};
  // With its quotes, brackets or braces.
  std::string_view value{};
  Form form = Form::kMessage;
  // False for a message or list in which the text ends or stops making sense.
  bool is_closed = false;
  // The fields of a message, or the elements of a list.
  std::vector<TextField> fields{};

  // From the name to the end of the value.
  std::string_view Whole() const { return {name.begin(), value.end()}; }
  // The first field of that name, or null.
  const TextField* Find(std::string_view field) const;
  // Every message of that name, including those in brackets.
  std::vector<const TextField*> Messages(std::string_view field) const;
  // The content of a string; empty for any other form.
  std::string Unquoted() const;
};

// Reads up to the first mistake, which it leaves to `ParseText` to report.
TextField ReadTree(std::string_view text);

inline constexpr int kDeepestNesting = 64;

}  // namespace weft::proto
