#include <dlfcn.h>

#include <atomic>

#include "runtime/backends/devices.h"

namespace weft::runtime {
namespace {

std::atomic<bool> is_abandoned = false;

}  // namespace

// Asks the driver, because under a driver that is too old the CUDA runtime fails alike with or without a GPU.
bool HasNvidiaGpu() {
  constexpr int kStubLibrary = 34, kNoDevice = 100;  // Values of CUresult.
  void* driver = dlopen("libcuda.so.1", RTLD_LAZY);
  const auto start = reinterpret_cast<int (*)(unsigned)>(driver == nullptr ? nullptr : dlsym(driver, "cuInit"));
  const int status = start == nullptr ? kNoDevice : start(0);
  return status != kNoDevice && status != kStubLibrary;
}

void AbandonGpu() { is_abandoned = true; }
bool IsGpuAbandoned() { return is_abandoned; }

}  // namespace weft::runtime
