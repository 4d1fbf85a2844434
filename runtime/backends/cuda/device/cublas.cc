#include <absl/strings/str_cat.h>
#include <cublasLt.h>

#include <array>

#include "runtime/backends/cuda/device/libraries.h"

namespace weft::runtime {
namespace {

using compiler::Call;
using compiler::ProductEpilogue;
using compiler::View;
using Layout = Owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy>;

void CheckCublas(cublasStatus_t status) {
  if (status != CUBLAS_STATUS_SUCCESS)
    throw Unsupported(absl::StrCat("cuBLASLt says: ", cublasLtGetStatusString(status)));
}

// The libraries' setters all take an attribute's address and size.
template <class Value>
void Set(auto setter, auto* handle, auto attribute, Value value) {
  CheckCublas(setter(handle, attribute, static_cast<const void*>(&value), sizeof value));
}

bool IsRowMajor(const View& view) { return view.strides[2] == 1 && view.strides[1] >= view.dims[2]; }
cudaDataType_t CublasType(const View& view) {
  if (view.dtype == ir::DType::kBF16) return CUDA_R_16BF;
  return view.dtype == ir::DType::kF64 ? CUDA_R_64F : CUDA_R_32F;
}

cublasComputeType_t ArithmeticFor(const View& operand, Precision precision) {
  if (operand.dtype == ir::DType::kF64) return CUBLAS_COMPUTE_64F;
  return operand.dtype == ir::DType::kF32 && precision != Precision::kFp32 ? CUBLAS_COMPUTE_32F_FAST_TF32
                                                                           : CUBLAS_COMPUTE_32F;
}

// To column-major cuBLAS, a row-major matrix is its own transpose.
Layout LayoutOf(const View& view) {
  const int adjacent = IsRowMajor(view) ? 2 : 1, other = 3 - adjacent;
  auto layout = Create<Layout>(CheckCublas, cublasLtMatrixLayoutCreate, CublasType(view), view.dims[adjacent],
                               view.dims[other], view.strides[other]);
  if (view.dims[0] > 1) {
    Set(cublasLtMatrixLayoutSetAttribute, layout.get(), CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT,
        static_cast<int32_t>(view.dims[0]));
    Set(cublasLtMatrixLayoutSetAttribute, layout.get(), CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, view.strides[0]);
  }
  return layout;
}

// The parts that a call's further operands and results play for cuBLASLt.
struct Extras {
  cublasLtEpilogue_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  const View* addend = nullptr;
  const View* vector = nullptr;  // A bias, or a sum.
  const View* input_of_gelu = nullptr;
};

// An addend that repeats one row is added as a bias.
Extras ExtrasOf(const Call& call) {
  const View* third = call.operands.size() > 2 ? &call.operands[2] : nullptr;
  const View* second_result = call.results.size() > 1 ? &call.results[1] : nullptr;
  const bool has_bias = third != nullptr && third->strides[1] == 0;
  const auto after_adding = [&](cublasLtEpilogue_t without_bias, cublasLtEpilogue_t with_bias) {
    return has_bias ? Extras{with_bias, nullptr, third, second_result}
                    : Extras{without_bias, third, nullptr, second_result};
  };
  if (!call.HasEpilogue()) return after_adding(CUBLASLT_EPILOGUE_DEFAULT, CUBLASLT_EPILOGUE_BIAS);
  switch (const auto kind = std::get<ProductEpilogue>(call.epilogue)) {
    case ProductEpilogue::kGelu:
      return second_result == nullptr ? after_adding(CUBLASLT_EPILOGUE_GELU, CUBLASLT_EPILOGUE_GELU_BIAS)
                                      : after_adding(CUBLASLT_EPILOGUE_GELU_AUX, CUBLASLT_EPILOGUE_GELU_AUX_BIAS);
    case ProductEpilogue::kGeluGradient:
      return {second_result == nullptr ? CUBLASLT_EPILOGUE_DGELU : CUBLASLT_EPILOGUE_DGELU_BGRAD, nullptr,
              second_result, third};
    default:
      return {kind == ProductEpilogue::kSumOfRhs ? CUBLASLT_EPILOGUE_BGRADA : CUBLASLT_EPILOGUE_BGRADB, nullptr,
              second_result};
  }
}

// Computes transpose(result) = transpose(rhs) * transpose(lhs) + transpose(addend).
class Product {
 public:
  Product(cublasLtHandle_t handle, cudaStream_t stream, const Call& call, const Addresses& addresses,
          int64_t workspace_bytes, Precision precision)
      : handle_(handle),
        stream_(stream),
        call_(call),
        addresses_(addresses),
        workspace_bytes_(workspace_bytes),
        extras_(ExtrasOf(call)),
        views_{call.operands[1], call.operands[0], HasAddend() ? *extras_.addend : call.results[0], call.results[0]},
        description_(Create<decltype(description_)>(CheckCublas, cublasLtMatmulDescCreate,
                                                    ArithmeticFor(views_[0], precision),
                                                    IsF64() ? CUDA_R_64F : CUDA_R_32F)) {
    for (size_t i = 0; i < views_.size(); ++i) layouts_[i] = LayoutOf(views_[i]);
    const auto operation = [](const View& view) { return IsRowMajor(view) ? CUBLAS_OP_N : CUBLAS_OP_T; };
    Set(cublasLtMatmulDescSetAttribute, description_.get(), CUBLASLT_MATMUL_DESC_TRANSA, operation(views_[0]));
    Set(cublasLtMatmulDescSetAttribute, description_.get(), CUBLASLT_MATMUL_DESC_TRANSB, operation(views_[1]));
    Set(cublasLtMatmulDescSetAttribute, description_.get(), CUBLASLT_MATMUL_DESC_EPILOGUE, extras_.epilogue);
    if (extras_.input_of_gelu != nullptr) {
      Set(cublasLtMatmulDescSetAttribute, description_.get(), CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD,
          extras_.input_of_gelu->strides[1]);
    }
    PointAtExtras(0);
  }

  // The heuristic's most promising algorithms come first.
  std::vector<cublasLtMatmulHeuristicResult_t> Algorithms(bool deterministic) const {
    constexpr int kMostAlgorithms = 8;
    constexpr std::array kAlignments = {
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES};
    const auto preference = Create<Owned<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceDestroy>>(
        CheckCublas, cublasLtMatmulPreferenceCreate);
    const auto prefer = [&](auto attribute, auto value) {
      Set(cublasLtMatmulPreferenceSetAttribute, preference.get(), attribute, value);
    };
    prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, static_cast<uint64_t>(workspace_bytes_));
    for (size_t i = 0; i < views_.size(); ++i) prefer(kAlignments[i], static_cast<uint32_t>(views_[i].Alignment()));
    // Otherwise the parts of a split product may be added with atomics, and in the result's type.
    if (deterministic || views_[3].dtype == ir::DType::kBF16)
      prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
    std::vector<cublasLtMatmulHeuristicResult_t> algorithms(kMostAlgorithms);
    int found = 0;
    CheckCublas(cublasLtMatmulAlgoGetHeuristic(handle_, description_.get(), layouts_[0].get(), layouts_[1].get(),
                                               layouts_[2].get(), layouts_[3].get(), preference.get(), kMostAlgorithms,
                                               algorithms.data(), &found));
    algorithms.resize(found);
    return algorithms;
  }

  cublasStatus_t Enqueue(const cublasLtMatmulAlgo_t& algorithm, int64_t iteration) const {
    const auto at = [&](int i) { return addresses_(views_[i], iteration); };
    PointAtExtras(iteration);
    return cublasLtMatmul(handle_, description_.get(), ScalingFactor(views_[0].dtype, true), at(0), layouts_[0].get(),
                          at(1), layouts_[1].get(), ScalingFactor(views_[0].dtype, HasAddend()), at(2),
                          layouts_[2].get(), at(3), layouts_[3].get(), &algorithm,
                          addresses_.of_buffer[call_.workspace], workspace_bytes_, stream_);
  }

 private:
  bool HasAddend() const { return extras_.addend != nullptr; }
  void PointAtExtras(int64_t iteration) const {
    for (const auto& [attribute, view] :
         {std::pair(CUBLASLT_MATMUL_DESC_BIAS_POINTER, extras_.vector),
          std::pair(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER, extras_.input_of_gelu)}) {
      if (view != nullptr)
        Set(cublasLtMatmulDescSetAttribute, description_.get(), attribute, addresses_(*view, iteration));
    }
  }
  bool IsF64() const { return views_[0].dtype == ir::DType::kF64; }

  cublasLtHandle_t handle_;
  cudaStream_t stream_;
  const Call& call_;
  const Addresses& addresses_;
  int64_t workspace_bytes_;
  Extras extras_;
  std::array<View, 4> views_;  // cuBLASLt's A, B, C and D.
  Owned<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy> description_;
  std::array<Layout, 4> layouts_;
};

class Cublas final : public Library {
 public:
  explicit Cublas(LibrarySettings settings) : settings_(std::move(settings)) {}

  std::vector<Candidate> CandidatesFor(const Call& call, const Addresses& addresses, int64_t workspace_bytes) override {
    const auto product = std::make_shared<Product>(handle_.get(), settings_.stream, call, addresses, workspace_bytes,
                                                   settings_.precision);
    std::vector<Candidate> candidates;
    for (const cublasLtMatmulHeuristicResult_t& found : product->Algorithms(settings_.deterministic)) {
      const auto prepare = [product, algorithm = found.algo]() -> CudaOperation {
        return [product, algorithm](int64_t iteration) { CheckCublas(product->Enqueue(algorithm, iteration)); };
      };
      candidates.push_back(
          {absl::StrCat("cuBLASLt's ", call.HasEpilogue() ? "fused " : "", "algorithm ", candidates.size()), prepare,
           /*is_plain=*/!call.HasEpilogue()});
    }
    return candidates;
  }

 private:
  using Handle = Owned<cublasLtHandle_t, cublasLtDestroy>;

  LibrarySettings settings_;
  Handle handle_ = Create<Handle>(CheckCublas, cublasLtCreate);
};

}  // namespace

std::unique_ptr<Library> OpenCublas(const LibrarySettings& settings) { return std::make_unique<Cublas>(settings); }

}  // namespace weft::runtime
