#include "runtime/backends/disk_cache.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <zlib.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <mutex>
#include <random>
#include <vector>

#include "base/counter_random.h"
#include "base/files.h"
#include "weft/error.h"

namespace weft::runtime {
namespace {

constexpr std::string_view kMagic = "weft cache ";

// An entry is this line, the key, the value, and the CRC-32 of all that in eight hexadecimal digits.
std::string Heading(const std::string& key) {
  return absl::StrCat(std::string(kMagic), "1, key of ", key.size(), "\n", key);
}

constexpr size_t kChecksumSize = 8, kNameSize = 16;
std::string Checksum(std::string_view text) {
  return absl::StrFormat("%08x", crc32_z(0, reinterpret_cast<const Bytef*>(text.data()), text.size()));
}

}  // namespace

std::filesystem::path DiskCache::DefaultFolder() {
  if (const char* own = std::getenv("WEFT_CACHE_DIR")) return own;
  for (const auto& [variable, below] : {std::pair("XDG_CACHE_HOME", "weft"), {"HOME", ".cache/weft"}}) {
    if (const char* base = std::getenv(variable); base != nullptr && *base == '/')
      return std::filesystem::path(base) / below;
  }
  return {};
}

std::filesystem::path DiskCache::FileOf(const std::string& key) const {
  return folder_ / absl::StrFormat("%016x", MixName(0, scope_ + key));
}

std::optional<std::string> DiskCache::Find(const std::string& key) const {
  if (folder_.empty()) return std::nullopt;
  std::string entry;
  try {
    entry = ReadFile(FileOf(key));
  } catch (const Error&) {
    return std::nullopt;
  }
  std::error_code read_only;
  std::filesystem::last_write_time(FileOf(key), std::filesystem::file_time_type::clock::now(), read_only);
  const std::string heading = Heading(scope_ + key);
  if (entry.size() < heading.size() + kChecksumSize || !entry.starts_with(heading)) return std::nullopt;
  const std::string_view checked = std::string_view(entry).substr(0, entry.size() - kChecksumSize);
  return entry.ends_with(Checksum(checked)) ? std::optional<std::string>(checked.substr(heading.size())) : std::nullopt;
}

// Not `ReplaceFile`: the checksum makes its fsync needless, and ranks on several nodes may share a process id.
bool DiskCache::Keep(const std::string& key, const std::string& value) const {
  if (folder_.empty()) return false;
  std::error_code failure;
  std::filesystem::create_directories(folder_, failure);
  static std::once_flag pruned;
  std::call_once(pruned, [&] { Prune(); });
  std::random_device random;
  const std::filesystem::path file = FileOf(key),
                              draft = absl::StrFormat("%s.%08x%08x", file.string(), random(), random());
  const std::string entry = Heading(scope_ + key) + value;
  std::ofstream out(draft, std::ios::binary);
  out << entry << Checksum(entry);
  out.close();
  if (out) std::filesystem::rename(draft, file, failure);
  if (out && !failure) return true;
  std::filesystem::remove(draft, failure);
  return false;
}

void DiskCache::Prune(uintmax_t most_bytes) const {
  std::vector<std::tuple<std::filesystem::file_time_type, uintmax_t, std::filesystem::path>> entries;
  std::error_code gone;
  uintmax_t total = 0;
  for (std::filesystem::directory_iterator file(folder_, gone), end; file != end; file.increment(gone)) {
    const std::string stem = file->path().stem();
    if (stem.size() != kNameSize || !std::ranges::all_of(stem, absl::ascii_isxdigit)) continue;
    const uintmax_t size = file->file_size(gone);
    if (gone) continue;
    entries.emplace_back(file->last_write_time(gone), size, file->path());
    total += size;
  }
  if (total <= most_bytes) return;
  std::ranges::sort(entries, std::greater());
  uintmax_t newer = 0;
  for (const auto& [used, size, path] : entries) {
    // The folder may also hold the user's files, which must not be removed whatever their names.
    std::string start(kMagic.size(), '\0');
    if (!std::ifstream(path).read(start.data(), std::ssize(start)) || start != kMagic) continue;
    newer += size;
    if (newer > most_bytes) std::filesystem::remove(path, gone);
  }
}

DiskCache DiskCache::Within(const std::string& scope) const {
  DiskCache inner = *this;
  inner.scope_ += scope;
  return inner;
}

}  // namespace weft::runtime
