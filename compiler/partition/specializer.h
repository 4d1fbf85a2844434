#pragma once

#include "compiler/ir/rewriter.h"
#include "compiler/partition/halos.h"

namespace weft::compiler {

// Turns the instructions of a function with layouts, one by one, into one rank's part in them.
class Specializer {
 public:
  Specializer(ir::Rewriter& rewriter, const Mesh& mesh, int64_t batch_size)
      : rewriter_(rewriter),
        function_(rewriter.source()),
        mesh_(mesh),
        batch_size_(batch_size),
        users_(mesh.ranks > 1 ? ir::UsersOf(function_) : ir::Users()) {}

  // The rewriter must have mapped its operands.
  ir::Values Specialize(const ir::Instruction& instruction);

 private:
  ir::Dims WholeDims(ir::ValueId value) const { return WithBatchSize(function_.type(value).dims, batch_size_); }
  Tiling TilingOf(ir::ValueId value) const;
  ir::Type LocalType(ir::ValueId value) const;
  CutTensor CutTensorOf(ir::ValueId value) const;

  ir::Values OwnWork(const ir::Instruction& instruction, ir::Values operands);
  ir::Values OwnParallelScan(const ir::Instruction& scan, ir::Values operands) const;
  ir::Values OwnReshard(const ir::Instruction& reshard, const ir::Values& operands) const;
  ir::Value OwnRole(const ir::Instruction& collective, ir::Value x) const;
  ir::Value OwnRow(const ir::MixAttr& matrix, ir::Value x) const;
  ir::Value Positions(const ir::Instruction& iota) const;
  ir::Value Completed(const ir::Instruction& reduce, ir::Value local) const;

  ir::Rewriter& rewriter_;
  const ir::Function& function_;
  const Mesh& mesh_;
  int64_t batch_size_;
  ir::Users users_;
  std::optional<Halos> halos_;
};

}  // namespace weft::compiler
