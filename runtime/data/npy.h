#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

#include "runtime/data/data_file.h"
#include "weft/error.h"

// NumPy's .npy format, versions 1 to 3: little-endian float32 or float64 in C order. Anything else is an `Error`.
namespace weft::runtime {

struct NpyArray {
  std::vector<int64_t> dims;
  std::vector<double> values;
};

// Errors point at `named_at`, the line of the experiment that names the file.
NpyArray ReadNpy(const std::filesystem::path& path, const SourcePosition& named_at);

struct NpyHeader {
  std::vector<int64_t> dims;
  bool is_float64 = false;
};

// The two halves of `ReadNpy`, for callers that check the dims first or keep another type.
NpyHeader ReadNpyHeader(DataFile& file);

template <typename Value>
std::vector<Value> ReadNpyValues(DataFile& file, const NpyHeader& header) {
  return header.is_float64 ? file.ReadArray<double, Value>(header.dims) : file.ReadArray<float, Value>(header.dims);
}

}  // namespace weft::runtime
