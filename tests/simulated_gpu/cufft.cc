// cuFFT's transforms of data without gaps, with work areas that the caller provides.

#include <cufftXt.h>

#include <algorithm>
#include <cmath>
#include <complex>
#include <map>
#include <mutex>
#include <numbers>
#include <numeric>
#include <vector>

#include "tests/simulated_gpu/hash.h"
#include "tests/simulated_gpu/launch.h"
#include "tests/simulated_gpu/memory.h"

namespace weft::simulated_gpu {
namespace {

struct FftPlan {
  bool allocates = true;
  std::vector<int64_t> lengths{};  // Empty until it is made.
  cufftType type = CUFFT_C2C;
  int64_t batch = 0;
  size_t work_bytes = 0;
  void* work_area = nullptr;
  cudaStream_t stream = nullptr;

  bool IsWide() const { return type == CUFFT_Z2Z || type == CUFFT_D2Z || type == CUFFT_Z2D; }
  bool TakesReal() const { return type == CUFFT_R2C || type == CUFFT_D2Z; }
  bool GivesReal() const { return type == CUFFT_C2R || type == CUFFT_Z2D; }
  int64_t Points() const { return std::reduce(lengths.begin(), lengths.end(), batch, std::multiplies<>()); }

  // The point of the opposite frequency.
  int64_t OppositeOf(int64_t point) const {
    int64_t stride = 1;
    for (auto length = lengths.rbegin(); length != lengths.rend(); stride *= *length++) {
      const int64_t place = point / stride % *length;
      point += ((*length - place) % *length - place) * stride;
    }
    return point;
  }
};

struct FftPlans {
  std::mutex mutex;
  std::map<cufftHandle, FftPlan> by_handle;
  cufftHandle next = 1;
};

FftPlans& AllFftPlans() {
  static auto* const kPlans = new FftPlans;
  return *kPlans;
}

cufftResult WithFftPlan(cufftHandle handle, auto use) {
  const std::scoped_lock lock(AllFftPlans().mutex);
  const auto found = AllFftPlans().by_handle.find(handle);
  return found == AllFftPlans().by_handle.end() ? Refuse(CUFFT_INVALID_PLAN, "cuFFT gets an unknown plan")
                                                : use(found->second);
}

using WholeSpectrum = std::vector<std::complex<double>>;

WholeSpectrum TransformAllAxes(WholeSpectrum x, const std::vector<int64_t>& lengths, int direction) {
  int64_t stride = 1;
  for (auto length = lengths.rbegin(); length != lengths.rend(); stride *= *length++) {
    WholeSpectrum roots(*length), y(x.size());
    const double angle = direction * 2 * std::numbers::pi / static_cast<double>(*length);
    for (int64_t i = 0; i < *length; ++i) roots[i] = std::polar(1.0, angle * static_cast<double>(i));
    for (int64_t point = 0; point < std::ssize(x); ++point) {
      const int64_t k = point / stride % *length;
      for (int64_t j = 0; j < *length; ++j) y[point] += x[point + (j - k) * stride] * roots[j * k % *length];
    }
    x = std::move(y);
  }
  return x;
}

template <class T>
void RunFft(const FftPlan& plan, T* input, T* output, int direction, bool is_wrong) {
  const int64_t points = plan.Points(), width = plan.lengths.back();
  const int64_t kept = plan.TakesReal() || plan.GivesReal() ? width / 2 + 1 : width, pairs = points / width * kept;
  RequireOnDevice("cuFFT's input", input, (plan.TakesReal() ? points : 2 * pairs) * sizeof(T), 2 * sizeof(T));
  RequireOnDevice("cuFFT's output", output, (plan.GivesReal() ? points : 2 * pairs) * sizeof(T), 2 * sizeof(T));
  PoisonWorkspace(plan.work_area, plan.work_bytes, 2 * sizeof(T));
  const auto pair_of = [&](int64_t point) { return 2 * (point / width * kept + point % width); };
  const auto stored = [&](int64_t point) {
    return std::complex<double>(input[pair_of(point)], input[pair_of(point) + 1]);
  };

  WholeSpectrum z(points);
  for (int64_t point = 0; point < points; ++point) {
    if (plan.TakesReal()) {
      z[point] = input[point];
    } else {
      z[point] = point % width < kept ? stored(point) : std::conj(stored(plan.OppositeOf(point)));
    }
  }
  if (plan.GivesReal()) {
    // The result is undefined unless the input is Hermitian, and the input is always overwritten.
    for (int64_t point = 0; point < points; ++point) {
      if (z[point] != std::conj(z[plan.OppositeOf(point)])) z[point] = std::nan("");
    }
    std::fill_n(input, 2 * pairs, std::nan(""));
  }
  z = TransformAllAxes(std::move(z), plan.lengths, direction);
  for (int64_t point = 0; point < points; ++point) {
    const std::complex<T> result(z[point] * (is_wrong ? kWrongFactor : 1));
    if (plan.GivesReal()) {
      output[point] = result.real();
    } else if (point % width < kept) {
      output[pair_of(point)] = result.real(), output[pair_of(point) + 1] = result.imag();
    }
  }
}

}  // namespace

// NOLINTBEGIN(google-runtime-int, readability-non-const-parameter)
extern "C" {

cufftResult cufftGetVersion(int* version) {
  *version = CUFFT_VERSION;
  return CUFFT_SUCCESS;
}

cufftResult cufftCreate(cufftHandle* handle) {
  if (DeviceError() != cudaSuccess) return CUFFT_SETUP_FAILED;
  const std::scoped_lock lock(AllFftPlans().mutex);
  *handle = AllFftPlans().next++;
  AllFftPlans().by_handle[*handle] = {};
  return CUFFT_SUCCESS;
}

cufftResult cufftDestroy(cufftHandle plan) {
  const std::scoped_lock lock(AllFftPlans().mutex);
  return AllFftPlans().by_handle.erase(plan) > 0 ? CUFFT_SUCCESS : CUFFT_INVALID_PLAN;
}

cufftResult cufftSetAutoAllocation(cufftHandle plan, int allocates) {
  return WithFftPlan(plan, [&](FftPlan& own) { return own.allocates = allocates != 0, CUFFT_SUCCESS; });
}

cufftResult cufftSetWorkArea(cufftHandle plan, void* area) {
  return WithFftPlan(plan, [&](FftPlan& own) { return own.work_area = area, CUFFT_SUCCESS; });
}

cufftResult cufftSetStream(cufftHandle plan, cudaStream_t stream) {
  return WithFftPlan(plan, [&](FftPlan& own) { return own.stream = stream, CUFFT_SUCCESS; });
}

// A length with the factor 13 asks for more work area than cuFFT's guide foresees.
cufftResult cufftMakePlanMany64(cufftHandle plan, int rank, long long* lengths, long long* input_embedding,
                                long long /*input_stride*/, long long /*input_distance*/, long long* output_embedding,
                                long long /*output_stride*/, long long /*output_distance*/, cufftType type,
                                long long batch, size_t* work_bytes) {
  return WithFftPlan(plan, [&](FftPlan& own) {
    if (own.allocates || input_embedding != nullptr || output_embedding != nullptr)
      return Refuse(CUFFT_NOT_IMPLEMENTED, "the simulated cuFFT has no work areas of its own, and no embeddings");
    if (!own.lengths.empty()) return Refuse(CUFFT_INVALID_PLAN, "a plan of cuFFT is made twice");
    if (rank < 1 || rank > 3 || batch < 1 || *std::min_element(lengths, lengths + rank) < 1)
      return Refuse(CUFFT_INVALID_SIZE, "cuFFT gets an empty transform, or one of more than 3 axes");
    own.lengths.assign(lengths, lengths + rank);
    own.type = type, own.batch = batch;
    own.work_bytes = own.Points() * (own.IsWide() ? 16 : 8) + (own.lengths.back() % 13 == 0 ? 2 << 20 : 0);
    *work_bytes = own.work_bytes;
    return CUFFT_SUCCESS;
  });
}

cufftResult cufftXtExec(cufftHandle plan, void* input, void* output, int direction) {
  return WithFftPlan(plan, [&](const FftPlan& own) {
    if (own.lengths.empty()) return Refuse(CUFFT_INVALID_PLAN, "a plan of cuFFT runs before it is made");
    if (own.work_area == nullptr) return Refuse(CUFFT_NO_WORKSPACE, "a plan of cuFFT runs without a work area");
    if (input == output) return Refuse(CUFFT_NOT_IMPLEMENTED, "the simulated cuFFT does not work in place");
    if (own.TakesReal() || own.GivesReal()) direction = own.TakesReal() ? CUFFT_FORWARD : CUFFT_INVERSE;
    const auto run = [=](bool is_wrong) {
      own.IsWide() ? RunFft(own, static_cast<double*>(input), static_cast<double*>(output), direction, is_wrong)
                   : RunFft(own, static_cast<float*>(input), static_cast<float*>(output), direction, is_wrong);
    };
    const cudaError_t status = Submit(own.stream, {"cufft", Hash(own.type, own.Points()), Work::Kind::kOrdinary, run});
    return status == cudaSuccess ? CUFFT_SUCCESS : CUFFT_EXEC_FAILED;
  });
}

}  // extern "C"
// NOLINTEND(google-runtime-int, readability-non-const-parameter)
}  // namespace weft::simulated_gpu
