#include <cublasLt.h>

#include <bit>
#include <cstring>
#include <optional>

#include "tests/simulated_gpu/cublas_epilogue.h"
#include "tests/simulated_gpu/hash.h"
#include "tests/simulated_gpu/launch.h"
#include "tests/simulated_gpu/matrix_product.h"
#include "tests/simulated_gpu/memory.h"
#include "tests/simulated_gpu/settings.h"

struct cublasLtContext {};

namespace weft::simulated_gpu {
namespace {

struct MatrixLayout {
  cudaDataType type;
  int64_t rows, columns, leading;
  int32_t batches = 1;
  int64_t batch_stride = 0;
};

struct MatmulDescription {
  cublasComputeType_t compute_type;
  cudaDataType scale_type;
  std::array<int32_t, 2> operations = {CUBLAS_OP_N, CUBLAS_OP_N};
  MatmulEpilogue epilogue{};
};

struct MatmulPreference {
  uint64_t workspace_bytes = 0;
  uint32_t reduction_schemes = CUBLASLT_REDUCTION_SCHEME_MASK;
  std::array<uint32_t, 4> alignments = {256, 256, 256, 256};
};

// What a cublasLtMatmulAlgo_t holds. It relies on all that the heuristic was promised.
struct MatmulAlgorithm {
  int index;
  uint64_t workspace_bytes;
  std::array<uint32_t, 4> alignments;
};
static_assert(sizeof(MatmulAlgorithm) <= sizeof(cublasLtMatmulAlgo_t));

template <class Own, class Handle>
Own& Behind(Handle handle) {
  return *reinterpret_cast<Own*>(handle);
}

template <class Handle, class Own>
cublasStatus_t CreateHandle(Handle* handle, Own own) {
  *handle = reinterpret_cast<Handle>(new Own(own));
  return CUBLAS_STATUS_SUCCESS;
}

template <class Own>
cublasStatus_t DestroyHandle(void* handle) {
  delete static_cast<Own*>(handle);
  return CUBLAS_STATUS_SUCCESS;
}

template <class Field>
cublasStatus_t SetField(Field& field, const void* value, size_t bytes) {
  if (bytes != sizeof(Field)) return Refuse(CUBLAS_STATUS_INVALID_VALUE, "a cuBLASLt attribute has the wrong size");
  std::memcpy(static_cast<void*>(&field), value, bytes);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t RefuseAttribute(int attribute) {
  return Refuse(CUBLAS_STATUS_NOT_SUPPORTED, "cuBLASLt attribute " + std::to_string(attribute) + " is not simulated");
}

std::optional<Type> TypeOfCublas(cudaDataType type) {
  switch (type) {
    case CUDA_R_16F:
      return Type::kF16;
    case CUDA_R_16BF:
      return Type::kBf16;
    case CUDA_R_32F:
      return Type::kF32;
    case CUDA_R_64F:
      return Type::kF64;
    default:
      return std::nullopt;
  }
}

// D = epilogue(alpha op(A) op(B) + beta C). Matrices are column-major, so each tensor is [batch, column, row].
class Matmul {
 public:
  Matmul(cublasLtMatmulDesc_t description, std::array<cublasLtMatrixLayout_t, 4> layouts)
      : description_(Behind<MatmulDescription>(description)) {
    for (size_t i = 0; i < layouts.size(); ++i) layouts_[i] = Behind<MatrixLayout>(layouts[i]);
  }

  cublasStatus_t Check() const {
    for (const MatrixLayout& layout : layouts_) {
      if (layout.leading < layout.rows || layout.rows < 1 || layout.columns < 1)
        return Refuse(CUBLAS_STATUS_INVALID_VALUE, "a cuBLASLt matrix is empty, or its leading dimension is too small");
    }
    if (!HasSupportedTypes()) return Refuse(CUBLAS_STATUS_NOT_SUPPORTED, "cuBLASLt has no product of these types");
    const Dims a = Operand(0).dims, b = Operand(1).dims, d = Operand(3).dims;
    if (a[0] != d[0] || b[0] != d[0] || a[1] != b[2] || a[2] != d[2] || b[1] != d[1] || Operand(2).dims != d)
      return Refuse(CUBLAS_STATUS_INVALID_VALUE, "the shapes of a cuBLASLt product do not match");
    if (const std::optional<std::string> obstacle = description_.epilogue.Obstacle(
            Operand(3), description_.operations[0] != CUBLAS_OP_N, description_.operations[1] != CUBLAS_OP_N))
      return Refuse(CUBLAS_STATUS_NOT_SUPPORTED, *obstacle);
    if (BatchesOverlap(layouts_[3]))
      return Refuse(CUBLAS_STATUS_INVALID_VALUE, "the results of a batch of cuBLASLt products overlap");
    return CUBLAS_STATUS_SUCCESS;
  }

  cublasStatus_t CheckCall(const std::array<const void*, 4>& addresses) const {
    if (IsStrict() && Architecture() / 10 == 12 && std::ranges::any_of(layouts_, BatchesOverlap)) {
      return Refuse(CUBLAS_STATUS_EXECUTION_FAILED,
                    "a cuBLASLt product has a zero or overlapping batch stride (cuBLAS known issue 6040940)");
    }
    if (addresses[2] == addresses[3] && Operand(2).strides != Operand(3).strides)
      return Refuse(CUBLAS_STATUS_INVALID_VALUE, "cuBLASLt's C and D have one address but two layouts");
    if (const std::optional<std::string> problem = description_.epilogue.Problem(Operand(3)))
      return Refuse(CUBLAS_STATUS_INVALID_VALUE, *problem);
    return CUBLAS_STATUS_SUCCESS;
  }

  uint64_t Identity() const {
    uint64_t hash = Hash(description_.compute_type, layouts_[0].type);
    for (size_t i = 0; i < 2; ++i) hash = HashDims(Hash(hash, description_.operations[i]), Operand(i).dims);
    return description_.epilogue.IsMoreThanBias() ? Hash(hash, description_.epilogue.kind) : hash;
  }

  std::string Label(int algorithm) const {
    return (description_.epilogue.IsMoreThanBias() ? "cublasLtMatmul epilogue algorithm "
                                                   : "cublasLtMatmul algorithm ") +
           std::to_string(algorithm);
  }

  Type scale_type() const { return description_.scale_type == CUDA_R_64F ? Type::kF64 : Type::kF32; }

  template <class T>
  void Run(const std::array<const void*, 4>& addresses, T alpha, T beta, const MatmulAlgorithm& algorithm,
           bool uses_tf32, bool is_wrong) const {
    const auto checked = [&](size_t i) {
      Tensor tensor = Operand(i).At(addresses[i]);
      tensor.Require(std::string("cuBLASLt's matrix ") + "ABCD"[i], algorithm.alignments[i]);
      return tensor;
    };
    const Tensor d = checked(3);
    const int64_t n = d.dims[1], m = d.dims[2], k = Operand(0).dims[1];
    const Arithmetic arithmetic = {uses_tf32, algorithm.index};
    const std::vector<T> a = arithmetic.Read<T>(checked(0)), b = arithmetic.Read<T>(checked(1));
    const std::vector<T> c = beta == 0 ? std::vector<T>() : checked(2).template Read<T>();
    std::vector<T> result(ElementCount(d.dims));
    for (int64_t i = 0; i < d.dims[0]; ++i)
      AddProduct<T>({&b[i * n * k], n, k}, {&a[i * k * m], k, m}, &result[i * n * m], arithmetic);
    const T error = is_wrong ? kWrongFactor : 1;
    for (size_t i = 0; i < result.size(); ++i) result[i] = alpha * result[i] + (beta == 0 ? 0 : beta * c[i]);
    description_.epilogue.Apply(d, a, b, result, error);
    for (T& entry : result) entry *= error;
    d.Write(result);
  }

  bool MayUseTf32() const { return description_.compute_type == CUBLAS_COMPUTE_32F_FAST_TF32 && Architecture() >= 80; }

 private:
  // Batches may also interleave, as the heads of attention do: side by side within the leading dimension.
  static bool BatchesOverlap(const MatrixLayout& layout) {
    const int64_t stride = std::abs(layout.batch_stride);
    for (int64_t apart = 1; apart < layout.batches; ++apart) {
      const int64_t columns = apart * stride / layout.leading, rows = apart * stride % layout.leading;
      if (columns < layout.columns && rows < layout.rows) return true;
      if (columns + 1 < layout.columns && layout.leading - rows < layout.rows) return true;
    }
    return false;
  }

  bool HasSupportedTypes() const {
    const cudaDataType in = layouts_[0].type, out = layouts_[3].type;
    if (!TypeOfCublas(in) || layouts_[1].type != in || layouts_[2].type != out) return false;
    if (in == CUDA_R_16BF && Architecture() < 80) return false;
    if (description_.scale_type != (in == CUDA_R_64F ? CUDA_R_64F : CUDA_R_32F)) return false;
    if (in == CUDA_R_64F) return out == in && description_.compute_type == CUBLAS_COMPUTE_64F;
    if (description_.compute_type == CUBLAS_COMPUTE_32F_FAST_TF32) return in == CUDA_R_32F && out == in;
    return description_.compute_type == CUBLAS_COMPUTE_32F && (out == in || out == CUDA_R_32F);
  }

  Tensor Operand(size_t i) const {
    const MatrixLayout& layout = layouts_[i];
    Tensor tensor = {*TypeOfCublas(layout.type),
                     {layout.batches, layout.columns, layout.rows},
                     {layout.batches > 1 ? layout.batch_stride : 0, layout.leading, 1}};
    if (i < 2 && description_.operations[i] != CUBLAS_OP_N) {
      std::swap(tensor.dims[1], tensor.dims[2]);
      std::swap(tensor.strides[1], tensor.strides[2]);
    }
    return tensor;
  }

  MatmulDescription description_;
  std::array<MatrixLayout, 4> layouts_{};
};

cublasStatus_t CublasStatusOf(cudaError_t error) {
  if (error == cudaSuccess) return CUBLAS_STATUS_SUCCESS;
  return error == cudaErrorNotSupported ? CUBLAS_STATUS_NOT_SUPPORTED : CUBLAS_STATUS_EXECUTION_FAILED;
}

}  // namespace

extern "C" {

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  return DeviceError() != cudaSuccess ? CUBLAS_STATUS_NOT_INITIALIZED : CreateHandle(handle, cublasLtContext());
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) { return DestroyHandle<cublasLtContext>(handle); }

size_t cublasLtGetVersion() { return CUBLAS_VERSION; }

const char* cublasLtGetStatusString(cublasStatus_t status) {
  switch (status) {
    case CUBLAS_STATUS_SUCCESS:
      return "success";
    case CUBLAS_STATUS_NOT_INITIALIZED:
      return "the library was not initialized";
    case CUBLAS_STATUS_INVALID_VALUE:
      return "an unsupported value or parameter was passed to the function";
    case CUBLAS_STATUS_NOT_SUPPORTED:
      return "the requested functionality is not supported";
    default:
      return "the function failed to launch on the GPU";
  }
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, cudaDataType type, uint64_t rows,
                                          uint64_t columns, int64_t leading) {
  return CreateHandle(layout, MatrixLayout{type, static_cast<int64_t>(rows), static_cast<int64_t>(columns), leading});
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) {
  return DestroyHandle<MatrixLayout>(layout);
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t layout,
                                                cublasLtMatrixLayoutAttribute_t attribute, const void* value,
                                                size_t bytes) {
  auto& own = Behind<MatrixLayout>(layout);
  if (attribute == CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT) return SetField(own.batches, value, bytes);
  if (attribute == CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET) return SetField(own.batch_stride, value, bytes);
  return RefuseAttribute(attribute);
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* description, cublasComputeType_t compute_type,
                                        cudaDataType_t scale_type) {
  return CreateHandle(description, MatmulDescription{compute_type, scale_type});
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t description) {
  return DestroyHandle<MatmulDescription>(description);
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t description,
                                              cublasLtMatmulDescAttributes_t attribute, const void* value,
                                              size_t bytes) {
  auto& own = Behind<MatmulDescription>(description);
  if (attribute == CUBLASLT_MATMUL_DESC_TRANSA) return SetField(own.operations[0], value, bytes);
  if (attribute == CUBLASLT_MATMUL_DESC_TRANSB) return SetField(own.operations[1], value, bytes);
  if (attribute == CUBLASLT_MATMUL_DESC_EPILOGUE) return SetField(own.epilogue.kind, value, bytes);
  if (attribute == CUBLASLT_MATMUL_DESC_BIAS_POINTER) return SetField(own.epilogue.bias, value, bytes);
  if (attribute == CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER) return SetField(own.epilogue.auxiliary, value, bytes);
  if (attribute == CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD) return SetField(own.epilogue.auxiliary_leading, value, bytes);
  return RefuseAttribute(attribute);
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* preference) {
  return CreateHandle(preference, MatmulPreference());
}

cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference) {
  return DestroyHandle<MatmulPreference>(preference);
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t preference,
                                                    cublasLtMatmulPreferenceAttributes_t attribute, const void* value,
                                                    size_t bytes) {
  auto& own = Behind<MatmulPreference>(preference);
  if (attribute == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES) return SetField(own.workspace_bytes, value, bytes);
  if (attribute == CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK) return SetField(own.reduction_schemes, value, bytes);
  if (attribute >= CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES &&
      attribute <= CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES)
    return SetField(own.alignments[attribute - CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES], value, bytes);
  return RefuseAttribute(attribute);
}

// The third algorithm splits the product and adds the parts in place, if it may.
cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t description,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int most,
                                              cublasLtMatmulHeuristicResult_t* results, int* count) {
  if (const cublasStatus_t status = Matmul(description, {a, b, c, d}).Check(); status != CUBLAS_STATUS_SUCCESS)
    return status;
  const auto& preferred = Behind<MatmulPreference>(preference);
  if (!std::ranges::all_of(preferred.alignments, std::has_single_bit<uint32_t>))
    return Refuse(CUBLAS_STATUS_INVALID_VALUE, "an alignment promised to cuBLASLt is not a power of two");
  *count = std::min(most, (preferred.reduction_schemes & CUBLASLT_REDUCTION_SCHEME_INPLACE) != 0 ? 3 : 2);
  for (int i = 0; i < *count; ++i) {
    const MatmulAlgorithm algorithm = {i, i == 0 ? 0 : preferred.workspace_bytes, preferred.alignments};
    results[i] = {};
    std::memcpy(&results[i].algo, &algorithm, sizeof algorithm);
    results[i].workspaceSize = algorithm.workspace_bytes;
    results[i].wavesCount = 1;
  }
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t description, const void* alpha,
                              const void* a, cublasLtMatrixLayout_t a_layout, const void* b,
                              cublasLtMatrixLayout_t b_layout, const void* beta, const void* c,
                              cublasLtMatrixLayout_t c_layout, void* d, cublasLtMatrixLayout_t d_layout,
                              const cublasLtMatmulAlgo_t* chosen, void* workspace, size_t workspace_bytes,
                              cudaStream_t stream) {
  constexpr size_t kWorkspaceAlignment = 256;
  const Matmul matmul(description, {a_layout, b_layout, c_layout, d_layout});
  const std::array<const void*, 4> addresses = {a, b, c, d};
  if (const cublasStatus_t status = matmul.Check(); status != CUBLAS_STATUS_SUCCESS) return status;
  if (const cublasStatus_t status = matmul.CheckCall(addresses); status != CUBLAS_STATUS_SUCCESS) return status;
  MatmulAlgorithm algorithm = {0, 0, {1, 1, 1, 1}};
  if (chosen != nullptr) std::memcpy(&algorithm, chosen, sizeof algorithm);
  if (workspace_bytes < algorithm.workspace_bytes)
    return Refuse(CUBLAS_STATUS_INVALID_VALUE, "cuBLASLt gets less workspace than it was promised");

  const auto run = [=, scale = Load(matmul.scale_type(), alpha), blend = Load(matmul.scale_type(), beta),
                    uses_tf32 = matmul.MayUseTf32()](bool is_wrong) {
    PoisonWorkspace(workspace, workspace_bytes, kWorkspaceAlignment);
    if (matmul.scale_type() == Type::kF64) return matmul.Run(addresses, scale, blend, algorithm, false, is_wrong);
    matmul.Run(addresses, static_cast<float>(scale), static_cast<float>(blend), algorithm, uses_tf32, is_wrong);
  };
  return CublasStatusOf(Submit(
      stream, {matmul.Label(algorithm.index), Hash(matmul.Identity(), algorithm.index), Work::Kind::kCublas, run}));
}

}  // extern "C"
}  // namespace weft::simulated_gpu
