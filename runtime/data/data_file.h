#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "weft/error.h"

struct gzFile_s;  // NOLINT(readability-identifier-naming): zlib names it.

namespace weft::runtime {

// The product of non-negative `dims`; nothing if that many doubles could not be addressed.
std::optional<int64_t> CheckedProduct(std::span<const int64_t> dims);
// "[3, 4]".
std::string DescribeDims(std::span<const int64_t> dims);

// A file, plain or gzip, read from front to back. Its errors point at the line of the experiment that names it.
class DataFile {
 public:
  DataFile(std::filesystem::path path, SourcePosition named_at);

  // An error that reads "<this file> <predicate>".
  Error Fault(const std::string& predicate) const;

  std::string ReadHeader(size_t size);

  // Reads the rest of the file, which must be exactly an array of `Stored` with these dims.
  template <typename Stored, typename Value = Stored>
  std::vector<Value> ReadArray(std::span<const int64_t> dims);

 private:
  struct Close {
    void operator()(gzFile_s* file) const;
  };
  static constexpr size_t kBlockBytes = 1 << 18;

  // Fills `bytes`, unless the file ends first. Returns the number read.
  size_t Read(std::span<std::byte> bytes);
  size_t EntryCount(std::span<const int64_t> dims) const;
  Error CutShort(std::span<const int64_t> dims, size_t entries_found) const;
  void ExpectEnd(std::span<const int64_t> dims);

  std::filesystem::path path_;
  SourcePosition named_at_;
  std::unique_ptr<gzFile_s, Close> file_;
  size_t size_on_disk_ = 0;
};

template <typename Stored, typename Value>
std::vector<Value> DataFile::ReadArray(std::span<const int64_t> dims) {
  const size_t count = EntryCount(dims);
  // A damaged header may promise any size, so memory follows what the file really holds.
  std::vector<Value> values;
  values.reserve(std::min(count, size_on_disk_ / sizeof(Stored)));
  std::vector<Stored> block(kBlockBytes / sizeof(Stored));
  while (values.size() < count) {
    const std::span wanted = std::span(block).first(std::min(block.size(), count - values.size()));
    const size_t found = Read(std::as_writable_bytes(wanted)) / sizeof(Stored);
    if (found < wanted.size()) throw CutShort(dims, values.size() + found);
    values.insert(values.end(), wanted.begin(), wanted.end());
  }
  ExpectEnd(dims);
  return values;
}

}  // namespace weft::runtime
