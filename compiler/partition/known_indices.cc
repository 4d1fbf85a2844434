#include "compiler/partition/known_indices.h"

#include <array>
#include <numeric>

#include "compiler/ir/elements.h"

namespace weft::compiler {
namespace {

using namespace ir;

std::optional<std::vector<double>> ValuesOfList(const Function& function, ValueId list, int depth) {
  constexpr int kDeepest = 12;
  constexpr int64_t kLongest = 1 << 20;
  const Instruction& source = function.definition(list);
  const Type& type = function.type(list);
  if (depth == kDeepest || type.rank() != 1 || type.dims[0] == kBatch || type.dims[0] > kLongest) return std::nullopt;
  if (source.Is(Opcode::kReshard)) return ValuesOfList(function, source.operands[0], depth);
  std::vector<double> values(type.dims[0], function.splat(list).value_or(0));
  if (source.Is(Opcode::kConstant)) return function.splat(list) ? values : source.attr<ConstantAttr>().values;
  if (source.Is(Opcode::kIota)) return std::iota(values.begin(), values.end(), 0), values;
  if (!source.Is(Opcode::kElementwise)) return std::nullopt;
  std::array<std::vector<double>, 3> x = {values, values, values};
  for (size_t i = 0; i < source.operands.size(); ++i) {
    std::optional<std::vector<double>> operand = ValuesOfList(function, source.operands[i], depth + 1);
    if (!operand) return std::nullopt;
    x.at(i) = std::move(*operand);
  }
  for (size_t i = 0; i < values.size(); ++i)
    values[i] = RoundTo(type.dtype, Evaluate(source.attr<ScalarAttr>().op, x[0][i], x[1][i], x[2][i]));
  return values;
}

}  // namespace

std::optional<std::vector<double>> KnownIndices(const Function& function, const Instruction& indexing) {
  const Instruction& spread = function.definition(indexing.operands[1]);
  const int axis = indexing.axes()[0];
  if (!spread.Is(Opcode::kBroadcast) || spread.axes() != Axes{axis} ||
      function.type(spread.result()).rank() != axis + 1)
    return std::nullopt;
  return ValuesOfList(function, spread.operands[0], 0);
}

}  // namespace weft::compiler
