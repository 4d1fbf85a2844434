#include "compiler/ir/ops.h"
#include "compiler/ir/rewriter.h"
#include "compiler/passes/passes.h"

namespace weft::compiler {
namespace {

using namespace ir;

// Moves each split up by one operation, until none can move.
Function RaiseSplits(const Function& body) {
  Function raised = body;
  for (bool moved = true; moved;) {
    moved = false;
    const Users users = UsersOf(raised);
    raised = RemoveDeadCode(Rewrite(raised, [&](const Instruction& split, Rewriter& rewriter) -> std::optional<Values> {
      if (!split.Is(Opcode::kSplit) || users[split.operands[0]].size() != 1) return std::nullopt;
      const Instruction& producer = rewriter.source().definition(split.operands[0]);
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

}  // namespace

Function SplitBeforeElementwise(const Function& function) { return RewriteBodies(function, RaiseSplits); }

}  // namespace weft::compiler
