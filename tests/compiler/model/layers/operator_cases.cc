#include "tests/compiler/model/layers/cases.h"
#include "tests/support/experiments.h"

namespace weft::testing {
namespace {

Case Row(const std::string& type, std::vector<Tensor> inputs, Numbers want,
         std::optional<Arrays> gradients = kByDifferences, const std::string& parameters = "") {
  return {type, Operator(type, parameters), std::move(inputs), Vec(std::move(want)), std::move(gradients)};
}

Case Named(const std::string& name, Case row) {
  row.name = name;
  return row;
}

}  // namespace

std::vector<Case> OperatorCases() {
  const double nan = std::nan(""), infinity = std::numeric_limits<double>::infinity();
  const Tensor small = Vec({.5, -.75}), logs = Vec({0, kLn3});
  const Tensor rising = Vec({1, 2, 3}), twos = Vec({2, 2, 2});
  const Tensor p = Vec({0, 0, -3, 5}), q = Vec({0, 7, 0, -1}), unknown = Vec({nan, nan}), bits = Vec({0, 1});
  const Tensor predicted = Vec({.4, .4, .5, .9}), truth = Vec({0, .5, .1, 1});
  const std::string two = "constant: 2", three = "constant: 3";
  return {
      Row("Add", {kA, kB}, {5, 6}),
      Row("Subtract", {kA, kB}, {-3, -10}),
      Row("Multiply", {kA, kB}, {4, -16}),
      Row("Divide", {kA, kB}, {.25, -.25}),
      Row("Pow", {kB, kA}, {4, 1. / 64}),
      Named("PowOfZero", Row("Pow", {Vec({0, 0, 0, 2}), Vec({2, 0, 1, 3})}, {0, 1, 0, 8},
                             Arrays{{0, 0, 1, 12}, {0, 0, 0, 8 * kLn2}})),
      Row("Mod", {Vec({7, -7, 7}), Vec({4, 3, -2})}, {3, -1, 1}),
      Row("SquaredDifference", {kA, kB}, {9, 100}),
      Row("SafeDivide", {kA, kB}, {.25, -.25}),
      Named("SafeDivideByZero", Row("SafeDivide", {kA, Vec({4, 0})}, {.25, 0}, Arrays{{.25, 0}, {-1. / 16, 0}})),
      Row("Max", {kA, Vec({0, 3})}, {1, 3}),
      Row("Min", {kA, Vec({0, 3})}, {0, -2}),
      Named("MaxTie", Row("Max", {rising, twos}, {2, 2, 3}, Arrays{{0, .5, 1}, {1, .5, 0}})),
      Named("MinTie", Row("Min", {rising, twos}, {1, 2, 2}, Arrays{{1, .5, 0}, {0, .5, 1}})),
      {"AddOfOtherDims", Operator("Add"), {{{2, 1}, {1, 2}}, kB}, {{2, 1}, {5, 10}}},

      Row("AddConstant", {kA}, {4, 1}, kByDifferences, three),
      Row("Scale", {kA}, {3, -6}, kByDifferences, three),
      Row("SubtractConstant", {kA}, {-2, -5}, kByDifferences, three),
      Row("ConstantSubtract", {kA}, {2, 5}, kByDifferences, three),
      Row("MaxConstant", {rising}, {2, 2, 3}, Arrays{{0, .5, 1}}, two),
      Row("MinConstant", {rising}, {1, 2, 2}, Arrays{{1, .5, 0}}, two),
      Row("Clamp", {Vec({0, 1, 2, 3, 4})}, {1, 1, 2, 3, 3}, Arrays{{0, 0, 1, 0, 0}}, "min: 1 max: 3"),

      Row("Negative", {kA}, {-1, 2}),
      Row("Abs", {Vec({-2, 0, 3})}, {2, 0, 3}, Arrays{{-1, 0, 1}}),
      Row("Sign", {Vec({-2, 0, 3})}, {-1, 0, 1}, kFlat),
      Row("Round", {Vec({2.5, -2.5, .4, -1.6})}, {3, -3, 0, -2}, kFlat),
      Row("Ceil", {Vec({2.5, -2.5, 4})}, {3, -2, 4}, kFlat),
      Row("Floor", {Vec({2.5, -2.5, 4})}, {2, -3, 4}, kFlat),
      Row("Reciprocal", {kA}, {1, -.5}),
      Row("SafeReciprocal", {Vec({4, 0})}, {.25, 0}, Arrays{{-1. / 16, 0}}),
      Row("Square", {kA}, {1, 4}),
      Row("Sqrt", {Vec({4, 9})}, {2, 3}),
      Row("Rsqrt", {Vec({4, 9})}, {.5, 1. / 3}),
      Row("Exp", {logs}, {1, 3}),
      Row("Expm1", {small}, {0.64872127, -0.52763345}),
      Row("Log", {kB}, {2 * kLn2, 3 * kLn2}),
      Row("Log1p", {small}, {0.40546511, -1.3862944}),
      Row("Sin", {small}, {0.47942554, -0.68163876}),
      Row("Cos", {small}, {0.87758256, 0.73168887}),
      Row("Tan", {small}, {0.54630249, -0.93159646}),
      Row("Asin", {small}, {0.52359878, -0.84806208}),
      Row("Acos", {small}, {1.0471976, 2.4188584}),
      Row("Atan", {small}, {0.46364761, -0.64350111}),
      Row("Sinh", {small}, {0.52109531, -0.82231673}),
      Row("Cosh", {small}, {1.127626, 1.2946833}),
      Row("Tanh", {Vec({kLn2, -kLn3})}, {.6, -.8}),
      Row("Asinh", {small}, {0.48121183, -kLn2}),
      Row("Acosh", {kB}, {2.0634371, 2.7686594}),
      Row("Atanh", {small}, {0.54930614, -0.97295507}),
      Row("Erf", {small}, {0.52049988, -0.71115563}),
      Row("ErfInv", {Vec({.5, -.75, 0x1p-12, 1 - 0x1p-6})}, {0.47693628, -0.81341985, 0.000216364, 1.7094724}),
      Named("ErfInvAtTheEnds", Row("ErfInv", {Vec({1, -2, 1})}, {infinity, -infinity, infinity}, kFlat)),

      // Where a naive formula overflows or cancels. The values are PyTorch's.
      Named("SeluFarOut", Row("Selu", {Vec({-200, 200})}, {-1.7580993, 210.1402}, Arrays{{0, 1.050701}})),
      Named("GeluFarOut", Row("Gelu", {Vec({-200, 200})}, {0, 200}, Arrays{{0, 1}})),
      Named("TanhFarOut", Row("Tanh", {Vec({-200, 200})}, {-1, 1}, Arrays{{0, 0}})),
      Named("SoftsignAtZero", Row("Softsign", {Vec({0, 0})}, {0, 0}, Arrays{{1, 1}})),
      Named("SoftplusAtZero", Row("Softplus", {Vec({0, -200})}, {kLn2, 0}, Arrays{{.5, 0}})),

      Row("Sigmoid", {logs}, {.5, .75}),
      Named("SigmoidWhereClamped", Row("Sigmoid", {Vec({-100, 100})}, {0, 1}, kFlat)),
      Row("Logistic", {logs}, {.5, .75}),
      Row("LogSigmoid", {logs}, {-kLn2, kLn3 - 2 * kLn2}),
      Named("LogSigmoidFarOut", Row("LogSigmoid", {Vec({-200, 200})}, {-200, 0})),
      Row("Softplus", {logs}, {kLn2, 2 * kLn2}),
      Named("SoftplusFarOut", Row("Softplus", {Vec({-200, 200})}, {0, 200})),
      Row("Softsign", {kA}, {.5, -2. / 3}),
      Row("Selu", {kA}, {1.050701, -1.5201665}),
      Row("Gelu", {kA}, {0.84119199, -0.045402306}),
      Named("ExactGelu", Row("Gelu", {kA}, {0.84134475, -0.045500264}, kByDifferences, "exact: true")),
      Row("Silu", {kA}, {0.73105858, -0.23840584}),
      Named("LogSoftmaxOperator", Row("LogSoftmax", {logs}, {-2 * kLn2, kLn3 - 2 * kLn2})),

      Row("Equal", {rising, twos}, {0, 1, 0}, kFlat),
      Row("NotEqual", {rising, twos}, {1, 0, 1}, kFlat),
      Row("Less", {rising, twos}, {1, 0, 0}, kFlat),
      Row("LessEqual", {rising, twos}, {1, 1, 0}, kFlat),
      Row("Greater", {rising, twos}, {0, 0, 1}, kFlat),
      Row("GreaterEqual", {rising, twos}, {0, 1, 1}, kFlat),
      Row("EqualConstant", {Vec({.1, .2})}, {1, 0}, kFlat, "constant: 0.1"),
      Row("NotEqualConstant", {rising}, {1, 0, 1}, kFlat, two),
      Row("LessConstant", {rising}, {1, 0, 0}, kFlat, two),
      Row("LessEqualConstant", {rising}, {1, 1, 0}, kFlat, two),
      Row("GreaterConstant", {rising}, {0, 0, 1}, kFlat, two),
      Row("GreaterEqualConstant", {rising}, {0, 1, 1}, kFlat, two),
      Row("LogicalNot", {p}, {1, 1, 0, 0}, kFlat),
      Row("LogicalAnd", {p, q}, {0, 0, 0, 1}, kFlat),
      Row("LogicalOr", {p, q}, {0, 1, 1, 1}, kFlat),
      Row("LogicalXor", {p, q}, {0, 1, 1, 0}, kFlat),
      Named("LogicalNotOfNan", Row("LogicalNot", {unknown}, {1, 1}, kFlat)),
      Named("LogicalAndOfNan", Row("LogicalAnd", {unknown, bits}, {0, 0}, kFlat)),
      Named("LogicalOrOfNan", Row("LogicalOr", {unknown, bits}, {0, 1}, kFlat)),
      Named("LogicalXorOfNan", Row("LogicalXor", {unknown, bits}, {0, 1}, kFlat)),
      Row("Select", {Vec({3, 0}), kA, kB}, {1, 8}, kByDifferences, "value: 3 epsilon: 0.01"),
      Named("SelectAConstant", Row("Select", {Vec({3, 0}), kB}, {7, 8}, kByDifferences,
                                   "value: 3 epsilon: 0.01 constant_if_true: true value_if_true: 7")),
      Named("SelectWithoutEpsilon", Row("Select", {Vec({0, 0}), kA, kB}, {4, 8})),

      Row("BinaryCrossEntropy", {Vec({.5, .25}), Vec({.5, .75})}, {kLn2, 2 * kLn2 - kLn3 / 4}),
      Named("BinaryCrossEntropyWhenSure",
            Row("BinaryCrossEntropy", {Vec({0, 1}), Vec({0, 1})}, {0, 0}, Arrays{{1, -1}})),
      Row("SigmoidBinaryCrossEntropy", {logs, Vec({.5, .25})}, {kLn2, 2 * kLn2 - kLn3 / 4}),
      Named("SigmoidBinaryCrossEntropyClampsTheTarget",
            Row("SigmoidBinaryCrossEntropy", {Vec({kLn3, kLn3}), Vec({-1, 2})}, {2 * kLn2, 2 * kLn2 - kLn3})),
      Row("BooleanAccuracy", {predicted, truth}, {1, 0, 0, 1}, kFlat),
      Row("BooleanFalseNegative", {predicted, truth}, {0, 1, 0, 0}, kFlat),
      Row("BooleanFalsePositive", {predicted, truth}, {0, 0, 1, 0}, kFlat),
  };
}

}  // namespace weft::testing
