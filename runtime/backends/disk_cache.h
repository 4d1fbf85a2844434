#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace weft::runtime {

// Caches slow results between runs, with one file per key that is written atomically. So any number of processes may
// share a folder, and be killed at any time. A damaged entry is a miss, and an unwritable folder caches nothing. Safe
// to use from several threads.
class DiskCache {
 public:
  // `WEFT_CACHE_DIR`, or else `weft` in `XDG_CACHE_HOME` or `~/.cache`. An empty `WEFT_CACHE_DIR` means none.
  static std::filesystem::path DefaultFolder();

  explicit DiskCache(std::filesystem::path folder = DefaultFolder()) : folder_(std::move(folder)) {}

  // Removes the entries that were used longest ago, until the others fit. A process does so before its first `Keep`.
  void Prune(uintmax_t most_bytes = uintmax_t{1} << 30) const;

  std::optional<std::string> Find(const std::string& key) const;
  // Returns false if the entry could not be written.
  bool Keep(const std::string& key, const std::string& value) const;
  // The same folder, with `scope` before each key.
  DiskCache Within(const std::string& scope) const;

 private:
  std::filesystem::path FileOf(const std::string& key) const;

  std::filesystem::path folder_;
  std::string scope_;
};

}  // namespace weft::runtime
