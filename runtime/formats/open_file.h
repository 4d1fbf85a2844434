#pragma once

#include <filesystem>
#include <optional>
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

// Only so many data files stay open at once, since a data set may have more than a process can open.
class PermitToStayOpen {
 public:
  PermitToStayOpen();
  PermitToStayOpen(const PermitToStayOpen&) = delete;
  PermitToStayOpen& operator=(const PermitToStayOpen&) = delete;
  ~PermitToStayOpen();

  explicit operator bool() const { return is_granted_; }

 private:
  bool is_granted_;
};

// A data file that any thread may read. With a permit it stays open for the whole run, and renaming another file over
// it is harmless; otherwise each read opens it. It is not memory-mapped, since truncating a mapped file kills the
// process.
class OpenFile {
 public:
  OpenFile(std::filesystem::path path, SourcePosition named_at);

  const std::filesystem::path& path() const { return path_; }
  int64_t size() const { return stamp_.size; }

  // These throw `Error`.
  void Read(size_t offset, std::span<char> into) const;
  void CheckUnchanged() const;

 private:
  Descriptor Open() const;
  Error Unreadable() const;
  void ReadFrom(const Descriptor& file, size_t offset, std::span<char> into) const;

  std::filesystem::path path_;
  SourcePosition named_at_;
  PermitToStayOpen permit_;
  std::optional<Descriptor> descriptor_;
  FileStamp stamp_;
};

}  // namespace weft::runtime
