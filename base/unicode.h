#pragma once

#include <string>
#include <string_view>

namespace weft {

// As UTF-8 without a byte-order mark, from UTF-8, from any encoding that such a mark names, or from Windows-1252.
std::string DecodeText(std::string bytes);

// The one spelling (NFC) of all that look alike, such as a letter and its accent, joined or apart. It has no
// no-break spaces, and no blanks at its ends.
std::string Normalized(std::string_view name);
// Likewise, and without regard to case.
std::string Folded(std::string_view name);

}  // namespace weft
