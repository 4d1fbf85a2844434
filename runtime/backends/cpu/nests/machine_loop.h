#pragma once

#include <array>
#include <compare>
#include <cstddef>
#include <vector>

#include "compiler/ir/scalar_op.h"

// Cheap arithmetic over a tile, compiled to one loop of AVX2 code. Each operation rounds as its `BlockFunction` does,
// but the values stay in the processor's registers, so the loop computes while it waits for memory.
namespace weft::runtime {

// The lines of a tile in memory.
struct Stream {
  const void* data = nullptr;
  int64_t line_bytes = 0;       // From one line to the next.
  bool met_non_finite = false;  // Set by `kStoreFinite`.
};

struct LoopInstruction {
  // All but `kApply` use the next stream.
  enum Kind : uint8_t {
    kLoad,
    kLoadOfLine,  // One number for the whole line.
    kApply,
    kStore,
    kStoreFinite,  // Leaves out NaNs and infinities.
    kFold,         // Combines a line by `op`, and stores one number for it.
  };

  Kind kind{};
  ir::ScalarOp op{};
  std::array<int, 3> arguments = {-1, -1, -1};  // Earlier instructions. A load happens anew at each use.

  auto operator<=>(const LoopInstruction&) const = default;
};

// It moves the streams on as it goes. There is at least one line.
using MachineLoop = void (*)(Stream* streams, int64_t lines, int64_t width);

// Whether this processor can run such loops.
bool HasMachineLoops();
bool MachineLoopsHave(ir::ScalarOp op);

// On doubles if it `is_wide`, and otherwise on floats. Equal loops share their code, which lasts as long as the
// process.
MachineLoop CompileLoop(const std::vector<LoopInstruction>& instructions, bool is_wide);

}  // namespace weft::runtime
