#include "runtime/formats/entries.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>

#include "compiler/ir/elements.h"
#include "runtime/formats/half.h"

namespace weft::runtime {
namespace {

static_assert(std::endian::native == std::endian::little);

template <class Stored, class Value>
void DecodeEntries(const char* from, bool swaps, std::span<Value> into) {
  for (size_t i = 0; i < into.size(); ++i) {
    std::array<char, sizeof(Stored)> bytes{};
    std::memcpy(bytes.data(), from + i * sizeof(Stored), sizeof(Stored));
    if (swaps) std::ranges::reverse(bytes);
    into[i] = static_cast<Value>(static_cast<double>(std::bit_cast<Stored>(bytes)));
  }
}

template <class Stored>
constexpr EntryType Entries(std::string_view code, std::string_view safetensors_name) {
  return {code, safetensors_name, sizeof(Stored), DecodeEntries<Stored, float>, DecodeEntries<Stored, double>};
}

constexpr std::array kEntryTypes = {
    Entries<uint8_t>("b1", "BOOL"),   Entries<int8_t>("i1", "I8"),    Entries<int16_t>("i2", "I16"),
    Entries<int32_t>("i4", "I32"),    Entries<int64_t>("i8", "I64"),  Entries<uint8_t>("u1", "U8"),
    Entries<uint16_t>("u2", "U16"),   Entries<uint32_t>("u4", "U32"), Entries<uint64_t>("u8", "U64"),
    Entries<Half>("f2", "F16"),       Entries<float>("f4", "F32"),    Entries<double>("f8", "F64"),
    Entries<ir::BFloat16>("", "BF16")};

}  // namespace

const EntryType* EntryType::Of(std::string_view code) {
  const auto* found = std::ranges::find(kEntryTypes, code, &EntryType::code);
  return code.empty() || found == kEntryTypes.end() ? nullptr : found;
}

const EntryType* EntryType::OfSafetensors(std::string_view name) {
  const auto* found = std::ranges::find(kEntryTypes, name, &EntryType::safetensors_name);
  return found == kEntryTypes.end() ? nullptr : found;
}

void AppendValues(std::span<const double> values, ir::DType dtype, std::string& bytes) {
  bytes.reserve(bytes.size() + values.size() * ir::SizeOf(dtype));
  for (const double value : values) {
    if (dtype == ir::DType::kF64) {
      AppendBytes(value, bytes);
    } else {
      AppendBytes(static_cast<float>(value), bytes);
    }
  }
}

}  // namespace weft::runtime
