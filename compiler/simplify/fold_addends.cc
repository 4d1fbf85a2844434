#include <algorithm>

#include "compiler/ir/ops.h"
#include "compiler/ir/rewriter.h"
#include "compiler/simplify/gpu_strategy.h"
#include "compiler/simplify/passes.h"

namespace weft::compiler {
namespace {

using namespace ir;

// By position: whether a nest reads the instruction's results, directly or through views.
std::vector<bool> ReadByNests(const Function& function) {
  std::vector<bool> is_read(function.size());
  for (int position = function.size() - 1; position >= 0; --position) {
    const Opcode opcode = function[position].opcode;
    if (opcode != Opcode::kElementwise && opcode != Opcode::kReduce && !(IsView(opcode) && is_read[position])) continue;
    for (const ValueId operand : function[position].operands) is_read[function.position(operand)] = true;
  }
  return is_read;
}

// The library adds a whole matrix, or in single precision one row to all rows.
bool CanBeAdded(const Function& function, ValueId addend, const Instruction& dot) {
  const Instruction& source = function.definition(addend);
  if (!source.Is(Opcode::kBroadcast)) return !function.splat(addend);
  const auto& attr = dot.attr<DotAttr>();
  const Type& type = function.type(addend);
  const auto columns = static_cast<int>(attr.RhsFree(function.type(dot.operands[1]).rank()).size());
  return type.dtype == DType::kF32 && attr.lhs_batch.empty() &&
         source.axes() == AxisRange(type.rank() - columns, type.rank());
}

// Whether it adds a bias for a formula such as GELU that reads the sum several times. An epilogue can
// apply that only to what the library itself has added up.
bool AddsBiasForEpilogue(const Function& function, const Instruction& add, const Users& users, const Target& target) {
  const auto is_bias = [&](ValueId operand) { return function.definition(operand).Is(Opcode::kBroadcast); };
  const auto is_elementwise = [&](int user) {
    return user < function.size() && function[user].Is(Opcode::kElementwise);
  };
  const auto& readers = users[add.result()];
  if (ElementCount(function.type(add.result()).dims) < kLeastForProductEpilogue ||
      std::ranges::none_of(add.operands, is_bias) || !std::ranges::all_of(readers, is_elementwise))
    return false;
  return readers.size() > 1 && target.UsesTensorCores();
}

Function FoldInto(const Function& function, const Target& target, bool in_loop) {
  const Users users = UsersOf(function);
  const std::vector<bool> would_fuse = ReadByNests(function);
  const auto should_fold = [&](const Instruction& add) {
    const auto is_product = [&](ValueId operand) { return function.definition(operand).Is(Opcode::kDot); };
    return add.Is(ScalarOp::kAdd) && std::ranges::any_of(add.operands, is_product) &&
           (!would_fuse[function.position(add.result())] ||
            (!in_loop && AddsBiasForEpilogue(function, add, users, target)));
  };
  return RewriteWhere(function, should_fold, [&](const Instruction& add, Rewriter& rewriter) -> std::optional<Values> {
    for (const int side : {1, 0}) {
      const ValueId product = add.operands[side], addend = add.operands[1 - side];
      const Instruction& dot = function.definition(product);
      if (!dot.Is(Opcode::kDot) || dot.operands.size() > 2 || users[product].size() > 1) continue;
      if (GeneratesProduct(function, dot, target, in_loop) || !CanBeAdded(function, addend, dot)) continue;
      return rewriter.Clone(dot, Joined(rewriter.Operands(dot), {rewriter[addend]}));
    }
    return std::nullopt;
  });
}

}  // namespace

Function FoldAddends(const Function& function, const Target& target) {
  const auto in_body = [&](const Function& body) { return FoldInto(body, target, /*in_loop=*/true); };
  return RemoveDeadCode(FoldInto(RewriteBodies(function, in_body), target, /*in_loop=*/false));
}

}  // namespace weft::compiler
