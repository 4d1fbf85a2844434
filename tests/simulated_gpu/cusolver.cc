// cuSOLVER's Cholesky routines, for the lower triangles of column-major matrices.

#include <cusolverDn.h>

#include <cmath>

#include "tests/simulated_gpu/hash.h"
#include "tests/simulated_gpu/launch.h"
#include "tests/simulated_gpu/memory.h"

struct cusolverDnContext {
  cudaStream_t stream = nullptr;
};

namespace weft::simulated_gpu {
namespace {

constexpr int kCholeskyWorkspace = 64;

template <class T>
struct ColumnMajor {
  T* data;
  int64_t rows, columns, leading;

  T& operator()(int64_t row, int64_t column) const { return data[column * leading + row]; }
  void Require() const {
    RequireOnDevice("cuSOLVER's matrix", data, ((columns - 1) * leading + rows) * sizeof(T), sizeof(T));
  }
};

cusolverStatus_t SubmitToCusolver(cusolverDnHandle_t handle, cublasFillMode_t triangle, int rows, int leading,
                                  Launch launch) {
  if (triangle != CUBLAS_FILL_MODE_LOWER)
    return Refuse(CUSOLVER_STATUS_NOT_SUPPORTED, "cuSOLVER is simulated for lower triangles only");
  if (rows < 1 || leading < rows)
    return Refuse(CUSOLVER_STATUS_INVALID_VALUE, "a cuSOLVER matrix is empty, or its leading dimension is too small");
  if (IsCapturing(handle->stream))
    return Refuse(CUSOLVER_STATUS_EXECUTION_FAILED, "cuSOLVER does not promise to work in a capture");
  return Submit(handle->stream, std::move(launch)) == cudaSuccess ? CUSOLVER_STATUS_SUCCESS
                                                                  : CUSOLVER_STATUS_EXECUTION_FAILED;
}

// Returns the size of the first leading minor that is not positive, or 0.
template <class T>
int FactorizeInPlace(const ColumnMajor<T>& a) {
  for (int column = 0; column < a.rows; ++column) {
    for (int row = column; row < a.rows; ++row) {
      T rest = a(row, column);
      for (int k = 0; k < column; ++k) rest -= a(row, k) * a(column, k);
      if (row == column && !(rest > 0)) return column + 1;
      a(row, column) = row == column ? std::sqrt(rest) : rest / a(column, column);
    }
  }
  return 0;
}

template <class T>
void Substitute(const ColumnMajor<const T>& factor, T* x) {
  for (int64_t row = 0; row < factor.rows; ++row) {
    for (int64_t k = 0; k < row; ++k) x[row] -= factor(row, k) * x[k];
    x[row] /= factor(row, row);
  }
  for (int64_t row = factor.rows - 1; row >= 0; --row) {
    for (int64_t k = row + 1; k < factor.rows; ++k) x[row] -= factor(k, row) * x[k];
    x[row] /= factor(row, row);
  }
}

template <class T>
cusolverStatus_t Potrf(cusolverDnHandle_t handle, cublasFillMode_t triangle, int n, T* a, int lda, T* workspace,
                       int size, int* info) {
  if (size < kCholeskyWorkspace)
    return Refuse(CUSOLVER_STATUS_INVALID_VALUE, "cuSOLVER gets less workspace than it asked for");
  const auto run = [=, matrix = ColumnMajor<T>{a, n, n, lda}](bool) {
    matrix.Require();
    RequireOnDevice("cuSOLVER's devInfo", info, sizeof(int), sizeof(int));
    PoisonWorkspace(workspace, size * sizeof(T), sizeof(T));
    *info = FactorizeInPlace(matrix);
  };
  return SubmitToCusolver(handle, triangle, n, lda, {"cusolver potrf", Hash(1, n), Work::Kind::kCublas, run});
}

template <class T>
cusolverStatus_t Potrs(cusolverDnHandle_t handle, cublasFillMode_t triangle, int n, int count, const T* a, int lda,
                       T* b, int ldb, int* info) {
  const auto run = [info, factor = ColumnMajor<const T>{a, n, n, lda},
                    sides = ColumnMajor<T>{b, n, count, ldb}](bool is_wrong) {
    factor.Require();
    sides.Require();
    RequireOnDevice("cuSOLVER's devInfo", info, sizeof(int), sizeof(int));
    for (int64_t column = 0; column < sides.columns; ++column) {
      for (int64_t row = 0; is_wrong && row < sides.rows; ++row) sides(row, column) *= kWrongFactor;
      Substitute(factor, &sides(0, column));
    }
    *info = 0;
  };
  return SubmitToCusolver(handle, triangle, n, std::min(lda, ldb),
                          {"cusolver potrs", Hash(2, n), Work::Kind::kCublas, run});
}

}  // namespace

extern "C" {

cusolverStatus_t cusolverDnCreate(cusolverDnHandle_t* handle) {
  if (DeviceError() != cudaSuccess) return CUSOLVER_STATUS_NOT_INITIALIZED;
  *handle = new cusolverDnContext;
  return CUSOLVER_STATUS_SUCCESS;
}

cusolverStatus_t cusolverDnDestroy(cusolverDnHandle_t handle) {
  delete handle;
  return CUSOLVER_STATUS_SUCCESS;
}

cusolverStatus_t cusolverDnSetStream(cusolverDnHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUSOLVER_STATUS_SUCCESS;
}

cusolverStatus_t cusolverDnSpotrf_bufferSize(cusolverDnHandle_t, cublasFillMode_t, int, float*, int, int* size) {
  *size = kCholeskyWorkspace;
  return CUSOLVER_STATUS_SUCCESS;
}

cusolverStatus_t cusolverDnDpotrf_bufferSize(cusolverDnHandle_t, cublasFillMode_t, int, double*, int, int* size) {
  *size = kCholeskyWorkspace;
  return CUSOLVER_STATUS_SUCCESS;
}

cusolverStatus_t cusolverDnSpotrf(cusolverDnHandle_t handle, cublasFillMode_t triangle, int n, float* a, int lda,
                                  float* workspace, int size, int* info) {
  return Potrf(handle, triangle, n, a, lda, workspace, size, info);
}

cusolverStatus_t cusolverDnDpotrf(cusolverDnHandle_t handle, cublasFillMode_t triangle, int n, double* a, int lda,
                                  double* workspace, int size, int* info) {
  return Potrf(handle, triangle, n, a, lda, workspace, size, info);
}

cusolverStatus_t cusolverDnSpotrs(cusolverDnHandle_t handle, cublasFillMode_t triangle, int n, int count,
                                  const float* a, int lda, float* b, int ldb, int* info) {
  return Potrs(handle, triangle, n, count, a, lda, b, ldb, info);
}

cusolverStatus_t cusolverDnDpotrs(cusolverDnHandle_t handle, cublasFillMode_t triangle, int n, int count,
                                  const double* a, int lda, double* b, int ldb, int* info) {
  return Potrs(handle, triangle, n, count, a, lda, b, ldb, info);
}

}  // extern "C"
}  // namespace weft::simulated_gpu
