#include "compiler/autodiff/differentiate.h"

#include <algorithm>

#include "compiler/ir/collectives.h"
#include "compiler/ir/rewriter.h"

namespace weft::compiler {
namespace {

using namespace ir;

// For each value of a scan's body that the backward scan reads rather than recomputes, its stack over all steps.
using Tape = absl::flat_hash_map<ValueId, Value>;

// Views are free to recompute, and so is element-wise work on the scan's operands alone.
std::vector<ValueId> ValuesToSave(const ScanAttr& scan) {
  const Function& body = *scan.body;
  std::vector<ValueId> saved(body.parameters().begin(), body.parameters().begin() + scan.carried);
  const std::vector<bool> reads_state = Dependents(body, saved);
  for (int position = 0; position < body.size(); ++position) {
    const Instruction& step = body[position];
    if (step.operands.empty() || IsView(step.opcode) || (step.Is(Opcode::kElementwise) && !reads_state[position]))
      continue;
    for (int i = 0; i < step.result_count; ++i) saved.push_back(step.result(i));
  }
  return saved;
}

// The backward sweep over one function, whose forward values `primal` holds.
class Backpropagation {
 public:
  // `varies` is as from `FindVarying`, or empty if nothing does.
  Backpropagation(Rewriter& primal, const std::vector<ValueId>& wanted, std::vector<bool> varies = {})
      : primal_(primal),
        active_(Dependents(primal.source(), wanted)),
        varies_(std::move(varies)),
        cotangents_(primal.source().value_count()) {}

  bool IsActive(ValueId value) const {
    return active_[primal_.source().position(value)] && IsFloat(primal_.source().type(value).dtype);
  }
  Value operator[](ValueId value) const { return cotangents_[value]; }

  void Add(ValueId value, Value cotangent) {
    if (IsActive(value)) cotangents_[value] = AddPresent(cotangents_[value], cotangent);
  }

  void Run(const absl::flat_hash_map<int, Tape>& tapes = {}) {
    for (int position = primal_.source().size() - 1; position >= 0; --position) {
      const Instruction& instruction = primal_.source()[position];
      const auto first = cotangents_.begin() + instruction.first_result;
      const Values incoming(first, first + instruction.result_count);
      if (instruction.operands.empty() || std::ranges::none_of(incoming, [](Value g) { return static_cast<bool>(g); }))
        continue;
      primal_.target().set_origin(instruction.origin);
      const Values outgoing =
          instruction.Is(Opcode::kScan)
              ? ScanGradient(instruction, tapes.at(position), incoming)
              : OperandCotangents(instruction, primal_.Operands(instruction), primal_.ResultsOf(instruction), incoming);
      for (size_t i = 0; i < std::min(outgoing.size(), instruction.operands.size()); ++i) {
        Add(instruction.operands[i], ForOperand(instruction, instruction.operands[i], outgoing[i]));
      }
    }
  }

 private:
  // Where the ranks' own values meet shared ones, the cotangent changes its meaning. A rank's own value answers only
  // for that rank's samples, and a shared value for its uses on all ranks.
  Value ForOperand(const Instruction& user, ValueId operand, Value cotangent) const {
    if (varies_.empty() || !cotangent || BatchAxis(cotangent.dims())) return cotangent;
    bool is_on_samples = false, user_varies = IsCollective(user.opcode);
    for (int i = 0; i < user.result_count; ++i) {
      is_on_samples = is_on_samples || BatchAxis(primal_.source().type(user.result(i)).dims);
      user_varies = user_varies || varies_[user.result(i)];
    }
    if (varies_[operand]) return is_on_samples && !IsCollective(user.opcode) ? AsVarying(cotangent) : cotangent;
    const bool is_summed =
        user.Is(Opcode::kAsPartial) || (user_varies && (!is_on_samples || IsCollective(user.opcode)));
    return is_summed ? AsPartial(cotangent) : cotangent;
  }

  // A scan in the other direction. It carries the cotangents of the carries and the running sums for the invariants,
  // and stacks the cotangents of the scanned operands.
  Values ScanGradient(const Instruction& instruction, const Tape& tape, const Values& incoming) {
    const auto& scan = instruction.attr<ScanAttr>();
    const Function& body = *scan.body;
    const Values operands = primal_.Operands(instruction);
    ScanBuilder backward(primal_.target(), scan.length, !scan.reverse);

    Rewriter forward(body, backward.body());
    std::vector<ValueId> wanted;
    std::vector<int> carried, stacked;  // Operands, by how their cotangents leave the backward scan.
    for (int i = 0; i < std::ssize(operands); ++i) {
      if (i >= scan.carried) forward[body.parameters()[i]] = backward.OperandLike(scan, i, operands[i]);
      if (!(i < scan.carried ? IsFloat(operands[i].dtype()) : IsActive(instruction.operands[i]))) continue;
      wanted.push_back(body.parameters()[i]);
      (scan.IsScanned(i) ? stacked : carried).push_back(i);
    }
    for (const Instruction& step : body.instructions()) {
      if (tape.contains(step.result())) {
        for (int i = 0; i < step.result_count; ++i) forward[step.result(i)] = backward.Scanned(tape.at(step.result(i)));
      } else if (!step.Is(Opcode::kParameter)) {
        forward.Copy(step);
      }
    }

    Backpropagation inner(forward, wanted);
    Values running_sums;
    for (const int i : carried) {
      const Value carry = backward.Carry(i < scan.carried && incoming[i] ? incoming[i] : Like(operands[i], 0));
      if (i < scan.carried) inner.Add(body.results()[i], carry);
      running_sums.push_back(i < scan.carried ? Value() : carry);
    }
    for (int i = scan.carried; i < instruction.result_count; ++i) {
      if (incoming[i]) inner.Add(body.results()[i], backward.Scanned(incoming[i]));
    }
    inner.Run();

    const auto cotangent = [&](int operand) {
      const ValueId parameter = body.parameters()[operand];
      return inner[parameter] ? inner[parameter] : backward.body().Constant(body.type(parameter), 0);
    };
    Values next, slices;
    for (size_t k = 0; k < carried.size(); ++k) next.push_back(AddPresent(running_sums[k], cotangent(carried[k])));
    for (const int i : stacked) slices.push_back(cotangent(i));
    const Values results = backward.Finish(next, slices);
    const std::vector<int> order = Joined(carried, stacked);
    Values outgoing(operands.size());
    for (size_t k = 0; k < order.size(); ++k) outgoing[order[k]] = results[k];
    return outgoing;
  }

  Rewriter& primal_;
  std::vector<bool> active_, varies_;
  std::vector<Value> cotangents_;
};

}  // namespace

Derivative Differentiate(const Function& function, const Values& arguments, const std::vector<bool>& wanted,
                         Value seed) {
  Rewriter forward(function, seed.builder());
  std::vector<ValueId> wanted_parameters;
  std::vector<bool> varying_parameters;
  for (size_t i = 0; i < arguments.size(); ++i) {
    forward[function.parameters()[i]] = arguments[i];
    varying_parameters.push_back(arguments[i].layout().Has(Distribution::kVarying));
    if (wanted[i]) wanted_parameters.push_back(function.parameters()[i]);
  }
  absl::flat_hash_map<int, Tape> tapes;
  for (int position = 0; position < function.size(); ++position) {
    const Instruction& instruction = function[position];
    if (instruction.Is(Opcode::kScan)) {
      tapes[position] = forward.CopyScanStacking(instruction, ValuesToSave(instruction.attr<ScanAttr>()));
    } else if (!instruction.Is(Opcode::kParameter)) {
      forward.Copy(instruction);
    }
  }

  const bool can_vary = function.HasAny(IsCollective) || function.HasAny(ChangesLayout) ||
                        std::ranges::count(varying_parameters, true) > 0;
  Backpropagation backward(forward, wanted_parameters,
                           can_vary ? FindVarying(function, varying_parameters) : std::vector<bool>());
  backward.Add(function.results()[0], seed);
  backward.Run(tapes);
  Derivative derivative = {forward.Results(), {}};
  for (const ValueId parameter : function.parameters()) derivative.gradients.push_back(backward[parameter]);
  return derivative;
}

}  // namespace weft::compiler
