#pragma once

#include <filesystem>
#include <span>

#include "base/process.h"
#include "weft/error.h"

namespace weft::runtime {

// A file's size and modification time, to detect that it has changed.
struct FileStamp {
  int64_t size = -1, seconds = 0, nanoseconds = 0;

  static FileStamp Of(const std::filesystem::path& path);
  bool operator==(const FileStamp&) const = default;
};

Error FileHasChanged(const std::filesystem::path& path, const SourcePosition& named_at);

// A data file that stays open for the whole run and may be read by any thread. Renaming another file over it is
// harmless. It is not memory-mapped, since truncating a mapped file kills the process.
class OpenFile {
 public:
  OpenFile(std::filesystem::path path, SourcePosition named_at);

  // These throw `Error`.
  void Read(size_t offset, std::span<char> into) const;
  void CheckUnchanged() const;

 private:
  Descriptor Open() const;
  Error Unreadable() const;
  FileStamp Stamp() const;

  std::filesystem::path path_;
  SourcePosition named_at_;
  Descriptor descriptor_;
  FileStamp stamp_;
};

}  // namespace weft::runtime
