#pragma once

#include "runtime/formats/array.h"
#include "runtime/formats/bytes.h"
#include "weft/weights_set.h"

// NumPy's .npy format, versions 1 to 3: booleans, integers and floats of up to 64 bits, in any order of bytes and axes.
namespace weft::runtime {

std::shared_ptr<const Array> OpenNpy(std::shared_ptr<const Bytes> bytes);

struct NpyArray {
  std::vector<int64_t> dims;
  std::vector<double> values;
};

// All of a file. Errors point at `named_at`, the line of the experiment that names it.
NpyArray ReadNpy(const std::filesystem::path& path, const SourcePosition& named_at);

// Throws `Error` if a gzipped file's header promises more than memory holds, before time is spent unpacking it.
void CheckGzippedNpyFits(const std::filesystem::path& path, const SourcePosition& named_at);

// What comes before the values of a .npy file.
std::string NpyHeader(const std::vector<int64_t>& dims, ir::DType dtype);
std::string Npy(const Tensor& tensor, ir::DType dtype);

}  // namespace weft::runtime
