#include "runtime/backends/cuda/cudnn_check.h"
#include "runtime/backends/cuda/cudnn_graphs.h"

namespace weft::runtime {

std::unique_ptr<CudnnGraphs> OpenCudnnGraphs(cudnnHandle_t, Tuner&) { return nullptr; }

std::optional<std::string> CheckWithCudnn(const compiler::Call&, int) { return std::nullopt; }

}  // namespace weft::runtime
