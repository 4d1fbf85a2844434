#include "compiler/ir/ops.h"
#include "compiler/ir/rewriter.h"
#include "compiler/simplify/gpu_strategy.h"
#include "compiler/simplify/passes.h"

namespace weft::compiler {
namespace {

using namespace ir;

Function SplitOnce(const Function& body, bool& has_split) {
  const Users users = UsersOf(body);
  return Rewrite(body, [&](const Instruction& dot, Rewriter& rewriter) -> std::optional<Values> {
    if (!dot.Is(Opcode::kDot) || dot.operands.size() > 2) return std::nullopt;
    const Values x = rewriter.Operands(dot);
    const Axes columns = dot.attr<DotAttr>().RhsFree(x[1].rank());
    const int first_column = body.type(dot.result()).rank() - static_cast<int>(columns.size());
    for (const int user : users[dot.result()]) {
      if (user == body.size() || !body[user].Is(Opcode::kSplit)) continue;
      const auto& [axis, sizes] = body[user].attr<SplitAttr>();
      if (axis < first_column || sizes.size() < 2 || std::ssize(sizes) > kMostProductsInANest) continue;
      has_split = true;
      Values pieces = Split(x[1], columns[axis - first_column], sizes);
      for (Value& piece : pieces) piece = Dot(x[0], piece, dot.attr<DotAttr>());
      return Values{Concatenate(pieces, axis)};  // Simplifying cancels it against the split.
    }
    return std::nullopt;
  });
}

}  // namespace

Function SplitProductsOfBody(const Function& body) {
  Function split = body;
  for (bool has_split = true; std::exchange(has_split, false);) split = Simplify(SplitOnce(split, has_split));
  return split;
}

Function SplitProducts(const Function& function) { return RewriteBodies(function, SplitProductsOfBody); }

}  // namespace weft::compiler
