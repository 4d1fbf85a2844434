// Inverses of symmetric positive definite matrices, by LAPACK.

#include <algorithm>
#include <cmath>
#include <mutex>

#include "runtime/backends/cpu/operations.h"
#include "runtime/backends/lazy_library.h"

namespace weft::runtime {
namespace {

// Fortran passes the length of a string last.
template <class T>
using CholeskyRoutine = void(const char* triangle, const int* rows, T* matrix, const int* leading, int* info, size_t);

const LazyLibrary& Lapack() {
  static const LazyLibrary kLibrary("liblapack.so.3",
                                    "K-FAC needs LAPACK: install Debian's libopenblas0-openmp, or conda's liblapack");
  return kLibrary;
}

// OpenBLAS's build for OpenMP shares weft's threads. Its other build has a pool of its own, which would compete with
// them and ignore their number, so while this lives it is held to one thread.
class WithoutOwnThreadPool {
 public:
  WithoutOwnThreadPool() {
    constexpr int kHasOwnPool = 1;
    static auto* const kThreading = Lapack().Find<int()>("openblas_get_parallel");
    if (kThreading == nullptr || kThreading() != kHasOwnPool) return;
    static std::mutex mutex;  // The setting belongs to the whole process.
    lock_ = std::unique_lock(mutex);
    threads_before_ = Lapack().Require<int()>("openblas_get_num_threads")();
    set_threads_ = Lapack().Require<void(int)>("openblas_set_num_threads");
    set_threads_(1);
  }
  WithoutOwnThreadPool(const WithoutOwnThreadPool&) = delete;
  WithoutOwnThreadPool& operator=(const WithoutOwnThreadPool&) = delete;
  ~WithoutOwnThreadPool() {
    if (set_threads_ != nullptr) set_threads_(threads_before_);
  }

 private:
  std::unique_lock<std::mutex> lock_;
  void (*set_threads_)(int) = nullptr;
  int threads_before_ = 0;
};

// Copies the entries right of the diagonal to their places left of it, in tiles that fit in a cache.
template <class T>
void MirrorUpperTriangle(T* matrix, int64_t rows) {
  constexpr int64_t kTile = 32;
#pragma omp parallel for schedule(static, 1) if (rows * rows >= kLeastParallelWork)
  for (int64_t first = 0; first < rows; first += kTile) {
    for (int64_t row = first + 1; row < rows; ++row) {
      for (int64_t column = first; column < std::min(row, first + kTile); ++column)
        matrix[row * rows + column] = matrix[column * rows + row];
    }
  }
}

template <class T>
CpuOperation PrepareInverseOf(const compiler::Call& call, const Addresses& addresses) {
  constexpr bool kIsDouble = std::is_same_v<T, double>;
  auto* const factorize = Lapack().Require<CholeskyRoutine<T>>(kIsDouble ? "dpotrf_" : "spotrf_");
  auto* const invert = Lapack().Require<CholeskyRoutine<T>>(kIsDouble ? "dpotri_" : "spotri_");
  return [&call, &addresses, factorize, invert](int64_t iteration) {
    const compiler::View& result = call.results[0];
    const auto rows = static_cast<int>(result.dims.back());
    const int64_t entries = result.dims.back() * rows;
    auto* const first = reinterpret_cast<T*>(addresses(result, iteration));
    std::copy_n(reinterpret_cast<const T*>(addresses(call.operands[0], iteration)), result.size(), first);
    const WithoutOwnThreadPool no_pool;
    for (T* matrix = first; matrix != first + result.size(); matrix += entries) {
      int info = 0;
      factorize("L", &rows, matrix, &rows, &info, 1);  // LAPACK's columns are our rows.
      if (info == 0) invert("L", &rows, matrix, &rows, &info, 1);
      if (info == 0) {
        MirrorUpperTriangle(matrix, rows);
      } else {
        std::fill_n(matrix, entries, NAN);
      }
    }
  };
}

}  // namespace

CpuOperation PrepareInverse(const compiler::Call& call, const Addresses& addresses) {
  return (call.results[0].dtype == ir::DType::kF64 ? PrepareInverseOf<double> : PrepareInverseOf<float>)(call,
                                                                                                         addresses);
}

}  // namespace weft::runtime
