#pragma once

#include <string>
#include <string_view>

namespace weft::proto {

// Replaces the typographic spaces, quotes, minus signs and line ends of word processors and web pages by plain ones.
// Strings and comments keep their content, and line numbers do not change.
std::string WithPlainPunctuation(std::string_view text);

}  // namespace weft::proto
