#pragma once

#include "compiler/ir/ops.h"

// Discrete Fourier transforms over the last `rank` axes of numbers, none of them normalized. Complex numbers lie along
// one more axis, of size 2.
namespace weft::ir {

// How many frequencies a real signal keeps along its last axis. The others are their conjugates.
constexpr int64_t HalfLength(int64_t length) { return length / 2 + 1; }
// How many frequencies of the whole spectrum a kept one stands for.
constexpr int MultiplicityOf(int64_t frequency, int64_t length) { return 2 * frequency % length == 0 ? 1 : 2; }

Value Fft(Value x, int rank, bool is_inverse);
Value RealFft(Value x, int rank);
// As in NumPy, it takes any numbers: what no real signal's spectrum could hold is ignored.
Value InverseRealFft(Value spectrum, int rank, int64_t length);

// The transpose of a transform that took a value of these dims.
Value TransposedFft(Value y, const FftAttr& attr, const Dims& operand_dims);

// The lengths of the transformed axes, given the dims of a transform's operand and result.
Dims FftLengths(const FftAttr& attr, const Dims& operand, const Dims& result);

}  // namespace weft::ir
