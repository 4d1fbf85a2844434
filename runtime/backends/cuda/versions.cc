#include <absl/strings/str_format.h>
#include <cublasLt.h>
#include <cufft.h>
#include <nccl.h>
#include <nvrtc.h>

#include "runtime/backends/cuda/device/cudnn_graphs.h"
#include "runtime/backends/devices.h"

namespace weft::runtime {

std::string CudaVersions() {
  const auto dotted = [](size_t version) {
    return absl::StrFormat("%d.%d.%d", version / 10000, version / 100 % 100, version % 100);
  };
  int nccl = 0;
  ncclGetVersion(&nccl);
  return absl::StrFormat("CUDA %d.%d, cuDNN %s, NCCL %s", CUDART_VERSION / 1000, CUDART_VERSION % 1000 / 10,
                         dotted(cudnnGetVersion()), dotted(nccl));
}

std::string LoadedCudaVersions() {
  int driver = 0, runtime = 0, nvrtc_major = 0, nvrtc_minor = 0, cufft = 0;
  cudaDriverGetVersion(&driver);
  cudaRuntimeGetVersion(&runtime);
  cufftGetVersion(&cufft);
  nvrtcVersion(&nvrtc_major, &nvrtc_minor);
  return absl::StrFormat("driver %d, runtime %d, NVRTC %d.%d, cuBLASLt %d, cuDNN %d, cudnn-frontend %d, cuFFT %d",
                         driver, runtime, nvrtc_major, nvrtc_minor, cublasLtGetVersion(), cudnnGetVersion(),
                         CudnnFrontendVersion(), cufft);
}

}  // namespace weft::runtime
