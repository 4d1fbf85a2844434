#pragma once

#include "runtime/comm/communicator.h"
#include "runtime/formats/durable_files.h"
#include "runtime/formats/safetensors.h"

// Files of tensors that all ranks use and only the first one touches, so that they need share no file system. Each
// function is collective, and throws on all ranks or on none.
namespace weft::runtime {

// The returned checksum is valid on the first rank only.
FileSum WriteTensors(const Communicator& ranks, const std::filesystem::path& path, std::vector<TensorSource> tensors,
                     const std::string& preprocessing = "");

class SharedTensors {
 public:
  // Only the first rank's `path` is used.
  SharedTensors(const Communicator& ranks, const std::filesystem::path& path);

  std::optional<Tensor> Read(const std::string& name);

 private:
  const Communicator& ranks_;
  std::optional<SafetensorsFile> file_;
};

}  // namespace weft::runtime
