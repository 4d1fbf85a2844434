#include "tests/simulated_gpu/cublas_epilogue.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <complex>
#include <numbers>

namespace weft::simulated_gpu {
namespace {

enum class PointwiseStage { kNone, kGelu, kGeluGradient };
enum class BiasRole { kNone, kAdded, kSumOfD, kSumOfA, kSumOfB };

struct EpilogueMeaning {
  cublasLtEpilogue_t kind;
  BiasRole bias;
  PointwiseStage stage = PointwiseStage::kNone;
  bool has_auxiliary = false;
};

// Not those with ReLU.
constexpr std::array<EpilogueMeaning, 10> kEpilogueMeanings = {{
    {CUBLASLT_EPILOGUE_DEFAULT, BiasRole::kNone},
    {CUBLASLT_EPILOGUE_BIAS, BiasRole::kAdded},
    {CUBLASLT_EPILOGUE_GELU, BiasRole::kNone, PointwiseStage::kGelu},
    {CUBLASLT_EPILOGUE_GELU_BIAS, BiasRole::kAdded, PointwiseStage::kGelu},
    {CUBLASLT_EPILOGUE_GELU_AUX, BiasRole::kNone, PointwiseStage::kGelu, true},
    {CUBLASLT_EPILOGUE_GELU_AUX_BIAS, BiasRole::kAdded, PointwiseStage::kGelu, true},
    {CUBLASLT_EPILOGUE_DGELU, BiasRole::kNone, PointwiseStage::kGeluGradient, true},
    {CUBLASLT_EPILOGUE_DGELU_BGRAD, BiasRole::kSumOfD, PointwiseStage::kGeluGradient, true},
    {CUBLASLT_EPILOGUE_BGRADA, BiasRole::kSumOfA},
    {CUBLASLT_EPILOGUE_BGRADB, BiasRole::kSumOfB},
}};

const EpilogueMeaning* MeaningOf(uint32_t kind) {
  const auto* found = std::ranges::find(kEpilogueMeanings, kind, &EpilogueMeaning::kind);
  return found == kEpilogueMeanings.end() ? nullptr : found;
}

template <class Number>
Number TanhGelu(Number x) {
  return 0.5 * x * (1.0 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
}

// By a complex step, which needs no formula of its own.
double TanhGeluSlope(double x) {
  constexpr double kStep = 1e-20;
  return TanhGelu(std::complex(x, kStep)).imag() / kStep;
}

}  // namespace

std::optional<std::string> MatmulEpilogue::Obstacle(const Tensor& d, bool transposes_a, bool transposes_b) const {
  const EpilogueMeaning* meaning = MeaningOf(kind);
  if (meaning == nullptr || (IsMoreThanBias() && (d.dims[0] > 1 || d.type == Type::kF64)))
    return "this cuBLASLt epilogue is not simulated";
  if ((meaning->bias == BiasRole::kSumOfA && transposes_a) || (meaning->bias == BiasRole::kSumOfB && !transposes_b))
    return "cuBLASLt does not sum an operand along its adjacent entries";
  return std::nullopt;
}

std::optional<std::string> MatmulEpilogue::Problem(const Tensor& d) const {
  const EpilogueMeaning& meaning = *MeaningOf(kind);
  if (meaning.bias != BiasRole::kNone && bias == nullptr) return "cuBLASLt's epilogue has no bias";
  if (meaning.has_auxiliary && (auxiliary == nullptr || auxiliary_leading % 8 != 0 || auxiliary_leading < d.dims[2]))
    return "cuBLASLt's epilogue has no auxiliary matrix, or one with a bad leading dimension";
  return std::nullopt;
}

template <class T>
void MatmulEpilogue::Apply(const Tensor& d, const std::vector<T>& a, const std::vector<T>& b, std::vector<T>& values,
                           T error) const {
  const EpilogueMeaning& meaning = *MeaningOf(kind);
  const int64_t n = d.dims[1], m = d.dims[2];
  const Tensor vector = Tensor{d.type, {meaning.bias == BiasRole::kSumOfB ? n : m}, {1}}.At(bias);
  const Tensor matrix = Tensor{d.type, {n, m}, {auxiliary_leading, 1}}.At(auxiliary);
  if (meaning.bias != BiasRole::kNone) vector.Require("cuBLASLt's bias");
  if (meaning.has_auxiliary) matrix.Require("cuBLASLt's auxiliary matrix");

  if (meaning.bias == BiasRole::kAdded) {
    const std::vector<T> addends = vector.Read<T>();
    for (size_t i = 0; i < values.size(); ++i) values[i] += addends[i % m];
  }
  if (meaning.stage == PointwiseStage::kGelu) {
    if (meaning.has_auxiliary) matrix.Write(values);
    for (T& x : values) x = static_cast<T>(TanhGelu<double>(x));
  } else if (meaning.stage == PointwiseStage::kGeluGradient) {
    const std::vector<T> inputs = matrix.Read<T>();
    for (size_t i = 0; i < values.size(); ++i) values[i] *= static_cast<T>(TanhGeluSlope(inputs[i]));
  }
  if (meaning.bias == BiasRole::kNone || meaning.bias == BiasRole::kAdded) return;
  const bool is_of_b = meaning.bias == BiasRole::kSumOfB;
  const std::vector<T>& terms = is_of_b ? b : (meaning.bias == BiasRole::kSumOfA ? a : values);
  std::vector<T> sums(vector.dims[0]);
  for (size_t i = 0; i < terms.size(); ++i) sums[is_of_b ? i / (terms.size() / n) : i % m] += terms[i] * error;
  vector.Write(sums);
}

template void MatmulEpilogue::Apply(const Tensor&, const std::vector<float>&, const std::vector<float>&,
                                    std::vector<float>&, float) const;
template void MatmulEpilogue::Apply(const Tensor&, const std::vector<double>&, const std::vector<double>&,
                                    std::vector<double>&, double) const;

}  // namespace weft::simulated_gpu
