#include "runtime/backends/cuda/device/cufft.h"

#include <absl/strings/str_cat.h>
#include <cufftXt.h>

#include "base/division.h"
#include "compiler/codegen/cuda.h"
#include "compiler/plan/fft.h"

namespace weft::runtime {
namespace {

// Copies spectra. The frequencies that are their own opposites along the last axis become the conjugates of their
// opposites along the others, as in a real signal's spectrum: for anything else, cuFFT's result is undefined.
constexpr const char* kHermitianCopy = R"cuda(
extern "C" __global__ void weft_kernel(const T* from, T* to, long long count, long long depth, long long height,
                                       long long width) {
  const long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x, kept = width / 2 + 1;
  if (i >= count) return;
  T real = from[2 * i], imaginary = from[2 * i + 1];
  const long long x = i % kept;
  if (x == 0 || 2 * x == width) {
    const long long y = i / kept % height, z = i / kept / height % depth;
    const long long opposite = i + (((depth - z) % depth - z) * height + (height - y) % height - y) * kept;
    real = (real + from[2 * opposite]) / 2;
    imaginary = (imaginary - from[2 * opposite + 1]) / 2;
  }
  to[2 * i] = real;
  to[2 * i + 1] = imaginary;
}
)cuda";

void CheckCufft(cufftResult status) {
  if (status != CUFFT_SUCCESS) throw Unsupported(absl::StrCat("cuFFT fails with status ", static_cast<int>(status)));
}

cufftType CufftTypeOf(const ir::FftAttr& attr, bool is_f64) {
  if (!attr.is_real) return is_f64 ? CUFFT_Z2Z : CUFFT_C2C;
  if (attr.is_inverse) return is_f64 ? CUFFT_Z2D : CUFFT_C2R;
  return is_f64 ? CUFFT_D2Z : CUFFT_R2C;
}

class CufftHandle {
 public:
  CufftHandle() { CheckCufft(cufftCreate(&handle_)); }
  CufftHandle(const CufftHandle&) = delete;
  CufftHandle& operator=(const CufftHandle&) = delete;
  ~CufftHandle() {
    if (!IsGpuAbandoned()) cufftDestroy(handle_);
  }

  cufftHandle get() const { return handle_; }

 private:
  cufftHandle handle_ = 0;
};

// Each step has a plan of its own, so that steps can run side by side.
class CufftTransform {
 public:
  CufftTransform(const compiler::Call& call, const Addresses& addresses, int64_t workspace_bytes, CudaContext& context)
      : call_(call), addresses_(addresses), fft_(compiler::FftGeometry::Of(call)), stream_(context.stream()) {
    constexpr int64_t kAlignment = 256;
    const ir::DType dtype = call.operands[0].dtype;
    const bool is_f64 = dtype == ir::DType::kF64;
    if (fft_.GivesRealNumbers()) {
      copy_ = context.kernels.Load(absl::StrCat("using T = ", is_f64 ? "double" : "float", ";", kHermitianCopy));
      bytes_of_copy_ = RoundedUp(call.operands[0].size() * ir::SizeOf(dtype), kAlignment);
    }
    std::vector<long long> lengths(fft_.lengths.begin(), fft_.lengths.end());  // NOLINT(google-runtime-int)
    size_t wanted = 0;
    CheckCufft(cufftSetAutoAllocation(plan_.get(), 0));
    // Without embeddings the data has no gaps, and the strides are ignored.
    CheckCufft(cufftMakePlanMany64(plan_.get(), fft_.attr.rank, lengths.data(), nullptr, 1, 1, nullptr, 1, 1,
                                   CufftTypeOf(fft_.attr, is_f64), fft_.count, &wanted));
    CheckCufft(cufftSetStream(plan_.get(), stream_));
    // The compiler can only estimate what cuFFT will ask for.
    if (std::cmp_greater(wanted, workspace_bytes - bytes_of_copy_))
      larger_workspace_ = AllocateOnDevice(static_cast<int64_t>(wanted));
  }

  void Enqueue(int64_t iteration) const {
    std::byte *from = addresses_(call_.operands[0], iteration), *workspace = addresses_.of_buffer[call_.workspace];
    if (copy_ != nullptr) EnqueueCopy(std::exchange(from, workspace), workspace);
    CheckCufft(cufftSetWorkArea(plan_.get(), larger_workspace_ ? larger_workspace_.get() : workspace + bytes_of_copy_));
    CheckCufft(cufftXtExec(plan_.get(), from, addresses_(call_.results[0], iteration),
                           fft_.attr.is_inverse ? CUFFT_INVERSE : CUFFT_FORWARD));
  }

 private:
  void EnqueueCopy(const std::byte* from, const std::byte* to) const {
    int64_t count = call_.operands[0].size() / 2;
    ir::Dims lengths = fft_.ThreeLengths();
    std::array<void*, 6> arguments = {
        static_cast<void*>(&from), static_cast<void*>(&to), &count, lengths.data(), &lengths[1], &lengths[2]};
    LaunchKernel(copy_, DivideUp(count, compiler::kThreadsPerBlock), arguments, stream_);
  }

  const compiler::Call& call_;
  const Addresses& addresses_;
  compiler::FftGeometry fft_;
  cudaStream_t stream_;
  CufftHandle plan_;
  cudaKernel_t copy_ = nullptr;  // To the front of the workspace, for an operand that cuFFT overwrites.
  int64_t bytes_of_copy_ = 0;
  std::shared_ptr<std::byte> larger_workspace_;
};

}  // namespace

Candidate ByCufft(const compiler::Call& call, const Addresses& addresses, int64_t workspace_bytes,
                  CudaContext& context) {
  const auto prepare = [&call, &addresses, workspace_bytes, &context]() -> CudaOperation {
    const auto transform = std::make_shared<const CufftTransform>(call, addresses, workspace_bytes, context);
    return [transform](int64_t iteration) { transform->Enqueue(iteration); };
  };
  return {"cuFFT", prepare, /*is_plain=*/true};
}

}  // namespace weft::runtime
