#pragma once

#include "compiler/ir/fourier.h"
#include "compiler/plan/plan.h"

namespace weft::compiler {

// A call of `fft` as a batch of transforms, which lie one after the other.
struct FftGeometry {
  ir::FftAttr attr;
  ir::Dims lengths;
  int64_t count;
  int64_t operand_size, result_size;  // The real numbers of one transform.

  static FftGeometry Of(const Call& call) {
    const View &operand = call.operands[0], &result = call.results[0];
    const auto& attr = call.attributes.As<ir::FftAttr>();
    const int outer = std::max(operand.rank(), result.rank()) - 1 - attr.rank;
    const int64_t count = ir::ElementCount(ir::Pick(operand.dims, ir::AxisRange(0, outer)));
    return {attr, ir::FftLengths(attr, operand.dims, result.dims), count, operand.size() / count,
            result.size() / count};
  }

  // The libraries overwrite the operand of such a transform, and need it to be the spectrum of a real signal.
  bool GivesRealNumbers() const { return attr.is_real && attr.is_inverse; }
  // With leading ones, to make three.
  ir::Dims ThreeLengths() const { return ir::Joined(ir::Dims(3 - lengths.size(), 1), lengths); }
};

}  // namespace weft::compiler
