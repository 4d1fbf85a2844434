#pragma once

#include <string>
#include <string_view>

namespace weft::proto {

// Prototext without what word processors, web pages and old editors make of it: their spaces, quotes, minus signs and
// line ends become plain ones. Strings and comments keep their content, and lines their numbers.
std::string WithPlainPunctuation(std::string_view text);

}  // namespace weft::proto
