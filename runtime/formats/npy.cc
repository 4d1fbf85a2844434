#include "runtime/formats/npy.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include <algorithm>
#include <optional>
#include <ranges>
#include <string>
#include <utility>

#include "base/host_memory.h"
#include "base/spelling.h"
#include "runtime/formats/data_file.h"

namespace weft::runtime {
namespace {

Error BadHeader(const Bytes& file, const std::string& key) {
  return file.Fault(absl::StrCat("is damaged: its header has no valid ", Quoted(key)));
}

// The Python dictionary that follows the magic string, the version and its own length. Moves `offset` past it.
std::string ReadDictionary(const Bytes& file, size_t& offset) {
  constexpr size_t kLongest = 1 << 20;
  const auto take = [&](size_t count) {
    if (offset + count > file.size()) throw file.Fault("is cut short: it ends inside its header");
    std::string scratch;
    return std::string(file.Read(std::exchange(offset, offset + count), count, scratch));
  };
  if (const std::string magic = take(6); magic != "\x93NUMPY") {
    throw file.Fault("is not a NumPy .npy file")
        .Hint(magic.starts_with("PK") ? "it looks like a .npz archive, which the numpy_npz reader reads" : "");
  }
  const int version = static_cast<uint8_t>(take(2)[0]);
  if (version < 1 || version > 3) {
    throw file.Fault(absl::StrCat("has .npy format version ", version, ", but weft reads versions 1 to 3"));
  }
  const std::string length_bytes = take(version == 1 ? 2 : 4);
  size_t length = 0;
  for (const char byte : std::views::reverse(length_bytes)) length = length << 8 | static_cast<uint8_t>(byte);
  if (length > kLongest) throw file.Fault(absl::StrCat("is damaged: it claims a header of ", length, " bytes"));
  std::string dictionary = take(length);
  std::ranges::replace(dictionary, '"', '\'');
  return dictionary;
}

// The text from the start of the value of `key` onwards; empty if there is no such key.
absl::string_view ValueOf(absl::string_view dictionary, const std::string& key) {
  const std::string quoted = absl::StrCat("'", key, "'");
  const size_t start = dictionary.find(quoted);
  if (start == absl::string_view::npos) return {};
  absl::string_view rest = absl::StripLeadingAsciiWhitespace(dictionary.substr(start + quoted.size()));
  return absl::ConsumePrefix(&rest, ":") ? absl::StripLeadingAsciiWhitespace(rest) : absl::string_view();
}

// What lies between `open`, which must start `text`, and the next `close`.
std::optional<std::string> Enclosed(absl::string_view text, char open, char close) {
  const size_t end = text.find(close, 1);
  if (end == absl::string_view::npos || text.front() != open) return std::nullopt;
  return std::string(text.substr(1, end - 1));
}

std::vector<int64_t> ParseShape(absl::string_view value, const Bytes& file) {
  const std::optional<std::string> tuple = Enclosed(value, '(', ')');
  if (!tuple) throw BadHeader(file, "shape");
  std::vector<int64_t> dims;
  for (const absl::string_view item : absl::StrSplit(*tuple, ',', absl::SkipWhitespace())) {
    int64_t dim = 0;
    // Python 2 marks long integers with an L.
    if (!absl::SimpleAtoi(absl::StripSuffix(item, "L"), &dim) || dim < 0) throw BadHeader(file, "shape");
    dims.push_back(dim);
  }
  return dims;
}

class NpyFile final : public Array {
 public:
  explicit NpyFile(std::shared_ptr<const Bytes> bytes) : bytes_(std::move(bytes)) {
    const std::string dictionary = ReadDictionary(*bytes_, start_);
    ParseType(ValueOf(dictionary, "descr"));
    const absl::string_view order = ValueOf(dictionary, "fortran_order");
    is_fortran_ = absl::StartsWith(order, "True");
    if (!is_fortran_ && !absl::StartsWith(order, "False")) throw BadHeader(*bytes_, "fortran_order");
    dims_ = ParseShape(ValueOf(dictionary, "shape"), *bytes_);
    if (const auto mismatch = SizeMismatch(dims_, type_->size, bytes_->size() - start_)) throw bytes_->Fault(*mismatch);
    if (!dims_.empty() && dims_[0] > 0) width_ = *CheckedProduct(dims_) / dims_[0];
    // In Fortran order a row is scattered over the whole file, so load the file into memory if it fits.
    if (is_fortran_ && !bytes_->Held() && !MemoryShortfall(static_cast<int64_t>(bytes_->size())))
      bytes_ = bytes_->Hold();
  }

  const std::vector<int64_t>& dims() const override { return dims_; }
  const EntryType& type() const override { return *type_; }
  void ReadRow(int64_t row, int64_t first, std::span<double> into) const override { Read(row * width_ + first, into); }
  void ReadRow(int64_t row, int64_t first, std::span<float> into) const override { Read(row * width_ + first, into); }
  Error Fault(const std::string& predicate) const override { return bytes_->Fault(predicate); }

  // From this entry on, in row-major order.
  template <class Value>
  void Read(int64_t first, std::span<Value> into) const {
    std::string scratch;
    const auto decode = [&](int64_t position, std::span<Value> run) {
      type_->Decode(bytes_->Read(start_ + position * type_->size, run.size() * type_->size, scratch), swaps_, run);
    };
    if (!is_fortran_) return decode(first, into);
    for (int64_t i = 0; i < std::ssize(into); ++i) {
      int64_t position = 0, rest = first + i;
      for (const int64_t dim : std::views::reverse(dims_))
        position = position * dim + std::exchange(rest, rest / dim) % dim;
      decode(position, into.subspan(i, 1));
    }
  }

 private:
  void ParseType(absl::string_view value) {
    const std::optional<std::string> code = Enclosed(value, '\'', '\'');
    if ((!code || code->empty()) && !absl::StartsWith(value, "[")) throw BadHeader(*bytes_, "descr");
    type_ = EntryType::Of(code ? code->substr(1) : "");
    if (type_ == nullptr) {
      throw Fault(absl::StrCat("holds ", code ? Quoted(*code) : "structured",
                               " values, not booleans, integers or floats of up to 64 bits"))
          .Hint("save array.astype(numpy.float32) instead");
    }
    swaps_ = code->front() == '>';
  }

  std::shared_ptr<const Bytes> bytes_;
  size_t start_ = 0;
  const EntryType* type_ = nullptr;
  bool swaps_ = false, is_fortran_ = false;
  std::vector<int64_t> dims_;
  int64_t width_ = 0;
};

}  // namespace

std::shared_ptr<const Array> OpenNpy(std::shared_ptr<const Bytes> bytes) {
  return std::make_shared<NpyFile>(std::move(bytes));
}

NpyArray ReadNpy(const std::filesystem::path& path, const SourcePosition& named_at) {
  const NpyFile file(OpenBytes(path, named_at, kLargestAlwaysHeld));
  NpyArray array = {file.dims(), std::vector<double>(*CheckedProduct(file.dims()))};
  file.Read(0, std::span(array.values));
  return array;
}

void CheckGzippedNpyFits(const std::filesystem::path& path, const SourcePosition& named_at) {
  constexpr size_t kSmallFile = 1 << 16;
  // Skip pipes, since peeking would consume their first bytes.
  if (std::error_code unknown; !std::filesystem::is_regular_file(path, unknown)) return;
  DataFile file(path, named_at);
  if (file.size_on_disk() < 2 * kSmallFile || !file.IsCompressed()) return;
  const auto front = HoldBytes(file.ReadHeader(kSmallFile), file.Subject(), named_at);
  size_t start = 0;
  const std::string dictionary = ReadDictionary(*front, start);
  const std::string type = Enclosed(ValueOf(dictionary, "descr"), '\'', '\'').value_or("");
  const EntryType* entries = type.empty() ? nullptr : EntryType::Of(type.substr(1));
  if (entries == nullptr) return;
  const int64_t count = CheckedProduct(ParseShape(ValueOf(dictionary, "shape"), *front)).value_or(0);
  if (const auto shortfall = MemoryShortfall(count, static_cast<int64_t>(entries->size)))
    throw file.Fault(*shortfall).Hint("unpack it: a plain file is read in place");
}

std::string NpyHeader(const std::vector<int64_t>& dims, ir::DType dtype) {
  constexpr size_t kPreamble = 10, kAlignment = 64;
  std::string header = absl::StrCat("{'descr': '<f", dtype == ir::DType::kF64 ? 8 : 4,
                                    "', 'fortran_order': False, 'shape': (", absl::StrJoin(dims, ", "), ",), }");
  header.append(kAlignment - 1 - (kPreamble + header.size()) % kAlignment, ' ').push_back('\n');
  std::string bytes = "\x93NUMPY" + std::string{1, 0};
  AppendBytes(static_cast<uint16_t>(header.size()), bytes);
  return bytes + header;
}

std::string Npy(const Tensor& tensor, ir::DType dtype) {
  std::string bytes = NpyHeader(tensor.dims, dtype);
  AppendValues(tensor.values, dtype, bytes);
  return bytes;
}

}  // namespace weft::runtime
