#include "compiler/model/layers/cells.h"

#include <bit>
#include <cmath>

#include "compiler/ir/ops.h"

namespace weft::compiler {
namespace {

using namespace ir;

Value Logistic(Value x) { return Apply(ScalarOp::kSigmoid, {x, 0}); }

// Applying s -> keep * s + b several times gives power * s + sum * b.
struct Repeated {
  Value power, sum;
};

// By doubling, since 1 - keep may be too small to divide by.
Repeated Repeat(Value keep, uint64_t times) {
  Repeated result = {keep, Like(keep, 1)};
  for (uint64_t bit = std::bit_floor(times) / 2; bit > 0; bit /= 2) {
    result = {result.power * result.power, result.sum * (1 + result.power)};
    if ((times & bit) != 0) result = {result.power * keep, 1 + result.sum * keep};
  }
  return result;
}

Value ImplicitKeep(Value gate, double time) { return 1 / (1 + time * (1 - gate)); }

Values AdvanceGru(const Cell& cell, Value state, const Values& of_input, const Values& of_output, Stride stride) {
  const Value reset = Logistic(of_input[0] + of_output[0]), update = Logistic(of_input[1] + of_output[1]);
  const Value candidate = Tanh(of_input[2] + reset * of_output[2]);
  Value keep = cell.implicit_step ? ImplicitKeep(update, *cell.implicit_step) : update;
  if (stride.rule == Stride::Rule::kImplicit)
    keep = ImplicitKeep(update, static_cast<double>(stride.steps) * cell.implicit_step.value_or(1));
  if (stride.rule == Stride::Rule::kFrozen) keep = Repeat(keep, stride.steps).power;
  return {candidate + keep * (state - candidate)};
}

Values AdvanceLstm(Value memory, const Values& of_input, const Values& of_output, Stride stride) {
  const auto gate = [&](int index) { return of_input[index] + of_output[index]; };
  Value keep = Logistic(gate(1)), admitted = Logistic(gate(0)) * Tanh(gate(2));
  if (stride.rule == Stride::Rule::kImplicit) {
    keep = ImplicitKeep(keep, static_cast<double>(stride.steps));
    admitted = static_cast<double>(stride.steps) * keep * admitted;
  } else if (stride.rule == Stride::Rule::kFrozen) {
    const auto [power, sum] = Repeat(keep, stride.steps);
    keep = power;
    admitted = sum * admitted;
  }
  const Value next = keep * memory + admitted;
  return {Logistic(gate(3)) * Tanh(next), next};
}

}  // namespace

Value Affine(Value x, Value matrix, Value bias) {
  const Value y = Dot(x, matrix, {{x.rank() - 1}, {0}});
  return y + Broadcast(bias, y.dims(), {y.rank() - 1});
}

Values Advance(const Cell& cell, const Values& states, Value of_input, Value of_output, Stride stride) {
  const Dims sizes(cell.gates(), states[0].dims()[1]);
  const Values input_terms = Split(of_input, 1, sizes), output_terms = Split(of_output, 1, sizes);
  Values next = cell.kind == Cell::Kind::kGru ? AdvanceGru(cell, states[0], input_terms, output_terms, stride)
                                              : AdvanceLstm(states[1], input_terms, output_terms, stride);
  for (size_t i = 0; stride.rule == Stride::Rule::kBlend && i < next.size(); ++i)
    next[i] = states[i] + std::pow(stride.steps, 0.25) * (next[i] - states[i]);
  return next;
}

}  // namespace weft::compiler
