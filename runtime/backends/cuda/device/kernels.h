#pragma once

#include "runtime/backends/cuda/device/api.h"
#include "runtime/backends/cuda/device/nvrtc.h"

namespace weft::runtime {

// The kernels that have been compiled for one GPU, by their source.
class Kernels {
 public:
  Kernels(int compute_capability, int threads) : compute_capability_(compute_capability), threads_(threads) {}

  // Compiles many at once. An error in one shows only if it is loaded.
  void Compile(std::vector<std::string> sources);
  // Throws `Error` if it does not compile or load.
  cudaKernel_t Load(const std::string& source);

 private:
  struct Entry {
    CompiledKernel compiled;
    Owned<cudaLibrary_t, cudaLibraryUnload> module{};
    cudaKernel_t kernel = nullptr;
  };

  int compute_capability_, threads_;
  DiskCache cache_;
  absl::flat_hash_map<std::string, Entry> entries_;
};

// `arguments` has the address of each argument. Only a cooperative launch promises that all blocks run at once.
void LaunchKernel(cudaKernel_t kernel, int64_t blocks, std::span<void*> arguments, cudaStream_t stream,
                  bool is_cooperative = false);

}  // namespace weft::runtime
