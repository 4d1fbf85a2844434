#pragma once

#include <map>

#include "compiler/partition/cut_tensor.h"

namespace weft::compiler {

// What the windows of a backward pass can reuse of the forward pass's.
struct WindowMemory {
  // By the value of the whole function, which is the same on all ranks, and the numbers that describe the windows.
  std::map<std::pair<ir::ValueId, ir::Dims>, Patchwork> halos;
  // For the positions of maxima in their whole planes, those within the box that was searched.
  absl::flat_hash_map<ir::ValueId, std::pair<Box, ir::Value>> positions;
};

// One rank's part in a convolution, a window reduction or one of their transposes; nothing if no spatial axis is cut.
// The interior of its block needs no other rank, and is computed while the halo is on its way.
std::optional<ir::Values> SlideWindows(const ir::Instruction& instruction, const std::vector<CutTensor>& operands,
                                       const CutTensor& result, const Mesh& mesh, WindowMemory& memory);

}  // namespace weft::compiler
