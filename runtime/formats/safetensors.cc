#include "runtime/formats/safetensors.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <cstring>
#include <fstream>
#include <sstream>

#include "base/check.h"
#include "base/host_memory.h"
#include "base/spelling.h"
#include "compiler/ir/elements.h"
#include "runtime/formats/data_file.h"
#include "runtime/formats/entries.h"

namespace weft::runtime {
namespace {

using nlohmann::json;

static_assert(std::endian::native == std::endian::little);

constexpr const char* kMetadata = "__metadata__";
constexpr const char *kVersionKey = "weft_format_version", *kVersion = "1";
constexpr const char* kPreprocessing = "weft_preprocessing";
constexpr int64_t kLengthBytes = 8;
constexpr int64_t kLongestHeader = 100'000'000;  // The reference library's limit.

// In the order of `ir::DType`.
constexpr std::array kDTypeNames = {"BOOL", "I32", "I64", "BF16", "F32", "F64"};

std::vector<double> Decode(const EntryType& type, const std::string& bytes) {
  std::vector<double> values(bytes.size() / type.size);
  type.Decode(bytes, /*swaps=*/false, std::span(values));
  return values;
}

std::string Encode(const std::vector<double>& values, ir::DType dtype) {
  std::string bytes(values.size() * ir::SizeOf(dtype), '\0');
  ir::WithElementType(dtype, [&]<class T>(T) {
    for (size_t i = 0; i < values.size(); ++i) {
      const auto stored = static_cast<T>(values[i]);
      std::memcpy(&bytes[i * sizeof stored], &stored, sizeof stored);
    }
  });
  return bytes;
}

std::string EscapedKey(const std::string& name) { return "\\" + absl::CHexEscape(name); }

std::string NameOfKey(const std::string& key);

// A key must be UTF-8, and neither the reserved one nor that of another name.
bool NeedsEscapedKey(const std::string& name) {
  const auto dump = [&](json::error_handler_t handler) { return json(name).dump(-1, ' ', false, handler); };
  const bool is_utf8 = dump(json::error_handler_t::replace) == dump(json::error_handler_t::ignore);
  return !is_utf8 || name == kMetadata || NameOfKey(name) != name;
}

std::string KeyOf(const std::string& name) { return NeedsEscapedKey(name) ? EscapedKey(name) : name; }

// The recursion is shallow: each level halves the backslashes at the start.
std::string NameOfKey(const std::string& key) {
  std::string name;
  const bool is_escaped = key.starts_with('\\') && absl::CUnescape(key.substr(1), &name) && EscapedKey(name) == key;
  return is_escaped && NeedsEscapedKey(name) ? name : key;
}

}  // namespace

void WriteSafetensors(std::vector<TensorSource> tensors, absl::FunctionRef<void(std::string_view)> write,
                      const std::string& preprocessing) {
  // Sort by decreasing element size, which keeps every tensor aligned.
  std::ranges::sort(tensors, {}, [](const TensorSource& tensor) {
    return std::pair(-ir::SizeOf(tensor.type.dtype), std::string_view(tensor.name));
  });
  json header = {{kMetadata, {{kVersionKey, kVersion}}}};
  if (!preprocessing.empty()) header[kMetadata][kPreprocessing] = preprocessing;
  int64_t end = 0;
  for (const auto& [name, type, values] : tensors) {
    header[KeyOf(name)] = {{"dtype", kDTypeNames[static_cast<int>(type.dtype)]},
                           {"shape", std::vector(type.dims.begin(), type.dims.end())},
                           {"data_offsets", {end, end + type.bytes()}}};
    end += type.bytes();
  }
  Check(header.size() == tensors.size() + 1, "two stored tensors have one name");
  std::string text = header.dump();
  text.append((kLengthBytes - text.size() % kLengthBytes) % kLengthBytes, ' ');
  write(Encode({static_cast<double>(text.size())}, ir::DType::kI64) + text);
  for (const auto& [name, type, values] : tensors) {
    const std::string bytes = Encode(values(), type.dtype);
    Check(std::ssize(bytes) == type.bytes(), "a stored tensor has the wrong size");
    write(bytes);
  }
}

SafetensorsFile::SafetensorsFile(const std::filesystem::path& path)
    : name_(path), file_(std::make_unique<std::ifstream>(path, std::ios::binary)) {
  if (!*file_) throw Fault("cannot be read: " + std::generic_category().message(errno));
  ReadHeader();
}

SafetensorsFile::SafetensorsFile(std::string content, std::string name)
    : name_(std::move(name)), file_(std::make_unique<std::istringstream>(std::move(content))) {
  ReadHeader();
}

void SafetensorsFile::ReadHeader() try {
  const int64_t size = file_->seekg(0, std::ios::end).tellg();
  const double length = Decode(*EntryType::OfSafetensors("U64"), ReadBytes(0, kLengthBytes))[0];
  if (length > static_cast<double>(std::min(kLongestHeader, size - kLengthBytes)))
    throw Fault("is not a safetensors file, or is cut short: its header would be longer than the file");
  const int64_t start = kLengthBytes + static_cast<int64_t>(length);
  const json header = json::parse(ReadBytes(kLengthBytes, start));
  for (const auto& [name, entry] : header.get_ref<const json::object_t&>()) {
    if (name == kMetadata && entry.is_object()) {
      if (entry.value(kVersionKey, kVersion) != kVersion)
        throw Fault("comes from a later release").Hint("use a newer weft");
      preprocessing_ = entry.value(kPreprocessing, "");
    }
    if (name == kMetadata) continue;
    const auto [begin, end] = entry.at("data_offsets").get<std::array<int64_t, 2>>();
    if (begin < 0 || end < begin || end > size - start)
      throw Fault(absl::StrCat("is cut short or damaged: the tensor ", Quoted(name), " lies outside it"));
    entries_[name] = {entry.at("dtype").get<std::string>(), entry.at("shape").get<std::vector<int64_t>>(),
                      start + begin, start + end};
  }
} catch (const json::exception&) {
  throw Fault("is not a safetensors file: its header is malformed");
}

std::optional<Tensor> SafetensorsFile::Read(const std::string& name) {
  const auto found = entries_.find(KeyOf(name));
  if (found == entries_.end()) return std::nullopt;
  return Read(name, found->second);
}

WeightsSet SafetensorsFile::ReadAll() {
  int64_t count = 0;
  for (const auto& [key, entry] : entries_) {
    // A shape that its bytes cannot fill is reported as such below.
    if (std::ranges::all_of(entry.dims, [](int64_t dim) { return dim >= 0; }))
      count += std::min(CheckedProduct(entry.dims).value_or(0), entry.end - entry.begin);
  }
  if (const auto shortfall = MemoryShortfall(count, sizeof(double))) throw Fault(*shortfall);
  WeightsSet all = {{}, preprocessing_};
  for (const auto& [key, entry] : entries_) {
    const std::string name = NameOfKey(key);
    all.tensors[name] = EntryType::OfSafetensors(entry.dtype) != nullptr ? Read(name, entry) : Tensor{entry.dims, {}};
  }
  return all;
}

Tensor SafetensorsFile::Read(const std::string& name, const Entry& entry) {
  const auto& [dtype, dims, begin, end] = entry;
  const EntryType* type = EntryType::OfSafetensors(dtype);
  if (type == nullptr)
    throw Fault(absl::StrCat("holds ", Quoted(name), " as ", Quoted(dtype), ", which weft cannot read"));
  const bool has_negative = std::ranges::any_of(dims, [](int64_t dim) { return dim < 0; });
  const std::optional<int64_t> count = has_negative ? std::nullopt : CheckedProduct(dims);
  if (!count || *count * static_cast<int64_t>(type->size) != end - begin) {
    throw Fault(absl::StrCat("is damaged: the tensor ", Quoted(name), " of shape ", DescribeDims(dims), " has ",
                             end - begin, " bytes"));
  }
  return Tensor{dims, Decode(*type, ReadBytes(begin, end))};
}

std::string SafetensorsFile::ReadBytes(int64_t begin, int64_t end) {
  std::string bytes(end - begin, '\0');
  if (!file_->seekg(begin).read(bytes.data(), end - begin)) throw Fault("is cut short, or cannot be read");
  return bytes;
}

Error SafetensorsFile::Fault(const std::string& predicate) const {
  return Error({}, absl::StrCat(Quoted(name_), " ", predicate));
}

}  // namespace weft::runtime
