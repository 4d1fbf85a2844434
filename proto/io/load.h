#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "proto/document.h"

// Reading experiments in any dialect. Each function throws `Error` at the user's own line.
namespace weft::proto {

bool NamesBinaryFile(const std::filesystem::path& path);

// `name` stands for the file in messages.
std::shared_ptr<Document> ReadText(std::string_view saved, const std::string& name);
std::shared_ptr<Document> ReadBinary(std::string_view bytes, const std::string& name);

// Merges the files, each of which has its own dialect. Lists are joined. A later file's single value replaces an
// earlier one's, and so does its reader for the same role.
std::shared_ptr<Document> ReadFiles(const std::vector<std::filesystem::path>& paths);

struct UpgradedFile {
  std::shared_ptr<Document> document;
  // The user's own text with its old parts rewritten; none for a binary file.
  std::optional<std::string> text;
  bool has_changed;
};

// Unlike the functions above, this one takes a file that mixes dialects.
UpgradedFile UpgradeFile(const std::filesystem::path& path);

}  // namespace weft::proto
