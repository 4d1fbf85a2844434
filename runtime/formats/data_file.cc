#include "runtime/formats/data_file.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>
#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <utility>

#include "base/host_memory.h"
#include "base/spelling.h"

namespace weft::runtime {
namespace {

std::string CannotRead(int code) { return "cannot be read: " + std::generic_category().message(code); }

std::string RelativePathHint(const std::filesystem::path& path) {
  std::error_code failure;
  const std::filesystem::path here = std::filesystem::current_path(failure);
  return path.is_absolute() || failure ? "" : "a relative path starts at the working directory, " + here.string();
}

}  // namespace

void DataFile::Close::operator()(gzFile_s* file) const { gzclose(file); }

DataFile::DataFile(std::filesystem::path path, SourcePosition named_at)
    : path_(std::move(path)), named_at_(std::move(named_at)), file_(gzopen(path_.c_str(), "rbe")) {
  if (!file_) {
    const int code = errno;
    throw Fault(CannotRead(code)).Hint(code == ENOENT ? RelativePathHint(path_) : "");
  }
  std::error_code unknown;
  const uintmax_t size = std::filesystem::file_size(path_, unknown);
  if (!unknown) size_on_disk_ = size;
}

Error DataFile::Fault(const std::string& predicate) const { return Error(named_at_, Subject() + " " + predicate); }

std::string DataFile::Subject() const { return "the data file " + Quoted(path_.string()); }

bool DataFile::IsCompressed() const { return gzdirect(file_.get()) == 0; }

std::string DataFile::ReadHeader(size_t size) {
  std::string header(size, '\0');
  if (Read(std::as_writable_bytes(std::span(header))) < size) throw Fault("is cut short: it ends inside its header");
  return header;
}

size_t DataFile::Read(std::span<std::byte> bytes) {
  const size_t count = gzfread(bytes.data(), 1, bytes.size(), file_.get());
  const int system_code = errno;
  int code = Z_OK;
  const char* const message = gzerror(file_.get(), &code);
  switch (code) {
    case Z_OK:
      return count;
    case Z_ERRNO:
      throw Fault(CannotRead(system_code));
    case Z_BUF_ERROR:
      throw Fault("is cut short: its gzip stream does not end");
    default:
      throw Fault(absl::StrCat("is a damaged gzip stream: ", absl::StripPrefix(message, path_.string() + ": ")));
  }
}

std::string DataFile::ReadRest(int64_t most_bytes) {
  std::string content;
  const auto check_size = [&](size_t bytes) {
    if (std::cmp_greater(bytes, most_bytes))
      throw Fault("is larger than the " + FormatBytes(most_bytes) + " that weft reads of such a file");
  };
  check_size(size_on_disk_);
  size_t size = 0;
  for (size_t room = size_on_disk_ + 1; size == content.size(); room = size + std::max(size, kBlockBytes)) {
    if (const auto shortfall = MemoryShortfall(static_cast<int64_t>(room))) throw Fault(*shortfall);
    content.resize(room);
    size += Read(std::as_writable_bytes(std::span(content)).subspan(size));
    check_size(size);
  }
  content.resize(size);
  return content;
}

std::vector<uint8_t> DataFile::ReadArray(std::span<const int64_t> dims) {
  // Report a header that promises more than the file can hold, even at deflate's best ratio, as damage.
  constexpr size_t kBestRatio = 1032;
  const int64_t count = CheckedProduct(dims).value_or(0);
  if (const auto shortfall = MemoryShortfall(count, 2);
      shortfall && std::cmp_less_equal(count, size_on_disk_ * kBestRatio))
    throw Fault(*shortfall);
  const std::string content = ReadRest();
  if (const std::optional<std::string> mismatch = SizeMismatch(dims, 1, content.size())) throw Fault(*mismatch);
  return {content.begin(), content.end()};
}

std::optional<std::string> SizeMismatch(std::span<const int64_t> dims, size_t entry_bytes, size_t bytes) {
  const std::optional<int64_t> count = CheckedProduct(dims);
  if (!count) return absl::StrCat("is damaged: no file can hold the dims in its header, ", DescribeDims(dims));
  if (bytes == *count * entry_bytes) return std::nullopt;
  if (bytes > *count * entry_bytes)
    return absl::StrCat("is damaged: it holds more than the dims in its header, ", DescribeDims(dims));
  return absl::StrCat("is cut short: its header gives dims ", DescribeDims(dims), ", which is ",
                      Counted(*count, "value"), ", but it holds ", bytes / entry_bytes);
}

}  // namespace weft::runtime
