#include <absl/strings/str_cat.h>
#include <cudnn.h>

#include <limits>

#include "runtime/backends/cuda/device/cudnn_graphs.h"

namespace weft::runtime {
namespace {

using compiler::Call;
using compiler::View;
using TensorDescription = Owned<cudnnTensorDescriptor_t, cudnnDestroyTensorDescriptor>;

void CheckCudnn(cudnnStatus_t status) {
  if (status != CUDNN_STATUS_SUCCESS) throw Unsupported(absl::StrCat("cuDNN says: ", cudnnGetErrorString(status)));
}

cudnnDataType_t CudnnType(const View& view) {
  if (view.dtype == ir::DType::kBF16) return CUDNN_DATA_BFLOAT16;
  return view.dtype == ir::DType::kF64 ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT;
}

cudnnTensorFormat_t FormatOf(const Call& call) { return call.channels_last ? CUDNN_TENSOR_NHWC : CUDNN_TENSOR_NCHW; }

TensorDescription Describe(const View& view, cudnnTensorFormat_t format) {
  if (view.size() > std::numeric_limits<int>::max())
    throw Unsupported("a tensor of " + ir::ToString(view.dims) + " is too large for cuDNN; use a smaller mini-batch");
  auto description = Create<TensorDescription>(CheckCudnn, cudnnCreateTensorDescriptor);
  const std::vector<int> dims = WithTwoAxes<int>(view.dims, 2, 1);
  CheckCudnn(cudnnSetTensorNdDescriptorEx(description.get(), format, CudnnType(view), static_cast<int>(dims.size()),
                                          dims.data()));
  return description;
}

// One direction of a convolution, through cuDNN's plain API.
class Convolution {
 public:
  Convolution(cudnnHandle_t handle, const Call& call, const Addresses& addresses, int64_t workspace_bytes,
              Precision precision)
      : handle_(handle),
        call_(call),
        views_(compiler::ConvolutionRoles(call)),
        addresses_(addresses),
        workspace_bytes_(workspace_bytes) {
    const auto& attr = call.attributes.As<ir::ConvolutionAttr>();
    const std::vector<int> dims = WithTwoAxes<int>(views_.kernel.dims, 2, 1),
                           padding = WithTwoAxes<int>(attr.padding, 0, 0);
    const bool is_f64 = views_.x.dtype == ir::DType::kF64;
    CheckCudnn(cudnnSetFilterNdDescriptor(kernel_.get(), CudnnType(views_.x), FormatOf(call),
                                          static_cast<int>(dims.size()), dims.data()));
    CheckCudnn(cudnnSetConvolutionNdDescriptor(convolution_.get(), static_cast<int>(padding.size()), padding.data(),
                                               WithTwoAxes<int>(attr.strides, 0, 1).data(),
                                               WithTwoAxes<int>(attr.dilation, 0, 1).data(), CUDNN_CROSS_CORRELATION,
                                               is_f64 ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT));
    CheckCudnn(cudnnSetConvolutionGroupCount(convolution_.get(), static_cast<int>(attr.groups)));
    CheckCudnn(cudnnSetConvolutionMathType(
        convolution_.get(), is_f64 || precision == Precision::kFp32 ? CUDNN_FMA_MATH : CUDNN_TENSOR_OP_MATH));
  }

  // Sums without atomics come first. FFT and Winograd are left out: they let neighbouring pixels into a result, so that
  // an exact zero becomes noise and a NaN spreads, which no comparison on random inputs shows.
  static std::vector<int> Algorithms(ir::Opcode opcode, bool deterministic) {
    std::vector<int> exact, others;
    if (opcode == ir::Opcode::kConvolution) {
      exact = {CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM, CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM};
      others = {CUDNN_CONVOLUTION_FWD_ALGO_GEMM};
    } else if (opcode == ir::Opcode::kConvolutionToInput) {
      exact = {CUDNN_CONVOLUTION_BWD_DATA_ALGO_1};
      others = {CUDNN_CONVOLUTION_BWD_DATA_ALGO_0};
    } else {
      exact = {CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1};
      others = {CUDNN_CONVOLUTION_BWD_FILTER_ALGO_0, CUDNN_CONVOLUTION_BWD_FILTER_ALGO_3};
    }
    return deterministic ? exact : ir::Joined(exact, others);
  }

  // Fails for an algorithm that cannot do this convolution in the workspace.
  cudnnStatus_t Enqueue(int algorithm, int64_t iteration) const {
    void *x = addresses_(views_.x, iteration), *w = addresses_(views_.kernel, iteration),
         *y = addresses_(views_.y, iteration);
    void* workspace = addresses_.of_buffer[call_.workspace];
    const void *one = ScalingFactor(views_.x.dtype, true), *zero = ScalingFactor(views_.x.dtype, false);
    if (call_.opcode == ir::Opcode::kConvolution) {
      return cudnnConvolutionForward(handle_, one, x_.get(), x, kernel_.get(), w, convolution_.get(),
                                     static_cast<cudnnConvolutionFwdAlgo_t>(algorithm), workspace, workspace_bytes_,
                                     zero, y_.get(), y);
    }
    if (call_.opcode == ir::Opcode::kConvolutionToInput) {
      return cudnnConvolutionBackwardData(handle_, one, kernel_.get(), w, y_.get(), y, convolution_.get(),
                                          static_cast<cudnnConvolutionBwdDataAlgo_t>(algorithm), workspace,
                                          workspace_bytes_, zero, x_.get(), x);
    }
    return cudnnConvolutionBackwardFilter(handle_, one, x_.get(), x, y_.get(), y, convolution_.get(),
                                          static_cast<cudnnConvolutionBwdFilterAlgo_t>(algorithm), workspace,
                                          workspace_bytes_, zero, kernel_.get(), w);
  }

 private:
  using KernelDescription = Owned<cudnnFilterDescriptor_t, cudnnDestroyFilterDescriptor>;
  using Description = Owned<cudnnConvolutionDescriptor_t, cudnnDestroyConvolutionDescriptor>;

  cudnnHandle_t handle_;
  const Call& call_;
  compiler::ConvolutionViews views_;
  const Addresses& addresses_;
  int64_t workspace_bytes_;
  TensorDescription x_ = Describe(views_.x, FormatOf(call_)), y_ = Describe(views_.y, FormatOf(call_));
  KernelDescription kernel_ = Create<KernelDescription>(CheckCudnn, cudnnCreateFilterDescriptor);
  Description convolution_ = Create<Description>(CheckCudnn, cudnnCreateConvolutionDescriptor);
};

class Cudnn final : public Library {
 public:
  explicit Cudnn(LibrarySettings settings) : settings_(std::move(settings)) {
    CheckCudnn(cudnnSetStream(handle_.get(), settings_.stream));
  }

  std::vector<Candidate> CandidatesFor(const Call& call, const Addresses& addresses, int64_t workspace_bytes) override {
    if (ir::IsAttention(call.opcode)) return {graphs_->ForAttention(call, addresses, workspace_bytes)};
    std::vector<Candidate> candidates;
    if (call.channels_last) candidates = graphs_->ForConvolution(call, addresses, workspace_bytes);
    if (call.HasEpilogue()) return candidates;
    // Timing a small convolution costs more than it can gain.
    constexpr int64_t kSmallResult = 1 << 14;
    const bool are_reserves = !candidates.empty() || compiler::ConvolutionRoles(call).y.size() <= kSmallResult;
    for (const int algorithm : Convolution::Algorithms(call.opcode, settings_.deterministic)) {
      const auto prepare = [=, this, &call, &addresses]() -> CudaOperation {
        const auto convolution =
            std::make_shared<Convolution>(handle_.get(), call, addresses, workspace_bytes, settings_.precision);
        return [=](int64_t iteration) { CheckCudnn(convolution->Enqueue(algorithm, iteration)); };
      };
      candidates.push_back({absl::StrCat("cuDNN's algorithm ", algorithm), prepare, /*is_plain=*/true});
      if (are_reserves) candidates.back().quota = 1;
    }
    return candidates;
  }

 private:
  using Handle = Owned<cudnnHandle_t, cudnnDestroy>;

  LibrarySettings settings_;
  Handle handle_ = Create<Handle>(CheckCudnn, cudnnCreate);
  std::unique_ptr<CudnnGraphs> graphs_ = OpenCudnnGraphs(handle_.get(), settings_);
};

}  // namespace

std::unique_ptr<Library> OpenCudnn(const LibrarySettings& settings) { return std::make_unique<Cudnn>(settings); }

}  // namespace weft::runtime
