#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>

#include "base/process.h"

// Files that must outlast a crash. Each function throws `Error` with the file and the system's reason.
namespace weft::runtime {

struct FileSum {
  int64_t bytes = 0;
  uint32_t crc32 = 0;

  void Add(std::string_view content);
  bool operator==(const FileSum&) const = default;
};

// A file that is written piece by piece.
class NewFile {
 public:
  explicit NewFile(std::filesystem::path path);
  NewFile(const NewFile&) = delete;
  NewFile& operator=(const NewFile&) = delete;
  ~NewFile();

  void Write(std::string_view content);
  // Returns once the content is on the disk.
  FileSum Finish();

 private:
  std::filesystem::path path_;
  int descriptor_;
  FileSum sum_;
};

FileSum WriteNewFile(const std::filesystem::path& path, std::string_view content);

// Of a file larger than `most_bytes`, the checksum covers that much, in evenly spaced blocks.
FileSum SumOfFile(const std::filesystem::path& path, int64_t most_bytes = INT64_MAX);

// Throws `Error` if existence cannot be determined.
bool Exists(const std::filesystem::path& path);

// Makes the directory's entries durable.
void SyncDirectory(const std::filesystem::path& path);

// An exclusive advisory lock, held until this object is destroyed or the process dies. It has no effect on a file
// system without locks.
class FileLock {
 public:
  // Waits a little, since the holder may be a job that is just ending.
  explicit FileLock(const std::filesystem::path& path);

 private:
  Descriptor descriptor_;
};

}  // namespace weft::runtime
