#pragma once

#include <string>
#include <string_view>

namespace weft {

// Converts to UTF-8 without a byte-order mark. The input is UTF-8, an encoding named by its mark, or Windows-1252.
std::string DecodeText(std::string bytes);

// Unicode NFC, so that a letter and its accent compare equal whether joined or apart. Also turns no-break spaces into
// spaces, and trims the ends.
std::string Normalized(std::string_view name);
// As `Normalized`, and case-folded.
std::string Folded(std::string_view name);

}  // namespace weft
