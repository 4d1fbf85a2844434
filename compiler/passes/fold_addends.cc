#include <algorithm>

#include "compiler/ir/ops.h"
#include "compiler/ir/rewriter.h"
#include "compiler/passes/passes.h"

namespace weft::compiler {
namespace {

using namespace ir;

Function FoldInto(const Function& function) {
  const Users users = UsersOf(function);
  const auto would_fuse = [&](int user) {
    return user < function.size() && (function[user].Is(Opcode::kElementwise) || function[user].Is(Opcode::kReduce) ||
                                      function[user].Is(Opcode::kSplit));
  };
  return Rewrite(function, [&](const Instruction& add, Rewriter& rewriter) -> std::optional<Values> {
    if (!add.Is(ScalarOp::kAdd) || std::ranges::any_of(users[add.result()], would_fuse)) return std::nullopt;
    for (const int side : {1, 0}) {
      const ValueId product = add.operands[side], addend = add.operands[1 - side];
      const Instruction& dot = function.definition(product);
      if (!dot.Is(Opcode::kDot) || dot.operands.size() > 2 || users[product].size() > 1) continue;
      if (function.definition(addend).Is(Opcode::kBroadcast) || function.splat(addend)) continue;
      return rewriter.Clone(dot, Joined(rewriter.Operands(dot), {rewriter[addend]}));
    }
    return std::nullopt;
  });
}

}  // namespace

Function FoldAddends(const Function& function) { return RemoveDeadCode(FoldInto(RewriteBodies(function, FoldInto))); }

}  // namespace weft::compiler
