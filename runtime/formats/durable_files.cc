#include "runtime/formats/durable_files.h"

#include <absl/strings/str_cat.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <chrono>
#include <thread>
#include <utility>

#include "base/spelling.h"
#include "weft/error.h"

namespace weft::runtime {
namespace {

Error SystemError(const char* verb, const std::filesystem::path& path) {
  const std::string reason = std::generic_category().message(errno);
  return Error({}, absl::StrCat("cannot ", verb, " ", Quoted(path), ": ", reason));
}

int Open(const std::filesystem::path& path, int flags, const char* verb) {
  const int descriptor = open(path.c_str(), flags | O_CLOEXEC, 0666);
  if (descriptor < 0) throw SystemError(verb, path);
  return descriptor;
}

}  // namespace

void FileSum::Add(std::string_view content) {
  if (content.empty()) return;  // Given a null pointer, zlib would reset the checksum.
  bytes += std::ssize(content);
  crc32 = crc32_z(crc32, reinterpret_cast<const Bytef*>(content.data()), content.size());
}

NewFile::NewFile(std::filesystem::path path)
    : path_(std::move(path)), descriptor_(Open(path_, O_WRONLY | O_CREAT | O_TRUNC, "write")) {}

NewFile::~NewFile() {
  if (descriptor_ >= 0) close(descriptor_);
}

void NewFile::Write(std::string_view content) {
  sum_.Add(content);
  while (!content.empty()) {
    const ssize_t written = write(descriptor_, content.data(), content.size());
    if (written < 0 && errno != EINTR) throw SystemError("write", path_);
    content.remove_prefix(std::max<ssize_t>(0, written));
  }
}

FileSum NewFile::Finish() {
  // A network file system may report a full disk only at fsync or close.
  if (fsync(descriptor_) != 0 || close(std::exchange(descriptor_, -1)) != 0) throw SystemError("write", path_);
  return sum_;
}

FileSum WriteNewFile(const std::filesystem::path& path, std::string_view content) {
  NewFile file(path);
  file.Write(content);
  return file.Finish();
}

FileSum SumOfFile(const std::filesystem::path& path, int64_t most_bytes) {
  constexpr int64_t kBlockBytes = 1 << 20;
  const Descriptor file(Open(path, O_RDONLY, "read"));
  const int64_t size = lseek(file.get(), 0, SEEK_END);
  const int64_t gap = size <= most_bytes ? 0 : size / (most_bytes / kBlockBytes) - kBlockBytes;
  FileSum sum;
  std::string block(kBlockBytes, '\0');
  for (int64_t start = 0; start < size;) {
    const ssize_t count = pread(file.get(), block.data(), block.size(), start);
    if (count < 0) throw SystemError("read", path);
    if (count == 0) break;
    sum.Add({block.data(), static_cast<size_t>(count)});
    start += count + gap;
  }
  return {size, sum.crc32};
}

bool Exists(const std::filesystem::path& path) {
  std::error_code failure;
  const bool exists = std::filesystem::exists(path, failure);
  if (failure) throw Error({}, absl::StrCat("cannot read ", Quoted(path), ": ", failure.message()));
  return exists;
}

void SyncDirectory(const std::filesystem::path& path) {
  const Descriptor directory(Open(path, O_RDONLY | O_DIRECTORY, "open"));
  // Some file systems cannot sync a directory, and say so with EINVAL.
  if (fsync(directory.get()) != 0 && errno != EINVAL) throw SystemError("write", path);
}

FileLock::FileLock(const std::filesystem::path& path) : descriptor_(Open(path, O_RDWR | O_CREAT, "write")) {
  using namespace std::chrono_literals;
  const auto deadline = std::chrono::steady_clock::now() + 5s;
  while (flock(descriptor_.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    if (std::chrono::steady_clock::now() > deadline) {
      throw Error({}, "another job is writing to " + Quoted(path.parent_path()))
          .Hint("wait until it ends, or give this one another directory");
    }
    std::this_thread::sleep_for(50ms);
  }
}

}  // namespace weft::runtime
