#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace weft {

// Throws `Error`, also if there are more than `limit` bytes.
std::string ReadFile(const std::filesystem::path& path, size_t limit = SIZE_MAX);

// Writes a temporary file and renames it, so that a failure leaves an earlier file as it was. The new file has the
// permissions of that one.
void ReplaceFile(const std::filesystem::path& path, std::string_view content);

}  // namespace weft
