#include "compiler/ir/ops.h"
#include "compiler/ir/rewriter.h"
#include "compiler/simplify/passes.h"

namespace weft::compiler {
namespace {

using namespace ir;

// A split of the outermost axis that a reshape made out of x's last, as one of that last axis.
std::optional<Values> SplitBeforeReshape(const SplitAttr& split, Value x, const Dims& reshaped) {
  const Axes leading = AxisRange(0, x.rank() - 1);
  if (split.axis != x.rank() - 1 || Pick(x.dims(), leading) != Pick(reshaped, leading) || x.dims().back() <= 0)
    return std::nullopt;
  Dims sizes = split.sizes, dims = reshaped;
  for (int64_t& size : sizes) size *= x.dims().back() / reshaped[split.axis];
  Values pieces = Split(x, split.axis, sizes);
  for (size_t i = 0; i < pieces.size(); ++i) {
    dims[split.axis] = split.sizes[i];
    pieces[i] = Reshape(pieces[i], dims);
  }
  return pieces;
}

}  // namespace

// Moves each split up by one operation, until none can move.
Function SplitBeforeElementwiseOfBody(const Function& body) {
  Function raised = body;
  for (bool moved = true; moved;) {
    moved = false;
    const Users users = UsersOf(raised);
    raised = RemoveDeadCode(Rewrite(raised, [&](const Instruction& split, Rewriter& rewriter) -> std::optional<Values> {
      if (!split.Is(Opcode::kSplit) || users[split.operands[0]].size() != 1) return std::nullopt;
      const Instruction& producer = rewriter.source().definition(split.operands[0]);
      if (producer.Is(Opcode::kReshape)) {
        std::optional<Values> pieces = SplitBeforeReshape(split.attr<SplitAttr>(), rewriter[producer.operands[0]],
                                                          rewriter.source().type(producer.result()).dims);
        moved |= pieces.has_value();
        return pieces;
      }
      if (!producer.Is(Opcode::kElementwise)) return std::nullopt;
      moved = true;
      std::vector<Values> operands(split.result_count);
      for (const Value operand : rewriter.Operands(producer)) {
        const Values pieces = rewriter.Clone(split, {operand});
        for (size_t i = 0; i < pieces.size(); ++i) operands[i].push_back(pieces[i]);
      }
      Values results;
      for (const Values& of_piece : operands) results.push_back(rewriter.Clone(producer, of_piece)[0]);
      return results;
    }));
  }
  return raised;
}

Function SplitBeforeElementwise(const Function& function) {
  return RewriteBodies(function, SplitBeforeElementwiseOfBody);
}

}  // namespace weft::compiler
