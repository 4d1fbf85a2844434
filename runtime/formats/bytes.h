#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "weft/error.h"

namespace weft::runtime {

// The content of a data file, or of a part of one, which any thread may read at any place.
class Bytes {
 public:
  // `subject` starts each message, and `named_at` is the line of the experiment that names the file.
  Bytes(std::string subject, SourcePosition named_at) : subject_(std::move(subject)), named_at_(std::move(named_at)) {}
  virtual ~Bytes() = default;

  virtual size_t size() const = 0;
  // Reads a range, which must be in bounds. The result may point into `scratch`.
  virtual std::string_view Read(size_t offset, size_t count, std::string& scratch) const = 0;

  // The whole content, if it is in memory.
  virtual std::optional<std::string_view> Held() const { return std::nullopt; }
  // Returns an in-memory copy.
  std::shared_ptr<const Bytes> Hold() const;

  Error Fault(const std::string& predicate) const { return Error(named_at_, subject_ + " " + predicate); }

 private:
  std::string subject_;
  SourcePosition named_at_;
};

// A data set of up to this size is always read into memory.
inline constexpr int64_t kLargestAlwaysHeld = 64 << 20;

// A plain file of more than `most_held` bytes is read in place, so that it may be larger than memory.
std::shared_ptr<const Bytes> OpenBytes(const std::filesystem::path& path, const SourcePosition& named_at,
                                       int64_t most_held);

std::shared_ptr<const Bytes> HoldBytes(std::string content, std::string subject, const SourcePosition& named_at);

}  // namespace weft::runtime
