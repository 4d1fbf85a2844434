#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/dims.h"
#include "weft/error.h"

struct gzFile_s;  // NOLINT(readability-identifier-naming): zlib names it.

namespace weft::runtime {

// What is wrong, if anything, with a file whose header gives these dims, and which holds so many bytes after it.
std::optional<std::string> SizeMismatch(std::span<const int64_t> dims, size_t entry_bytes, size_t bytes);

// A file, plain or gzip, read from front to back. Its errors point at the line of the experiment that names it.
class DataFile {
 public:
  DataFile(std::filesystem::path path, SourcePosition named_at);

  // An error that reads "<this file> <predicate>".
  Error Fault(const std::string& predicate) const;

  std::string Subject() const;

  const std::filesystem::path& path() const { return path_; }
  size_t size_on_disk() const { return size_on_disk_; }
  bool IsCompressed() const;

  std::string ReadHeader(size_t size);
  // Throws `Error` as soon as there is more than `most_bytes`.
  std::string ReadRest(int64_t most_bytes = INT64_MAX);

  // Reads the rest of the file, which must be exactly an array of bytes with these dims.
  std::vector<uint8_t> ReadArray(std::span<const int64_t> dims);

 private:
  struct Close {
    void operator()(gzFile_s* file) const;
  };
  static constexpr size_t kBlockBytes = 1 << 18;

  // Fills `bytes`, unless the file ends first. Returns the number read.
  size_t Read(std::span<std::byte> bytes);

  std::filesystem::path path_;
  SourcePosition named_at_;
  std::unique_ptr<gzFile_s, Close> file_;
  size_t size_on_disk_ = 0;
};

}  // namespace weft::runtime
