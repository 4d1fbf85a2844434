#pragma once

#include <absl/functional/function_ref.h>

#include "compiler/ir/ops.h"
#include "compiler/ir/tiling.h"

namespace weft::compiler {

// The pieces of a tensor that one rank has, each at its place in the whole. They do not overlap.
class Patchwork {
 public:
  Patchwork(ir::Builder& builder, ir::DType dtype) : builder_(&builder), dtype_(dtype) {}
  Patchwork(const Box& box, ir::Value piece) : Patchwork(piece.builder(), piece.dtype()) { Add(box, piece); }

  // This rank's block, and what the others hold of the box that it wants. All ranks must make the same call, but only
  // those that send or receive something take part in a collective.
  static Patchwork Fetch(ir::Value own, const Tiling& tiling, absl::FunctionRef<Box(int rank)> wanted_by);

  void Add(const Box& box, ir::Value piece) { pieces_.push_back({box, piece}); }
  // The entries within a box, which may reach beyond the tensor. `fill` stands wherever there is no piece.
  ir::Value Assemble(const Box& box, double fill = 0) const;

 private:
  struct Piece {
    Box box;
    ir::Value value;
  };

  ir::Builder* builder_;
  ir::DType dtype_;
  std::vector<Piece> pieces_;
};

}  // namespace weft::compiler
