// What cuBLASLt's epilogues can do beside a product.

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "compiler/plan/absorption.h"

namespace weft::compiler {
namespace {

constexpr double kGeluScale = std::numbers::sqrt2 * std::numbers::inv_sqrtpi, kGeluCubic = 0.044715;

double TanhOfGelu(double x) { return std::tanh(kGeluScale * (x + kGeluCubic * x * x * x)); }
double GeluAt(double x) { return x * (1 + TanhOfGelu(x)) / 2; }
double SlopeOfGeluAt(double x) {
  const double t = TanhOfGelu(x);
  return (1 + t + x * (1 - t * t) * kGeluScale * (1 + 3 * kGeluCubic * x * x)) / 2;
}

// NaN for an operation that is not analytic.
double ApplyAnalytic(ir::ScalarOp op, double a, double b) {
  switch (op) {
    case ir::ScalarOp::kAdd:
      return a + b;
    case ir::ScalarOp::kSubtract:
      return a - b;
    case ir::ScalarOp::kMultiply:
      return a * b;
    case ir::ScalarOp::kDivide:
      return a / b;
    case ir::ScalarOp::kNegate:
      return -a;
    case ir::ScalarOp::kTanh:
      return std::tanh(a);
    default:
      return std::nan("");
  }
}

// What a write stores if some reads have these values. NaN if it depends on others.
double ValueOfWrite(const NestOverMatrix& nest, int write, std::initializer_list<std::pair<int, double>> reads) {
  std::vector<double> values(nest.nest().nodes.size(), std::nan(""));
  for (const auto& [read, value] : reads) values[read] = value;
  for (int i = 0; i < write; ++i) {
    const Node& node = nest.node(i);
    if (!IsF32OrBf16(node.dtype)) continue;
    if (node.kind == Node::Kind::kRead && node.view.source == View::Source::kConstant) values[i] = node.view.constant;
    if (node.kind != Node::Kind::kApply) continue;
    const int last = static_cast<int>(node.arguments.size()) - 1;
    values[i] = ApplyAnalytic(node.op, values[nest.Argument(i, 0)], values[nest.Argument(i, last)]);
  }
  return values[nest.Argument(write, 0)];
}

// A formula is known by its values, so it does not matter how the layers, autodiff and folding have arranged its terms.
// Being analytic, it has no other branch that the samples could miss.
bool AgreeEverywhere(absl::FunctionRef<double(double)> formula, absl::FunctionRef<double(double)> function) {
  constexpr std::array kSamples = {-900.0, -30.0, -3.1, -1.7, -0.9, -0.2, 0.0, 0.3, 0.8, 1.4, 2.6, 40.0, 1000.0};
  constexpr double kRoundingOfConstants = 1e-6;
  return std::ranges::all_of(kSamples, [&](double x) {
    return std::abs(formula(x) - function(x)) <= kRoundingOfConstants * (1 + std::abs(function(x)));
  });
}

bool WritesGelu(const NestOverMatrix& nest, int write) {
  return AgreeEverywhere([&](double x) { return ValueOfWrite(nest, write, {{nest.entry(), x}}); }, GeluAt);
}

// The read of GELU's input, if the write is the matrix times GELU's slope there.
std::optional<int> InputOfGeluGradient(const NestOverMatrix& nest, int write) {
  for (int read = 0; read < write; ++read) {
    const Node& node = nest.node(read);
    if (node.kind != Node::Kind::kRead || read == nest.entry() || node.dtype != nest.node(write).dtype ||
        nest.ShapeOf(node.view) != NestOverMatrix::Shape::kWhole)
      continue;
    const auto is_scaled_slope = [&](double g) {
      return AgreeEverywhere([&](double x) { return ValueOfWrite(nest, write, {{nest.entry(), g}, {read, x}}) / g; },
                             SlopeOfGeluAt);
    };
    if (std::ranges::all_of(std::array{-50.0, 0.01, 1.0}, is_scaled_slope)) return read;
  }
  return std::nullopt;
}

// The nest's only reduction, if it adds up the rows of that node.
std::optional<int> SoleSumOf(const NestOverMatrix& nest, int terms) {
  const std::vector<int> sums = nest.SumsOfRows();
  return sums.size() == 1 && nest.Argument(sums[0], 0) == terms ? std::optional(sums[0]) : std::nullopt;
}

}  // namespace

std::optional<Absorption> AbsorbActivation(const Call& product, const NestOverMatrix& nest, AbsorptionOptions options,
                                           const Target& target, std::vector<Buffer>& buffers) {
  const View& result = product.results[0];
  // cuBLASLt does not promise a tanh that is as exact as fp32 asks, and it stores GELU's input in rows of 8.
  if (!target.UsesTensorCores() || nest.width() % 8 != 0) return std::nullopt;
  for (const int write : nest.WholeWrites()) {
    if (nest.node(write).dtype != result.dtype) continue;
    Absorption absorption = {product};
    Call& call = absorption.call;
    call.results.clear();
    absorption.AddWrite(nest, write, result);
    if (WritesGelu(nest, write)) {
      call.epilogue = ProductEpilogue::kGelu;
      if (options.keeps_result) call.results.push_back(result);
    } else if (const std::optional<int> input = InputOfGeluGradient(nest, write);
               input && !options.keeps_result && product.operands.size() == 2) {
      call.epilogue = ProductEpilogue::kGeluGradient;
      call.operands.push_back(ShapedLike(nest.node(*input).view, result));
      if (const std::optional<int> sum = SoleSumOf(nest, nest.Argument(write, 0)); sum && options.takes_sums)
        absorption.AddTotal(*sum, {result.dtype, {nest.width()}}, buffers);
    }
    if (call.HasEpilogue()) return absorption;
  }
  return std::nullopt;
}

std::optional<Absorption> AbsorbSumOfOperand(const Call& product, int operand, const NestOverMatrix& nest,
                                             std::vector<Buffer>& buffers) {
  const std::optional<int> sum = SoleSumOf(nest, nest.entry());
  if (!sum || product.operands.size() > 2 || product.results[0].dtype != ir::DType::kF32) return std::nullopt;
  Absorption absorption = {product};
  absorption.call.epilogue = operand == 0 ? ProductEpilogue::kSumOfLhs : ProductEpilogue::kSumOfRhs;
  absorption.AddTotal(*sum, {ir::DType::kF32, {nest.width()}}, buffers);
  return absorption;
}

}  // namespace weft::compiler
