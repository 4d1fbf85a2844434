#include "runtime/formats/open_file.h"

#include <absl/strings/str_cat.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>

#include "base/spelling.h"

namespace weft::runtime {
namespace {

FileStamp StampOf(const struct stat& status) { return {status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec}; }

FileStamp StampOf(const Descriptor& file) {
  struct stat status = {};
  return fstat(file.get(), &status) == 0 ? StampOf(status) : FileStamp();
}

constexpr int kMostFilesStayingOpen = 128;
std::atomic<int> files_staying_open = 0;

}  // namespace

FileStamp FileStamp::Of(const std::filesystem::path& path) {
  struct stat status = {};
  return stat(path.c_str(), &status) == 0 ? StampOf(status) : FileStamp();
}

Error FileHasChanged(const std::filesystem::path& path, const SourcePosition& named_at) {
  return Error(named_at, absl::StrCat("the data file ", Quoted(path), " has changed while it was in use"))
      .Hint("write new data to another file");
}

PermitToStayOpen::PermitToStayOpen() : is_granted_(++files_staying_open <= kMostFilesStayingOpen) {
  if (!is_granted_) --files_staying_open;
}

PermitToStayOpen::~PermitToStayOpen() {
  if (is_granted_) --files_staying_open;
}

OpenFile::OpenFile(std::filesystem::path path, SourcePosition named_at)
    : path_(std::move(path)), named_at_(std::move(named_at)), descriptor_(Open()), stamp_(StampOf(*descriptor_)) {
  if (!permit_) descriptor_.reset();
}

Descriptor OpenFile::Open() const {
  const int number = open(path_.c_str(), O_RDONLY | O_CLOEXEC);
  if (number < 0) throw Unreadable();
  return Descriptor(number);
}

void OpenFile::Read(size_t offset, std::span<char> into) const {
  if (descriptor_) return ReadFrom(*descriptor_, offset, into);
  const Descriptor file = Open();
  if (StampOf(file) != stamp_) throw FileHasChanged(path_, named_at_);
  ReadFrom(file, offset, into);
}

void OpenFile::ReadFrom(const Descriptor& file, size_t offset, std::span<char> into) const {
  while (!into.empty()) {
    const ssize_t count = pread(file.get(), into.data(), into.size(), static_cast<off_t>(offset));
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) throw count == 0 ? FileHasChanged(path_, named_at_) : Unreadable();
    offset += count;
    into = into.subspan(count);
  }
}

void OpenFile::CheckUnchanged() const {
  if ((descriptor_ ? StampOf(*descriptor_) : FileStamp::Of(path_)) != stamp_) throw FileHasChanged(path_, named_at_);
}

Error OpenFile::Unreadable() const {
  const std::string cause = std::generic_category().message(errno);
  return Error(named_at_, absl::StrCat("the data file ", Quoted(path_), " cannot be read: ", cause));
}

}  // namespace weft::runtime
