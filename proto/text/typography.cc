#include "proto/text/typography.h"

#include <algorithm>
#include <array>

namespace weft::proto {
namespace {

struct Lookalike {
  std::string_view fancy, plain;
};

constexpr auto kLookalikes = std::to_array<Lookalike>({{"\u00A0", " "},
                                                       {"\u2002", " "},
                                                       {"\u2003", " "},
                                                       {"\u2007", " "},
                                                       {"\u2009", " "},
                                                       {"\u202F", " "},
                                                       {"\u3000", " "},
                                                       {"\u200B", ""},
                                                       {"\uFEFF", ""},
                                                       {"\u201C", "\""},
                                                       {"\u201D", "\""},
                                                       {"\u201E", "\""},
                                                       {"\u2018", "'"},
                                                       {"\u2019", "'"},
                                                       {"\u2212", "-"},
                                                       {"\u2013", "-"}});

// The text's first character, and what it stands for.
Lookalike FirstOf(std::string_view text) {
  if (static_cast<unsigned char>(text[0]) > 0x7F) {
    const auto* found =
        std::ranges::find_if(kLookalikes, [&](const Lookalike& known) { return text.starts_with(known.fancy); });
    if (found != kLookalikes.end()) return *found;
  }
  const bool is_lone_return = text[0] == '\r' && !text.starts_with("\r\n");
  return {text.substr(0, 1), is_lone_return ? "\n" : text.substr(0, 1)};
}

}  // namespace

std::string WithPlainPunctuation(std::string_view text) {
  std::string plain;
  plain.reserve(text.size());
  Lookalike opener;  // Of the string or comment that is under way.
  bool is_escaped = false;
  while (!text.empty()) {
    const Lookalike next = FirstOf(text);
    text.remove_prefix(next.fancy.size());
    const bool is_outside = opener.plain.empty(), is_quote = next.plain == "\"" || next.plain == "'";
    // A string in plain quotes may hold curly ones.
    const bool closes = next.plain == "\n" || (is_quote && !is_escaped && next.plain == opener.plain &&
                                               (next.fancy == next.plain || opener.fancy != opener.plain));
    plain += is_outside || closes ? next.plain : next.fancy;
    is_escaped = !is_escaped && next.plain == "\\";
    if (closes) opener = {};
    if (is_outside && (is_quote || next.plain == "#")) opener = next;
  }
  return plain;
}

}  // namespace weft::proto
