#pragma once

#include "compiler/ir/ops.h"
#include "compiler/ir/tiling.h"

namespace weft::compiler {

// This rank's part in bringing a tensor of these dims from one layout to another. Takes and returns its block.
ir::Value Reshard(ir::Value block, const ir::Dims& dims, const ir::Layout& from, const ir::Layout& to,
                  const Mesh& mesh);

// The mesh axes along which `from` is a partial sum and `to` is not.
ir::Axes AxesToSum(const ir::Layout& from, const ir::Layout& to, const Mesh& mesh);

}  // namespace weft::compiler
