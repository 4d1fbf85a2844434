#pragma once

#include "runtime/formats/data_file.h"
#include "runtime/formats/npy.h"

// NumPy's .npz format: a zip archive of .npy files.
namespace weft::runtime {

bool HasNpzMember(const DataFile& file, const std::string& key);

// The array `key` of an archive. An uncompressed one of more than `most_held` bytes stays in the file. Throws
// `Error` at `at`, with the `hint` if there is no such array.
std::shared_ptr<const Array> OpenNpzMember(const DataFile& file, const std::string& key, const SourcePosition& at,
                                           int64_t most_held, const std::string& hint);

// An archive of one array.
std::string Npz(const std::string& key, const Tensor& tensor, ir::DType dtype);

}  // namespace weft::runtime
