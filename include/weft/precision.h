#pragma once

namespace weft {

/// The arithmetic of products, convolutions and attention. Weights, optimizer state, sums and losses stay in fp32, and
/// `DOUBLE` layers in fp64. The reference backend always computes in fp64.
enum class Precision {
  kFp32,
  kTf32,  ///< On a GPU's tensor cores, operands are rounded to 11 significant bits. A CPU computes in fp32.
  kBf16,  ///< Operands, and the activations stored between them, are rounded to 8 significant bits.
};

}  // namespace weft
