#include <algorithm>

#include "compiler/ir/ops.h"
#include "compiler/ir/rewriter.h"
#include "compiler/passes/partition.h"

namespace weft::compiler {
namespace {

int64_t SamplesInGroup(const Mesh& mesh, int64_t batch_size, int rank_group) {
  const int size = GroupSize(mesh, rank_group), first = mesh.rank / size * size;
  int64_t samples = 0;
  for (int rank = first; rank < std::min(first + size, mesh.ranks); ++rank) samples += mesh.ShareOf(batch_size, rank);
  return samples;
}

}  // namespace

ir::Function SpecializeToRank(const ir::Function& function, const Mesh& mesh, int64_t batch_size) {
  using namespace ir;
  return Rewrite(function, [&](const Instruction& instruction, Rewriter& rewriter) -> std::optional<Values> {
    Builder& builder = rewriter.target();
    const Values operands = rewriter.Operands(instruction);
    if (instruction.Is(Opcode::kScan)) {
      ScanAttr scan = instruction.attr<ScanAttr>();
      scan.body = std::make_shared<const Function>(SpecializeToRank(*scan.body, mesh, batch_size));
      return builder.Emit(Opcode::kScan, operands, scan);
    }
    Type type = function.type(instruction.result());
    if (instruction.Is(Opcode::kBatchSize)) {
      const int64_t samples = SamplesInGroup(mesh, batch_size, instruction.attr<GroupAttr>().rank_group);
      return Values{builder.Constant(type, static_cast<double>(samples))};
    }
    const std::optional<int> batch_axis = BatchAxis(type.dims);
    if (batch_axis) type.dims[*batch_axis] = mesh.ShareOf(batch_size);
    Values results = builder.Emit(instruction.opcode, operands, instruction.attributes, type);
    if (instruction.Is(Opcode::kIota) && instruction.axes()[0] == batch_axis)
      results[0] = results[0] * mesh.ranks + mesh.rank;
    return results;
  });
}

}  // namespace weft::compiler
