#include "compiler/partition/multigrid/steps.h"

#include "compiler/autodiff/differentiate.h"
#include "compiler/ir/ops.h"
#include "compiler/ir/rewriter.h"
#include "compiler/partition/passes.h"
#include "compiler/simplify/passes.h"

namespace weft::compiler {
namespace {

using namespace ir;

Values Inline(const Function& function, const Values& arguments) {
  Rewriter rewriter(function, arguments[0].builder());
  for (size_t i = 0; i < arguments.size(); ++i) rewriter[function.parameters()[i]] = arguments[i];
  rewriter.CopyAllButParameters();
  return rewriter.Results();
}

Values ParametersLike(const Function& function, const std::vector<ValueId>& values, Builder& builder) {
  Values parameters;
  for (const ValueId value : values) parameters.push_back(builder.Parameter(function.type(value)));
  return parameters;
}

// The sum of the products of the step's results with their cotangents.
Function Pairing(const Function& step) {
  Builder builder;
  const Values cotangents = ParametersLike(step, step.results(), builder);
  const Values results = Inline(step, ParametersLike(step, step.parameters(), builder));
  Value sum;
  for (size_t i = 0; i < results.size(); ++i) sum = AddPresent(sum, SumAll(cotangents[i] * results[i]));
  return builder.Finish({sum});
}

// Whether storing the result would cost more than making it again from the one stored value that it needs.
bool IsCheapToRepeat(const Function& step, const Instruction& instruction, const std::vector<bool>& reads_scanned) {
  using enum ScalarOp;
  if (instruction.Is(Opcode::kBroadcast)) return true;
  if (!instruction.Is(kAdd) && !instruction.Is(kSubtract) && !instruction.Is(kMultiply) && !instruction.Is(kLess))
    return false;
  const ValueId a = instruction.operands[0], b = instruction.operands[1];
  return a == b || !reads_scanned[step.position(a)] || !reads_scanned[step.position(b)];
}

// The instructions that are `included`, as a function of these values.
Function Excerpt(const Function& step, const std::vector<ValueId>& parameters, const std::vector<bool>& included,
                 const std::vector<ValueId>& results) {
  Builder builder;
  Rewriter rewriter(step, builder);
  for (const ValueId value : parameters) rewriter[value] = builder.Parameter(step.type(value));
  for (int position = 0; position < step.size(); ++position) {
    if (included[position] && !step[position].Is(Opcode::kParameter)) rewriter.Copy(step[position]);
  }
  Values images;
  for (const ValueId value : results) images.push_back(rewriter[value]);
  return RemoveDeadCode(builder.Finish(images));
}

}  // namespace

Values OnRows(const Function& function, const Values& arguments) {
  return Inline(SpecializeToRank(function, {}, arguments[0].dims()[0]), arguments);
}

Function PullbackOfStep(const Function& step) {
  const Function pairing = Pairing(step);
  Builder builder;
  const Values arguments = ParametersLike(pairing, pairing.parameters(), builder);
  std::vector<bool> wanted(step.results().size());
  wanted.resize(arguments.size(), true);
  Values gradients =
      Differentiate(pairing, arguments, wanted, builder.Constant(pairing.type(pairing.results()[0]), 1)).gradients;
  for (size_t i = 0; i < gradients.size(); ++i) {
    if (!gradients[i]) gradients[i] = Like(arguments[i], 0);
  }
  // As in `Staged`, so that the gates that were prepared for the adjoint serve here too.
  return SplitProductsOfBody(builder.Finish(Range(gradients, step.results().size(), gradients.size())));
}

Function AdjointStep(const Function& step) {
  Function adjoint = PullbackOfStep(step);
  adjoint.set_results({adjoint.results().begin(), adjoint.results().begin() + std::ssize(step.results())});
  return RemoveDeadCode(adjoint);
}

StagedStep Staged(const Function& step, size_t scanned) {
  const auto first = step.parameters().begin(), inputs = first + std::ssize(step.results()),
             invariants = inputs + static_cast<int>(scanned), end = step.parameters().end();
  const std::vector<bool> reads_scanned = Dependents(step, {inputs, invariants});
  std::vector<bool> is_early = Dependents(step, {first, inputs});
  is_early.flip();

  std::vector<bool> is_late(step.size()), is_needed_late(step.value_count());
  for (const ValueId result : step.results()) is_needed_late[result] = true;
  std::vector<ValueId> prepared;
  for (int position = step.size() - 1; position >= 0; --position) {
    const Instruction& instruction = step[position];
    is_late[position] = !is_early[position] || !reads_scanned[position] ||
                        (is_needed_late[instruction.result()] && IsCheapToRepeat(step, instruction, reads_scanned));
    for (const ValueId operand : instruction.operands) {
      if (is_late[position]) is_needed_late[operand] = true;
    }
    for (int i = 0; !is_late[position] && i < instruction.result_count; ++i) {
      if (is_needed_late[instruction.result(i)]) prepared.push_back(instruction.result(i));
    }
  }
  const std::vector<ValueId> late_parameters = Joined(Joined({first, inputs}, prepared), {invariants, end});
  // With a buffer of its own, a gate can take the place of its product.
  return {SplitProductsOfBody(Excerpt(step, {inputs, end}, is_early, prepared)),
          Excerpt(step, late_parameters, is_late, step.results())};
}

}  // namespace weft::compiler
