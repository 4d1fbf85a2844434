#pragma once

#include "compiler/partition/windows.h"

namespace weft::compiler {

// One rank's part in the instructions whose blocks reach into those of its neighbours. What it needs of those is its
// *halo*.
class Halos {
 public:
  using TensorOf = absl::FunctionRef<CutTensor(ir::ValueId)>;

  Halos(const ir::Function& function, const ir::Users& users, ir::Builder& builder, const Mesh& mesh)
      : function_(function), users_(users), builder_(builder), mesh_(mesh) {}

  // Nothing if the instruction works on the rank's blocks as it does on whole tensors.
  std::optional<ir::Values> Specialize(const ir::Instruction& instruction, TensorOf tensor_of);

 private:
  std::optional<ir::Values> Split(const ir::Instruction& split, TensorOf tensor_of) const;
  std::optional<ir::Values> Concatenate(const ir::Instruction& concatenation, TensorOf tensor_of) const;
  std::optional<ir::Values> Index(const ir::Instruction& indexing, TensorOf tensor_of) const;

  const ir::Function& function_;
  const ir::Users& users_;
  ir::Builder& builder_;
  const Mesh& mesh_;
  WindowMemory windows_;
};

}  // namespace weft::compiler
