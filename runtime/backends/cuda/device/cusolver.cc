#include "runtime/backends/cuda/device/cusolver.h"

#include <absl/strings/str_cat.h>
#include <cusolverDn.h>

#include "runtime/backends/lazy_library.h"

namespace weft::runtime {
namespace {

void CheckCusolver(cusolverStatus_t status) {
  if (status != CUSOLVER_STATUS_SUCCESS)
    throw Error({}, absl::StrCat("cuSOLVER failed with status ", static_cast<int>(status)));
}

const LazyLibrary& CusolverLibrary() {
  static const LazyLibrary kLibrary =
      LazyLibrary().Find<void()>("cusolverDnCreate") != nullptr
          ? LazyLibrary()
          : LazyLibrary(absl::StrCat("libcusolver.so.", CUSOLVER_VER_MAJOR), "K-FAC on a GPU needs CUDA's cuSOLVER");
  return kLibrary;
}

#define WEFT_CUSOLVER(name) CusolverLibrary().Require<decltype(name)>(#name)

struct CusolverInFloats {
  using Number = float;
  decltype(&cusolverDnSpotrf_bufferSize) measure = WEFT_CUSOLVER(cusolverDnSpotrf_bufferSize);
  decltype(&cusolverDnSpotrf) factorize = WEFT_CUSOLVER(cusolverDnSpotrf);
  decltype(&cusolverDnSpotrs) solve = WEFT_CUSOLVER(cusolverDnSpotrs);
};

struct CusolverInDoubles {
  using Number = double;
  decltype(&cusolverDnDpotrf_bufferSize) measure = WEFT_CUSOLVER(cusolverDnDpotrf_bufferSize);
  decltype(&cusolverDnDpotrf) factorize = WEFT_CUSOLVER(cusolverDnDpotrf);
  decltype(&cusolverDnDpotrs) solve = WEFT_CUSOLVER(cusolverDnDpotrs);
};

class Cusolver final : public Library {
 public:
  explicit Cusolver(cudaStream_t stream) : stream_(stream) {
    CheckCusolver(WEFT_CUSOLVER(cusolverDnCreate)(&handle_));
    CheckCusolver(WEFT_CUSOLVER(cusolverDnSetStream)(handle_, stream));
  }
  Cusolver(const Cusolver&) = delete;
  Cusolver& operator=(const Cusolver&) = delete;
  ~Cusolver() override {
    if (!IsGpuAbandoned()) destroy_(handle_);
  }

  // It runs between two CUDA graphs: cuSOLVER does not promise that it can be captured, and the host reads its
  // verdicts.
  std::vector<Candidate> CandidatesFor(const compiler::Call& call, const Addresses& addresses, int64_t) override {
    const auto prepare = [this, &call, &addresses] {
      return call.results[0].dtype == ir::DType::kF64 ? Prepare<CusolverInDoubles>(call, addresses)
                                                      : Prepare<CusolverInFloats>(call, addresses);
    };
    return {{.name = "cuSOLVER", .prepare = prepare, .is_plain = true, .dispatch = compiler::Dispatch::kOnHost}};
  }

 private:
  // Factorizes a copy of each matrix in the call's workspace, and solves for the identity.
  template <class Routines, class T = typename Routines::Number>
  CudaOperation Prepare(const compiler::Call& call, const Addresses& addresses) const {
    constexpr cublasFillMode_t kTriangle = CUBLAS_FILL_MODE_LOWER;
    constexpr int kNanBytes = 0xFF;
    constexpr auto kSize = static_cast<int64_t>(sizeof(T));
    const Routines routines;
    const auto rows = static_cast<int>(call.results[0].dims.back());
    const int64_t entries = int64_t{rows} * rows, count = call.results[0].size() / entries;
    int scratch_size = 0;
    CheckCusolver(routines.measure(handle_, kTriangle, rows, reinterpret_cast<T*>(addresses.of_buffer[call.workspace]),
                                   rows, &scratch_size));
    const std::shared_ptr<std::byte> scratch = AllocateOnDevice(std::max(1, scratch_size) * kSize),
                                     verdicts = AllocateOnDevice((count + 1) * int64_t{sizeof(int)});
    return [=, this, &call, &addresses, ones = std::vector<T>(rows, 1)](int64_t iteration) {
      auto* const factors = reinterpret_cast<T*>(addresses.of_buffer[call.workspace]);
      auto* const inverses = reinterpret_cast<T*>(addresses(call.results[0], iteration));
      auto* const infos = reinterpret_cast<int*>(verdicts.get());
      CheckCuda(cudaMemcpyAsync(factors, addresses(call.operands[0], iteration), count * entries * kSize,
                                cudaMemcpyDeviceToDevice, stream_));
      CheckCuda(cudaMemsetAsync(inverses, 0, count * entries * kSize, stream_));
      for (int64_t i = 0; i < count; ++i) {
        T *factor = factors + i * entries, *inverse = inverses + i * entries;
        CheckCuda(cudaMemcpy2DAsync(inverse, (rows + 1) * kSize, ones.data(), kSize, kSize, rows,
                                    cudaMemcpyHostToDevice, stream_));
        CheckCusolver(routines.factorize(handle_, kTriangle, rows, factor, rows, reinterpret_cast<T*>(scratch.get()),
                                         scratch_size, infos + i));
        CheckCusolver(routines.solve(handle_, kTriangle, rows, rows, factor, rows, inverse, rows, infos + count));
      }
      std::vector<int> failures(count);
      CopyAndWait(failures.data(), infos, count * int64_t{sizeof(int)}, stream_);
      for (int64_t i = 0; i < count; ++i) {
        if (failures[i] != 0) CheckCuda(cudaMemsetAsync(inverses + i * entries, kNanBytes, entries * kSize, stream_));
      }
    };
  }

  cudaStream_t stream_;
  decltype(&cusolverDnDestroy) destroy_ = WEFT_CUSOLVER(cusolverDnDestroy);
  cusolverDnHandle_t handle_ = nullptr;
};

#undef WEFT_CUSOLVER

}  // namespace

std::unique_ptr<Library> OpenCusolver(const LibrarySettings& settings) {
  return std::make_unique<Cusolver>(settings.stream);
}

}  // namespace weft::runtime
