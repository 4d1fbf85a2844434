#pragma once

#include <span>
#include <string>
#include <string_view>

#include "compiler/ir/type.h"

namespace weft::runtime {

// How an array stores its numbers.
struct EntryType {
  std::string_view code;              // NumPy's, such as "f4". Empty for bfloat16, which NumPy lacks.
  std::string_view safetensors_name;  // Such as "F32".
  size_t size;
  void (*to_floats)(const char*, bool, std::span<float>);
  void (*to_doubles)(const char*, bool, std::span<double>);

  // These return null for a type that weft does not read.
  static const EntryType* Of(std::string_view code);
  static const EntryType* OfSafetensors(std::string_view name);

  bool IsInt16() const { return code == "i2" || code == "u2"; }
  // Whether converting to float may lose precision.
  bool IsWide() const { return size >= sizeof(float) && code != "f4"; }

  // `swaps` means that the data is big-endian.
  void Decode(std::span<const char> from, bool swaps, std::span<float> into) const {
    to_floats(from.data(), swaps, into);
  }
  void Decode(std::span<const char> from, bool swaps, std::span<double> into) const {
    to_doubles(from.data(), swaps, into);
  }
};

template <class Number>
void AppendBytes(Number number, std::string& bytes) {
  bytes.append(reinterpret_cast<const char*>(&number), sizeof number);
}

// As float64 if that is the `dtype`, and otherwise as float32.
void AppendValues(std::span<const double> values, ir::DType dtype, std::string& bytes);

}  // namespace weft::runtime
