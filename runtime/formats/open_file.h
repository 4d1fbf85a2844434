#pragma once

#include <filesystem>
#include <span>

#include "base/process.h"
#include "weft/error.h"

namespace weft::runtime {

// What tells a file from the same one after it has been written to.
struct FileStamp {
  int64_t size = -1, seconds = 0, nanoseconds = 0;

  static FileStamp Of(const std::filesystem::path& path);
  bool operator==(const FileStamp&) const = default;
};

Error FileHasChanged(const std::filesystem::path& path, const SourcePosition& named_at);

// A data file that is read for as long as the run lasts, by any thread. Giving its name to another file does no harm.
// It is not mapped, since a mapped file that is cut short kills the process.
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
