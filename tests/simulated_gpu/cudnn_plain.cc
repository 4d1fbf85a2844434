// cuDNN's convolutions with typed descriptors.

#include "tests/simulated_gpu/convolution.h"
#include "tests/simulated_gpu/cudnn_common.h"
#include "tests/simulated_gpu/hash.h"
#include "tests/simulated_gpu/launch.h"
#include "tests/simulated_gpu/memory.h"
#include "tests/simulated_gpu/settings.h"

struct cudnnTensorStruct : weft::simulated_gpu::Tensor {};
struct cudnnFilterStruct : weft::simulated_gpu::Tensor {};

struct cudnnConvolutionStruct {
  weft::simulated_gpu::Dims padding, strides, dilation;
  cudnnDataType_t compute_type = CUDNN_DATA_FLOAT;
  cudnnMathType_t math = CUDNN_DEFAULT_MATH;
  int groups = 1;
};

namespace weft::simulated_gpu {
namespace {

template <class Descriptor>
cudnnStatus_t CreateDescriptor(Descriptor** descriptor) {
  *descriptor = new Descriptor();
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t DestroyDescriptor(auto* descriptor) {
  delete descriptor;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t DescribePacked(Tensor& tensor, cudnnTensorFormat_t format, cudnnDataType_t type, Dims dims) {
  if (dims.size() < 3 || std::ranges::min(dims) < 1 || !TypeOfCudnn(type) || format == CUDNN_TENSOR_NCHW_VECT_C)
    return FailCudnn(CUDNN_STATUS_BAD_PARAM, "a tensor has a bad shape, type or format");
  tensor = {*TypeOfCudnn(type), dims, RowMajorStrides(dims)};
  if (format == CUDNN_TENSOR_NHWC) {
    std::rotate(dims.begin() + 1, dims.begin() + 2, dims.end());
    tensor.strides = RowMajorStrides(dims);
    std::rotate(tensor.strides.begin() + 1, tensor.strides.end() - 1, tensor.strides.end());
  }
  return CUDNN_STATUS_SUCCESS;
}

// Algorithms 0 and 1 of each direction take any shape, and one more needs room for a copy of x. The rest are FFT and
// Winograd.
bool HasAlgorithm(const Convolution& convolution, int algorithm, size_t workspace_bytes) {
  if (convolution.x.type == Type::kBf16 && Architecture() < 80) return false;
  if (algorithm == 0 || algorithm == 1) return true;
  const bool copies = convolution.result == Convolution::Result::kOutput
                          ? algorithm == CUDNN_CONVOLUTION_FWD_ALGO_GEMM
                          : convolution.result == Convolution::Result::kFilterGradient &&
                                algorithm == CUDNN_CONVOLUTION_BWD_FILTER_ALGO_3;
  if (!copies) ForbidTransformedConvolution();
  return workspace_bytes >= convolution.x.SpanInBytes();
}

struct PlainCall {
  const char* name;
  Convolution::Result result;
  Tensor x, w, y;
  int algorithm;
};

cudnnStatus_t EnqueuePlain(cudnnHandle_t handle, const PlainCall& call, const cudnnConvolutionStruct& settings,
                           const void* alpha, const void* beta, void* workspace, size_t workspace_bytes) {
  const bool is_f64 = call.x.type == Type::kF64;
  const Type scale_type = is_f64 ? Type::kF64 : Type::kF32;
  const Convolution convolution = {call.result,
                                   call.x,
                                   call.w,
                                   call.y,
                                   settings.padding,
                                   settings.padding,
                                   settings.strides,
                                   settings.dilation,
                                   Load(scale_type, alpha),
                                   Load(scale_type, beta)};
  std::optional<std::string> problem = convolution.Problem();
  if (!problem && convolution.groups() != settings.groups) problem = "its filter does not suit its number of groups";
  if (!problem && TypeOfCudnn(settings.compute_type) != scale_type) problem = "it has the wrong compute type";
  if (problem) return FailCudnn(CUDNN_STATUS_BAD_PARAM, std::string(call.name) + ": " + *problem);
  if (!HasAlgorithm(convolution, call.algorithm, workspace_bytes))
    return FailCudnn(CUDNN_STATUS_NOT_SUPPORTED, "the algorithm cannot do this convolution");

  const Arithmetic arithmetic = {call.x.type == Type::kF32 && settings.math != CUDNN_FMA_MATH && Architecture() >= 80,
                                 call.algorithm};
  const auto run = [=](bool is_wrong) {
    PoisonWorkspace(workspace, workspace_bytes, kCudnnWorkspaceAlignment);
    convolution.Run(arithmetic, is_wrong);
  };
  return CudnnStatusOf(
      Submit(handle->stream, {std::string(call.name) + " algorithm " + std::to_string(call.algorithm),
                              Hash(convolution.Identity(), call.algorithm), Work::Kind::kOrdinary, run}));
}

}  // namespace

extern "C" {

cudnnStatus_t cudnnCreateTensorDescriptor(cudnnTensorDescriptor_t* tensor) { return CreateDescriptor(tensor); }
cudnnStatus_t cudnnDestroyTensorDescriptor(cudnnTensorDescriptor_t tensor) { return DestroyDescriptor(tensor); }
cudnnStatus_t cudnnCreateFilterDescriptor(cudnnFilterDescriptor_t* filter) { return CreateDescriptor(filter); }
cudnnStatus_t cudnnDestroyFilterDescriptor(cudnnFilterDescriptor_t filter) { return DestroyDescriptor(filter); }

cudnnStatus_t cudnnCreateConvolutionDescriptor(cudnnConvolutionDescriptor_t* convolution) {
  return CreateDescriptor(convolution);
}

cudnnStatus_t cudnnDestroyConvolutionDescriptor(cudnnConvolutionDescriptor_t convolution) {
  return DestroyDescriptor(convolution);
}

cudnnStatus_t cudnnSetTensorNdDescriptorEx(cudnnTensorDescriptor_t tensor, cudnnTensorFormat_t format,
                                           cudnnDataType_t type, int rank, const int* dims) {
  return DescribePacked(*tensor, format, type, {dims, dims + rank});
}

cudnnStatus_t cudnnSetFilterNdDescriptor(cudnnFilterDescriptor_t filter, cudnnDataType_t type,
                                         cudnnTensorFormat_t format, int rank, const int* dims) {
  return DescribePacked(*filter, format, type, {dims, dims + rank});
}

cudnnStatus_t cudnnSetConvolutionNdDescriptor(cudnnConvolutionDescriptor_t convolution, int axes, const int* padding,
                                              const int* strides, const int* dilation, cudnnConvolutionMode_t mode,
                                              cudnnDataType_t compute_type) {
  if (mode != CUDNN_CROSS_CORRELATION) return FailCudnn(CUDNN_STATUS_BAD_PARAM, "only cross-correlation is simulated");
  convolution->padding.assign(padding, padding + axes);
  convolution->strides.assign(strides, strides + axes);
  convolution->dilation.assign(dilation, dilation + axes);
  convolution->compute_type = compute_type;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetConvolutionGroupCount(cudnnConvolutionDescriptor_t convolution, int groups) {
  convolution->groups = groups;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetConvolutionMathType(cudnnConvolutionDescriptor_t convolution, cudnnMathType_t math) {
  convolution->math = math;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t handle, const void* alpha, cudnnTensorDescriptor_t of_x,
                                      const void* x, cudnnFilterDescriptor_t of_w, const void* w,
                                      cudnnConvolutionDescriptor_t convolution, cudnnConvolutionFwdAlgo_t algorithm,
                                      void* workspace, size_t workspace_bytes, const void* beta,
                                      cudnnTensorDescriptor_t of_y, void* y) {
  return EnqueuePlain(handle,
                      {"cudnnConvolutionForward", Convolution::Result::kOutput, of_x->At(x), of_w->At(w), of_y->At(y),
                       static_cast<int>(algorithm)},
                      *convolution, alpha, beta, workspace, workspace_bytes);
}

cudnnStatus_t cudnnConvolutionBackwardData(cudnnHandle_t handle, const void* alpha, cudnnFilterDescriptor_t of_w,
                                           const void* w, cudnnTensorDescriptor_t of_y, const void* y,
                                           cudnnConvolutionDescriptor_t convolution,
                                           cudnnConvolutionBwdDataAlgo_t algorithm, void* workspace,
                                           size_t workspace_bytes, const void* beta, cudnnTensorDescriptor_t of_x,
                                           void* x) {
  return EnqueuePlain(handle,
                      {"cudnnConvolutionBackwardData", Convolution::Result::kInputGradient, of_x->At(x), of_w->At(w),
                       of_y->At(y), static_cast<int>(algorithm)},
                      *convolution, alpha, beta, workspace, workspace_bytes);
}

cudnnStatus_t cudnnConvolutionBackwardFilter(cudnnHandle_t handle, const void* alpha, cudnnTensorDescriptor_t of_x,
                                             const void* x, cudnnTensorDescriptor_t of_y, const void* y,
                                             cudnnConvolutionDescriptor_t convolution,
                                             cudnnConvolutionBwdFilterAlgo_t algorithm, void* workspace,
                                             size_t workspace_bytes, const void* beta, cudnnFilterDescriptor_t of_w,
                                             void* w) {
  return EnqueuePlain(handle,
                      {"cudnnConvolutionBackwardFilter", Convolution::Result::kFilterGradient, of_x->At(x), of_w->At(w),
                       of_y->At(y), static_cast<int>(algorithm)},
                      *convolution, alpha, beta, workspace, workspace_bytes);
}

}  // extern "C"
}  // namespace weft::simulated_gpu
