#pragma once

#include <cstdint>
#include <variant>
#include <vector>

// An epilogue is work that a GPU's library does in the same launch as a product or a convolution. The tensors that it
// reads and writes follow the call's own operands and results.
namespace weft::compiler {

// What cuBLASLt offers, but for its ReLU, which may turn a NaN into 0. A sum is a vector of the result's type.
enum class ProductEpilogue : uint8_t {
  kGelu,          // In its tanh form. A second result, if any, is GELU's input.
  kGeluGradient,  // At the third operand, which is no addend. A second result, if any, is the sum of the first's rows.
  kSumOfLhs,      // The second result is that operand's sum along the depth.
  kSumOfRhs,
};

// One operation of a cuDNN graph, in f32. Its arguments are earlier nodes, and the first depends on the convolution.
struct EpilogueNode {
  enum class Kind : uint8_t {
    kConvolution,
    kOperand,  // The call's next one. It has the result's dims, or size 1 on all axes or on all but the channels'.
    kConstant,
    kAdd,
    kSubtract,
    kMultiply,
    kDivide,
    kNegate,
    kRelu,
    kReluGradient,  // The first argument where the second is positive, and 0 elsewhere.
    kTanh,
    // These fill the call's next results.
    kStore,
    kSum,      // For each channel.
    kMoments,  // Two results: that sum, and the sum of the squares.
  };

  Kind kind{};
  int first = -1, second = -1;
  double constant = 0;
};
using ConvolutionEpilogue = std::vector<EpilogueNode>;

using Epilogue = std::variant<std::monostate, ProductEpilogue, ConvolutionEpilogue>;

}  // namespace weft::compiler
