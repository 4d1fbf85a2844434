
#include "compiler/ir/ops.h"
#include "compiler/ir/rewriter.h"
#include "compiler/simplify/passes.h"

namespace weft::compiler {
namespace {

using namespace ir;

// One team of threads does each result, or each group of neighbouring results if the axis that is adjacent in
// memory is kept.
bool StarvesThreads(const Dims& dims, const Axes& axes, const Target& target) {
  constexpr int64_t kLongRow = 8192, kLongColumn = 1024, kEnoughTeams = 256, kColumnsPerTeam = 32, kVector = 4;
  const int64_t length = ElementCount(Pick(dims, axes));
  const int64_t results = ElementCount(Pick(dims, OtherAxes(axes, static_cast<int>(dims.size()))));
  const bool keeps_last_channels =
      target.UsesTensorCores() && dims.size() >= 3 && !Contains(axes, 1) && Contains(axes, 0);
  const bool reduces_rows = results == 1 || (Contains(axes, static_cast<int>(dims.size()) - 1) && !keeps_last_channels);
  return reduces_rows ? length > kLongRow && results < kEnoughTeams
                      : length > kLongColumn && results < kEnoughTeams * kColumnsPerTeam * kVector;
}

std::optional<Values> Stage(const Instruction& instruction, Rewriter& rewriter) {
  constexpr int64_t kShortestStage = 16;

  const Reduction kind = instruction.attr<ReduceAttr>().kind;
  Axes axes = instruction.attr<ReduceAttr>().axes;
  Value x = rewriter[instruction.operands[0]];

  // The second stage takes the leading reduced axes. Whole axes keep the first stage fusible with its producer.
  int late = 0;
  int64_t late_length = 1;
  while (late_length < kShortestStage) late_length *= x.dims()[axes[late++]];
  if (ElementCount(Pick(x.dims(), axes)) < late_length * kShortestStage) {
    const int axis = axes[late - 1];
    Dims dims = x.dims();
    auto factor = static_cast<int64_t>(std::sqrt(dims[axis]));
    while (dims[axis] % factor != 0) --factor;
    if (factor == 1) return std::nullopt;
    dims[axis] /= factor;
    dims.insert(dims.begin() + axis, factor);
    x = Reshape(x, dims);
    for (int i = late; i < std::ssize(axes); ++i) ++axes[i];
    axes.insert(axes.begin() + late, axis + 1);
  }
  const Value partial = Reduce(kind, x, {axes.begin() + late, axes.end()});
  return Values{Reduce(kind, partial, {axes.begin(), axes.begin() + late})};
}

}  // namespace

Function StageLongReductions(const Function& function, const Target& target) {
  const auto stage_all = [&](const Function& list) {
    const auto starves = [&](const Instruction& step) {
      return step.Is(Opcode::kReduce) &&
             StarvesThreads(list.type(step.operands[0]).dims, step.attr<ReduceAttr>().axes, target);
    };
    return RewriteWhere(list, starves, Stage);
  };
  return stage_all(RewriteBodies(function, stage_all));
}

}  // namespace weft::compiler
