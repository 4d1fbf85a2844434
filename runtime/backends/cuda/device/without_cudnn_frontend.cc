#include "runtime/backends/cuda/device/cudnn_check.h"
#include "runtime/backends/cuda/device/cudnn_graphs.h"

namespace weft::runtime {
namespace {

class NoGraphs final : public CudnnGraphs {
 public:
  std::vector<Candidate> ForConvolution(const compiler::Call&, const Addresses&, int64_t) override { return {}; }
  Candidate ForAttention(const compiler::Call&, const Addresses&, int64_t) override {
    return {kFusedAttention,
            []() -> CudaOperation { throw Unsupported("this weft was built without cudnn-frontend"); }};
  }
};

}  // namespace

std::unique_ptr<CudnnGraphs> OpenCudnnGraphs(cudnnHandle_t, const LibrarySettings&) {
  return std::make_unique<NoGraphs>();
}

int CudnnFrontendVersion() { return 0; }

std::optional<std::string> CheckWithCudnn(const compiler::Call&, int) { return std::nullopt; }

}  // namespace weft::runtime
