#include "compiler/ir/fourier.h"

#include <cmath>

namespace weft::ir {
namespace {

Value EmitFft(Value x, const FftAttr& attr, const Dims& declared = {}) {
  return x.builder().Emit(Opcode::kFft, {x}, attr, {x.dtype(), declared})[0];
}

// Multiplies each frequency of a real signal by a power of its multiplicity.
Value TimesMultiplicities(Value spectrum, int64_t length, int power) {
  std::vector<double> factors(2 * HalfLength(length));
  for (int64_t i = 0; i < std::ssize(factors); ++i) factors[i] = std::pow(MultiplicityOf(i / 2, length), power);
  const Value table = Table(spectrum.builder(), {spectrum.dtype(), {HalfLength(length), 2}}, std::move(factors));
  return spectrum * Broadcast(table, spectrum.dims(), {spectrum.rank() - 2, spectrum.rank() - 1});
}

}  // namespace

Value Fft(Value x, int rank, bool is_inverse) { return EmitFft(x, {.rank = rank, .is_inverse = is_inverse}); }

Value RealFft(Value x, int rank) { return EmitFft(x, {.rank = rank, .is_real = true}); }

Value InverseRealFft(Value spectrum, int rank, int64_t length) {
  return EmitFft(spectrum, {.rank = rank, .is_real = true, .is_inverse = true},
                 Joined(Pick(spectrum.dims(), AxisRange(0, spectrum.rank() - 2)), {length}));
}

Value TransposedFft(Value y, const FftAttr& attr, const Dims& operand_dims) {
  if (!attr.is_real) return Fft(y, attr.rank, !attr.is_inverse);
  if (attr.is_inverse) return TimesMultiplicities(RealFft(y, attr.rank), y.dims().back(), 1);
  return InverseRealFft(TimesMultiplicities(y, operand_dims.back(), -1), attr.rank, operand_dims.back());
}

Dims FftLengths(const FftAttr& attr, const Dims& operand, const Dims& result) {
  const Dims& signal = attr.is_inverse ? result : operand;
  const int end = static_cast<int>(signal.size()) - (attr.is_real ? 0 : 1);
  return Pick(signal, AxisRange(end - attr.rank, end));
}

}  // namespace weft::ir
