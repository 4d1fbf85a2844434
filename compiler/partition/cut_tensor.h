#pragma once

#include "compiler/partition/patchwork.h"

namespace weft::compiler {

// A tensor of which the ranks hold blocks, as one of them sees it.
struct CutTensor {
  ir::Value block;  // Absent until it has been computed.
  ir::Type local;
  ir::Dims whole;
  ir::Layout layout;

  // Among the ranks that differ only in their blocks of these axes. Along the others, all of those hold what this
  // rank does, which counts as the whole.
  Tiling Along(const ir::Axes& axes, const Mesh& mesh) const {
    ir::Dims dims = local.dims;
    for (const int axis : axes) dims[axis] = whole[axis];
    ir::Placements cuts = layout.For(mesh.AxisCount());
    for (ir::Placement& cut : cuts) cut = ir::Contains(axes, cut.axis) ? cut : ir::Placement();
    return {mesh, dims, ir::Layout(cuts)};
  }
};

}  // namespace weft::compiler
