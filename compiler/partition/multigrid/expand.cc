#include "compiler/ir/rewriter.h"
#include "compiler/partition/multigrid/solver.h"
#include "compiler/partition/multigrid/steps.h"
#include "compiler/partition/passes.h"
#include "compiler/simplify/passes.h"

namespace weft::compiler {
namespace {

using namespace ir;

Value WithoutTime(Value state) { return Reshape(state, Pick(state.dims(), AxisRange(1, state.rank()))); }

Function Tidied(const Function& step) { return Simplify(SplitBeforeElementwiseOfBody(step)); }

// The finest first.
std::vector<Function> StepsOf(const ParallelScanAttr& scan, const Multigrid& settings) {
  std::vector<Function> steps = {Tidied(*scan.step)};
  for (const Multigrid::Level& level : settings.levels) steps.push_back(Tidied(*level.coarse_step));
  return steps;
}

std::vector<Function> AdjointStepsOf(const ParallelScanAttr& scan) {
  std::vector<Function> steps = StepsOf(scan, scan.adjoint);
  for (Function& step : steps) step = AdjointStep(step);
  return steps;
}

class Expander {
 public:
  Expander(const Function& function, const Mesh& mesh, int64_t batch_size)
      : users_(UsersOf(function)), mesh_(mesh), batch_size_(batch_size) {}

  Values Forward(const Instruction& instruction, const Values& operands) {
    const auto& scan = instruction.attr<ParallelScanAttr>();
    const int states = scan.carried, invariants = states + scan.scanned;
    const TimeGroup group = GroupOf(scan);
    const int64_t length = operands[states].dims()[0];
    const TimeProblem problem = {.length = length,
                                 .reverse = false,
                                 .steps = StepsOf(scan, scan.forward),
                                 .initial = group.ByTime(MapPresent(Range(operands, 0, states), Unsqueeze), 1),
                                 .inputs = group.ByTime(Range(operands, states, invariants), length),
                                 .forcing = {{}, group.Blocks(length)},
                                 .invariants = Range(operands, invariants, operands.size()),
                                 .averaged_from = static_cast<size_t>(scan.forward.averages_inputs ? 0 : scan.scanned)};
    const TimeSolution solution = SolveInTime(problem, scan.forward, group);
    const int report = instruction.result_count - 1;
    tapes_[instruction.result(report)] = {solution.before, problem.inputs};

    const Values last = group.BySamples(Used(instruction, 0, solution.after), {length - 1, length});
    const Values stacks = group.BySamples(Used(instruction, states, solution.after), {0, length});
    return Joined(Joined(MapPresent(last, WithoutTime), stacks), {solution.report});
  }

  // Solves for the cotangent of each step's result. Only then, for all steps at once, does it pull those back.
  Values Gradient(const Instruction& instruction, const Values& operands) const {
    const auto& scan = instruction.attr<ParallelScanAttr>();
    const int states = scan.carried, invariants = states + scan.scanned, link = instruction.result_count - 1;
    const TimeGroup group = GroupOf(scan);
    const int64_t length = operands[states].dims()[0];
    Values of_last = Range(operands, link + 1, link + 1 + states);
    Values of_stacks = Range(operands, link + 1 + states, operands.size());
    for (int i = 0; i < states; ++i) {
      of_last[i] = Unsqueeze(of_last[i]);
      if (of_stacks[i].splat() == 0) of_stacks[i] = {};
      if (of_stacks[i]) of_last[i] = of_last[i] + Slice(of_stacks[i], 0, length - 1, length);
    }
    const auto& [before, inputs] = tapes_.at(instruction.operands[link]);
    const Series linearized_at = {Joined(before.parts, group.Fetch(inputs, before.held)), before.held};
    const TimeProblem problem = {
        .length = length,
        .reverse = true,
        .steps = AdjointStepsOf(scan),
        .initial = group.ByTime(of_last, 1),
        .inputs = linearized_at.Moved(-length),
        // A step's result is read by the next step, whose adjoint therefore adds its cotangent.
        .forcing = group.Cropped(group.ByTime(of_stacks, length), {0, length - 1}).Moved(1 - length),
        .invariants = Range(operands, invariants, link),
        .averaged_from = static_cast<size_t>(scan.adjoint.averages_inputs ? states : invariants)};
    const TimeSolution solution = SolveInTime(problem, scan.adjoint, group);

    const Grid& grid = solution.grid;
    const Values rows = grid.Flat(Joined(grid.PerStep(solution.before), solution.inputs));
    const Values pulled = OnRows(PullbackOfStep(Tidied(*scan.step)), Joined(rows, problem.invariants));
    const Series of_inputs = grid.FromSteps(grid.Unflat(Range(pulled, states, invariants)));
    const Values initial = group.BySamples(Used(instruction, 0, solution.after), {-length, 1 - length});
    const Values sequences = group.BySamples(Used(instruction, states, of_inputs), {-length, 0});
    return Joined(Joined(MapPresent(initial, WithoutTime), sequences),
                  Joined(Range(pulled, invariants, pulled.size()), {solution.report}));
  }

 private:
  struct Tape {
    Series before, inputs;
  };

  TimeGroup GroupOf(const ParallelScanAttr& scan) const {
    return {mesh_, GroupSize(mesh_, scan.rank_group), batch_size_};
  }

  // Keeps only the parts, from result `first` on, that are read, since dead-code removal keeps every message.
  Series Used(const Instruction& instruction, int first, Series series) const {
    for (int i = 0; i < std::ssize(series.parts); ++i) {
      if (users_[instruction.result(first + i)].empty()) series.parts[i] = {};
    }
    return series;
  }

  Users users_;
  const Mesh& mesh_;
  int64_t batch_size_;
  absl::flat_hash_map<ValueId, Tape> tapes_;  // By the forward scan's report.
};

}  // namespace

Function ExpandParallelScans(const Function& function, const Mesh& mesh, int64_t batch_size) {
  if (!function.Has(Opcode::kParallelScan)) return function;
  Expander expander(function, mesh, batch_size);
  return RemoveDeadCode(
      Rewrite(function, [&](const Instruction& instruction, Rewriter& rewriter) -> std::optional<Values> {
        if (!IsParallelScan(instruction.opcode)) return std::nullopt;
        const Values operands = rewriter.Operands(instruction);
        return instruction.Is(Opcode::kParallelScan) ? expander.Forward(instruction, operands)
                                                     : expander.Gradient(instruction, operands);
      }));
}

}  // namespace weft::compiler
