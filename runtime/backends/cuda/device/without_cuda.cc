#include "base/check.h"
#include "runtime/backends/cuda/device/cudnn_check.h"
#include "runtime/backends/cuda/device/nvrtc.h"
#include "runtime/backends/devices.h"

namespace weft::runtime {

std::optional<std::string> WhyNoCuda() { return "this weft was built without CUDA"; }

std::optional<compiler::Target> LocalGpu() { return std::nullopt; }

std::unique_ptr<Backend> MakeCudaBackend(const RunOptions&, int, const Communicator&, Verification) {
  throw InternalError(*WhyNoCuda());
}

std::optional<std::string> CheckWithCudnn(const compiler::Call&, int) { return std::nullopt; }

std::string CudaVersions() { return "not built"; }

bool HasNvrtc() { return false; }

std::optional<std::string> WhyNoKernelsFor(int) { return WhyNoCuda(); }

std::vector<CompiledKernel> CompileKernels(const std::vector<std::string>&, int, int, const DiskCache&) {
  throw InternalError(*WhyNoCuda());
}

}  // namespace weft::runtime
