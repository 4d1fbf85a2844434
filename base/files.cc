#include "base/files.h"

#include <absl/strings/str_cat.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <system_error>

#include "weft/error.h"

namespace weft {
namespace {

struct CloseFile {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, CloseFile>;

Error SystemError(const std::filesystem::path& path, const char* verb, int code) {
  return Error({path.string()}, absl::StrCat("cannot ", verb, " the file: ", std::generic_category().message(code)));
}

bool Write(std::FILE* file, std::string_view content) {
  return std::fwrite(content.data(), 1, content.size(), file) == content.size() && std::fflush(file) == 0;
}

}  // namespace

std::string ReadFile(const std::filesystem::path& path, size_t limit) {
  const File file(std::fopen(path.c_str(), "rb"));
  if (!file) throw SystemError(path, "read", errno);
  const auto check_size = [&](uintmax_t size) {
    if (size > limit)
      throw Error({path.string()},
                  absl::StrCat("the file has more than the ", limit >> 20, " MiB that weft reads of its kind"));
  };
  if (std::error_code unknown; std::filesystem::is_regular_file(path, unknown))
    check_size(std::filesystem::file_size(path, unknown));
  std::string content;
  std::array<char, 1 << 16> block{};
  while (const size_t count = std::fread(block.data(), 1, block.size(), file.get())) {
    check_size(content.size() + count);  // A pipe has no size beforehand.
    content.append(block.data(), count);
  }
  if (std::ferror(file.get()) != 0) throw SystemError(path, "read", errno);
  return content;
}

void ReplaceFile(const std::filesystem::path& path, std::string_view content) {
  std::error_code ignored;
  if (std::filesystem::is_other(path, ignored)) {  // A device or pipe must be written, not replaced.
    const File file(std::fopen(path.c_str(), "wb"));
    if (!file || !Write(file.get(), content)) throw SystemError(path, "write", errno);
    return;
  }
  const std::filesystem::path resolved = std::filesystem::weakly_canonical(path, ignored);
  const std::filesystem::path& target = resolved.empty() ? path : resolved;
  const std::string temporary = absl::StrCat(target.string(), ".", getpid(), ".tmp");
  const File file(std::fopen(temporary.c_str(), "wb"));
  // Keep the old file's permissions. Some file systems have none, so a failure is ignored.
  if (struct stat earlier{}; file && stat(target.c_str(), &earlier) == 0) {
    fchmod(fileno(file.get()), earlier.st_mode & ACCESSPERMS);
  }
  if (file && Write(file.get(), content) && fsync(fileno(file.get())) == 0 &&
      std::rename(temporary.c_str(), target.c_str()) == 0) {
    return;
  }
  const int code = errno;
  std::filesystem::remove(temporary, ignored);
  throw SystemError(path, "write", code);
}

}  // namespace weft
