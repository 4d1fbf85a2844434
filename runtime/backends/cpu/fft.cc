// Fourier transforms, by FFTW. The threads share the batch.

#include "compiler/plan/fft.h"

#include <fftw3.h>

#include <mutex>

#include "base/check.h"
#include "runtime/backends/cpu/operations.h"

namespace weft::runtime {
namespace {

using compiler::FftGeometry;

// FFTW's functions for one type.
template <class T>
struct Fftw;

template <>
struct Fftw<float> {
  using Plan = fftwf_plan;
  using Complex = fftwf_complex;
  static constexpr auto kPlanComplex = fftwf_plan_guru64_dft;
  static constexpr auto kPlanFromReal = fftwf_plan_guru64_dft_r2c;
  static constexpr auto kPlanToReal = fftwf_plan_guru64_dft_c2r;
  static constexpr auto kRunComplex = fftwf_execute_dft;
  static constexpr auto kRunFromReal = fftwf_execute_dft_r2c;
  static constexpr auto kRunToReal = fftwf_execute_dft_c2r;
  static constexpr auto kAlignmentOf = fftwf_alignment_of;
  static constexpr auto kDestroy = fftwf_destroy_plan;
};

template <>
struct Fftw<double> {
  using Plan = fftw_plan;
  using Complex = fftw_complex;
  static constexpr auto kPlanComplex = fftw_plan_guru64_dft;
  static constexpr auto kPlanFromReal = fftw_plan_guru64_dft_r2c;
  static constexpr auto kPlanToReal = fftw_plan_guru64_dft_c2r;
  static constexpr auto kRunComplex = fftw_execute_dft;
  static constexpr auto kRunFromReal = fftw_execute_dft_r2c;
  static constexpr auto kRunToReal = fftw_execute_dft_c2r;
  static constexpr auto kAlignmentOf = fftw_alignment_of;
  static constexpr auto kDestroy = fftw_destroy_plan;
};

// Only running a plan is safe from several threads.
std::unique_lock<std::mutex> LockFftwPlanner() {
  static std::mutex mutex;
  return std::unique_lock(mutex);
}

// In a real signal's spectrum, the frequencies that are their own opposites along the last axis are the conjugates of
// their opposites along the others. This replaces each such pair by the nearest that is so.
template <class T>
void MakeHermitian(const FftGeometry& fft, int64_t count, T* spectra) {
  const ir::Dims lengths = fft.ThreeLengths();
  const int64_t depth = lengths[0], height = lengths[1], width = lengths[2], stride = 2 * ir::HalfLength(width);
  for (int64_t row = 0; row < depth * height; ++row) {
    const int64_t opposite = (depth - row / height) % depth * height + (height - row % height) % height;
    for (int64_t i = 0; i < count && opposite >= row; ++i) {
      for (int64_t edge = 0; edge < stride; edge += width) {
        T *a = spectra + i * fft.operand_size + row * stride + edge, *b = a + (opposite - row) * stride;
        const T real = (a[0] + b[0]) / 2, imaginary = (a[1] - b[1]) / 2;
        a[0] = b[0] = real, a[1] = imaginary, b[1] = -imaginary;
        if (width % 2 != 0) break;
      }
    }
  }
}

// Some neighbouring transforms, which one thread does at a time.
template <class T>
class FftGroup {
 public:
  // Planning by estimate times nothing, so every run rounds alike.
  FftGroup(FftGeometry fft, int64_t count) : fft_(std::move(fft)), count_(count) {
    const int rank = fft_.attr.rank;
    std::vector<fftw_iodim64> axes(rank);
    int64_t of_signal = 1, of_spectrum = 1;
    const auto axis_of = [&](int64_t length) {
      return fft_.attr.is_inverse ? fftw_iodim64{length, of_spectrum, of_signal}
                                  : fftw_iodim64{length, of_signal, of_spectrum};
    };
    for (int axis = rank - 1; axis >= 0; --axis) {
      const int64_t length = fft_.lengths[axis];
      axes[axis] = axis_of(length);
      of_signal *= length;
      of_spectrum *= fft_.attr.is_real && axis == rank - 1 ? ir::HalfLength(length) : length;
    }
    const fftw_iodim64 batch = axis_of(count);
    CpuScratch operand, result;
    T *from = operand.Holding<T>(count * fft_.operand_size), *to = result.Holding<T>(count * fft_.result_size);
    const auto lock = LockFftwPlanner();
    if (!fft_.attr.is_real) {
      plan_ = Api::kPlanComplex(rank, axes.data(), 1, &batch, AsComplex(from), AsComplex(to),
                                fft_.attr.is_inverse ? FFTW_BACKWARD : FFTW_FORWARD, FFTW_ESTIMATE);
    } else if (fft_.attr.is_inverse) {
      plan_ = Api::kPlanToReal(rank, axes.data(), 1, &batch, AsComplex(from), to, FFTW_ESTIMATE);
    } else {
      plan_ = Api::kPlanFromReal(rank, axes.data(), 1, &batch, from, AsComplex(to), FFTW_ESTIMATE);
    }
    Check(plan_ != nullptr, "FFTW has no plan for a transform");
  }
  FftGroup(const FftGroup&) = delete;
  FftGroup& operator=(const FftGroup&) = delete;
  ~FftGroup() {
    const auto lock = LockFftwPlanner();
    Api::kDestroy(plan_);
  }

  // The plan holds only for addresses that are aligned as those it was made with.
  void Run(T* operand, T* result) const {
    thread_local CpuScratch operand_memory, result_memory;
    T* from = operand;
    if (fft_.GivesRealNumbers() || Api::kAlignmentOf(operand) != 0) {
      from = operand_memory.Holding<T>(count_ * fft_.operand_size);
      std::copy_n(operand, count_ * fft_.operand_size, from);
    }
    T* to = Api::kAlignmentOf(result) == 0 ? result : result_memory.Holding<T>(count_ * fft_.result_size);
    if (!fft_.attr.is_real) {
      Api::kRunComplex(plan_, AsComplex(from), AsComplex(to));
    } else if (fft_.attr.is_inverse) {
      MakeHermitian(fft_, count_, from);
      Api::kRunToReal(plan_, AsComplex(from), to);
    } else {
      Api::kRunFromReal(plan_, from, AsComplex(to));
    }
    if (to != result) std::copy_n(to, count_ * fft_.result_size, result);
  }

 private:
  using Api = Fftw<T>;

  static auto* AsComplex(T* pairs) { return reinterpret_cast<typename Api::Complex*>(pairs); }

  FftGeometry fft_;
  int64_t count_;
  typename Api::Plan plan_ = nullptr;
};

template <class T>
CpuOperation PrepareFftIn(const compiler::Call& call, const Addresses& addresses) {
  // A group stays in the L1 cache from one axis to the next.
  constexpr int64_t kBytesOfGroup = 16 << 10;
  const FftGeometry fft = FftGeometry::Of(call);
  const int64_t size = std::clamp<int64_t>(kBytesOfGroup / (fft.operand_size * int64_t{sizeof(T)}), 1, fft.count);
  const auto whole = std::make_shared<const FftGroup<T>>(fft, size);
  const auto last = fft.count % size == 0 ? whole : std::make_shared<const FftGroup<T>>(fft, fft.count % size);
  return [&call, &addresses, fft, size, whole, last](int64_t iteration) {
    auto* from = reinterpret_cast<T*>(addresses(call.operands[0], iteration));
    auto* to = reinterpret_cast<T*>(addresses(call.results[0], iteration));
#pragma omp parallel for if (fft.count * fft.operand_size >= kLeastParallelWork)
    for (int64_t first = 0; first < fft.count; first += size)
      (first + size < fft.count ? whole : last)->Run(from + first * fft.operand_size, to + first * fft.result_size);
  };
}

}  // namespace

CpuOperation PrepareFft(const compiler::Call& call, const Addresses& addresses) {
  return (call.operands[0].dtype == ir::DType::kF64 ? PrepareFftIn<double> : PrepareFftIn<float>)(call, addresses);
}

}  // namespace weft::runtime
