#pragma once

#include <array>

#include "compiler/plan/plan.h"

namespace weft::compiler {

// A window operation as one on planes with three spatial axes; missing leading ones have size 1.
struct WindowGeometry {
  struct Axis {
    int64_t input = 1, output = 1, size = 1, stride = 1, padding = 0;
  };

  int64_t planes;
  std::array<Axis, 3> axes{};

  // `input` and `output` are the dims before and after the reduction.
  WindowGeometry(const ir::WindowAttr& window, const ir::Dims& input, const ir::Dims& output)
      : planes(input[0] * input[1]) {
    for (size_t i = 0; i < window.size.size(); ++i) {
      axes[3 - window.size.size() + i] = {input[i + 2], output[i + 2], window.size[i], window.strides[i],
                                          window.padding[i]};
    }
  }

  static WindowGeometry Of(const Call& call) {
    const bool reduces = call.opcode == ir::Opcode::kWindowReduce;
    const ir::Dims &operand = call.operands[0].dims, &result = call.results[0].dims;
    return {call.attributes.As<ir::WindowAttr>(), reduces ? operand : result, reduces ? result : operand};
  }

  int64_t InputPlane() const { return axes[0].input * axes[1].input * axes[2].input; }
  int64_t OutputPlane() const { return axes[0].output * axes[1].output * axes[2].output; }
};

}  // namespace weft::compiler
