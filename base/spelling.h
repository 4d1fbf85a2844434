#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace weft {

// `text` in double quotes, with control characters escaped.
std::string Quoted(const std::string& text);

// A hint for an unknown name: the nearest of `valid` if one is close, else a short list of them, else nothing.
std::string SuggestName(const std::string& unknown, const std::vector<std::string>& valid);

// "1 parent", "2 parents".
std::string Counted(size_t count, const std::string& noun);

// "1.5 GiB".
std::string FormatBytes(int64_t bytes);

}  // namespace weft
