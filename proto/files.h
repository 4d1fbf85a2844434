#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace weft::proto {

std::string ReadFile(const std::filesystem::path& path);

// Writes a temporary file and renames it, so that a failure leaves an earlier file as it was.
void ReplaceFile(const std::filesystem::path& path, std::string_view content);

}  // namespace weft::proto
