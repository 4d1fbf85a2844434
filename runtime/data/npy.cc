#include "runtime/data/npy.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include <algorithm>
#include <array>
#include <bit>
#include <optional>
#include <ranges>
#include <string>
#include <utility>

#include "proto/spelling.h"

namespace weft::runtime {
namespace {

static_assert(std::endian::native == std::endian::little, "values are read without swapping bytes");

Error BadHeader(const DataFile& file, const std::string& key) {
  return file.Fault(absl::StrCat("is damaged: its header has no valid ", proto::Quoted(key)));
}

// The Python dictionary that follows the magic string, the version and its own length.
std::string ReadDictionary(DataFile& file) {
  constexpr size_t kLongest = 1 << 20;
  const std::string magic = file.ReadHeader(6);
  if (magic != "\x93NUMPY") {
    throw file.Fault("is not a NumPy .npy file")
        .Hint(magic.starts_with("PK") ? "it looks like a .npz archive; write one array with numpy.save" : "");
  }
  const int version = static_cast<uint8_t>(file.ReadHeader(2)[0]);
  if (version < 1 || version > 3) {
    throw file.Fault(absl::StrCat("has .npy format version ", version, ", but weft reads versions 1 to 3"));
  }
  const std::string length_bytes = file.ReadHeader(version == 1 ? 2 : 4);
  size_t length = 0;
  for (const char byte : std::views::reverse(length_bytes)) length = length << 8 | static_cast<uint8_t>(byte);
  if (length > kLongest) throw file.Fault(absl::StrCat("is damaged: it claims a header of ", length, " bytes"));
  std::string dictionary = file.ReadHeader(length);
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

// NumPy's name for a type code: "int32" for "<i4".
std::string TypeName(const std::string& code) {
  constexpr std::array<std::pair<char, const char*>, 4> kKinds = {
      {{'i', "int"}, {'u', "uint"}, {'f', "float"}, {'c', "complex"}}};
  uint32_t bytes = 0;
  if (code.size() >= 3 && absl::SimpleAtoi(code.substr(2), &bytes)) {
    for (const auto& [letter, name] : kKinds) {
      if (code[1] == letter) return absl::StrCat(code[0] == '>' ? "big-endian " : "", name, 8 * bytes);
    }
  }
  return code == "|b1" ? "bool" : proto::Quoted(code);
}

bool ParseIsFloat64(absl::string_view value, const DataFile& file) {
  const std::optional<std::string> code = Enclosed(value, '\'', '\'');
  if (code == "<f4" || code == "<f8") return code == "<f8";
  if (!code && !absl::StartsWith(value, "[")) throw BadHeader(file, "descr");
  throw file.Fault(absl::StrCat("holds ", code ? TypeName(*code) : "structured", " values, not float32 or float64"))
      .Hint("save array.astype(numpy.float32) instead");
}

void CheckCOrder(absl::string_view value, const DataFile& file) {
  if (absl::StartsWith(value, "False")) return;
  if (!absl::StartsWith(value, "True")) throw BadHeader(file, "fortran_order");
  throw file.Fault("is in Fortran order, not C order").Hint("save numpy.ascontiguousarray(array) instead");
}

std::vector<int64_t> ParseShape(absl::string_view value, const DataFile& file) {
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

}  // namespace

NpyHeader ReadNpyHeader(DataFile& file) {
  const std::string dictionary = ReadDictionary(file);
  const bool is_float64 = ParseIsFloat64(ValueOf(dictionary, "descr"), file);
  CheckCOrder(ValueOf(dictionary, "fortran_order"), file);
  return {ParseShape(ValueOf(dictionary, "shape"), file), is_float64};
}

NpyArray ReadNpy(const std::filesystem::path& path, const SourcePosition& named_at) {
  DataFile file(path, named_at);
  const NpyHeader header = ReadNpyHeader(file);
  return {header.dims, ReadNpyValues<double>(file, header)};
}

}  // namespace weft::runtime
