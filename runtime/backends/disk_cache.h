#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace weft::runtime {

// Keeps what is slow to make between runs: one file for each key, which appears whole or not at all. So any number of
// processes may share a folder, and be killed. A damaged entry is a miss, and a folder that cannot be written keeps
// nothing. Safe to use from several threads.
class DiskCache {
 public:
  // `WEFT_CACHE_DIR`, or else `weft` in `XDG_CACHE_HOME` or `~/.cache`. An empty `WEFT_CACHE_DIR` means none.
  static std::filesystem::path DefaultFolder();

  explicit DiskCache(std::filesystem::path folder = DefaultFolder()) : folder_(std::move(folder)) {}

  // Removes the entries that were used longest ago, until the others fit. A process does so before its first `Keep`.
  void Prune(uintmax_t most_bytes = uintmax_t{1} << 30) const;

  std::optional<std::string> Find(const std::string& key) const;
  // Returns whether it could.
  bool Keep(const std::string& key, const std::string& value) const;
  // The same folder, with `scope` before each key.
  DiskCache Within(const std::string& scope) const;

 private:
  std::filesystem::path FileOf(const std::string& key) const;

  std::filesystem::path folder_;
  std::string scope_;
};

}  // namespace weft::runtime
