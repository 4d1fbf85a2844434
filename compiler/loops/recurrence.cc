#include "compiler/loops/recurrence.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <utility>

namespace weft::compiler {
namespace {

using namespace ir;

// For each instruction, the last index in any chain of an anchor that it is or depends on, or -1: the step it belongs
// to.
std::vector<int> StepOfEach(const Function& function, std::span<const Anchors> chains) {
  std::vector<int> step(function.size(), -1);
  int first = function.size();
  for (const Anchors& anchors : chains) {
    for (int t = 0; t < std::ssize(anchors); ++t) step[anchors[t]] = t;
    first = std::min(first, anchors[0]);
  }
  for (int position = first; position < function.size(); ++position) {
    for (const ValueId operand : function[position].operands) {
      step[position] = std::max(step[position], step[function.position(operand)]);
    }
  }
  return step;
}

// Divides products into chains in which each depends on the one before. Several sequences may share one cell.
std::vector<Anchors> Chains(const Function& function, const Anchors& products) {
  const std::vector<int> step = StepOfEach(function, {&products, 1});
  std::vector<Anchors> chains;
  std::vector<size_t> chain_of;
  for (const int product : products) {
    const int previous = step[function.position(function[product].operands[0])];
    const bool continues = previous >= 0 && chains[chain_of[previous]].back() == products[previous];
    chain_of.push_back(continues ? chain_of[previous] : chains.size());
    if (!continues) chains.emplace_back();
    chains[chain_of.back()].push_back(product);
  }
  std::erase_if(chains, [](const Anchors& chain) { return std::ssize(chain) < kFewestSteps; });
  return chains;
}

// The chain, and those that start each step beside it, as the gates of a cell do if each has weights of its own. All
// are cut to one length.
std::vector<Anchors> WithSiblings(const Function& function, const Anchors& chain, const std::vector<Anchors>& all) {
  const auto lags = [](const Anchors& anchors, const std::vector<int>& step_in_other, size_t count) {
    for (int t = 0; std::cmp_less(t, count); ++t) {
      if (step_in_other[anchors[t]] != t - 1) return false;
    }
    return true;
  };
  const std::vector<int> step = StepOfEach(function, {&chain, 1});
  std::vector<Anchors> siblings = {chain};
  size_t length = chain.size();
  for (const Anchors& other : all) {
    const size_t common = std::min(length, other.size());
    // The last step may have no use for one of them.
    if (common + 1 < std::max(chain.size(), other.size()) || !lags(other, step, common)) continue;
    const std::vector<int> step_in_other = StepOfEach(function, {&other, 1});
    const auto is_beside = [&](const Anchors& known) {
      return lags(known, step_in_other, common) && lags(other, StepOfEach(function, {&known, 1}), common);
    };
    if (!std::ranges::all_of(siblings, is_beside)) continue;
    siblings.push_back(other);
    length = common;
  }
  for (Anchors& anchors : siblings) anchors.resize(length);
  return siblings;
}

// Takes the middle step as the pattern, and looks for it at every other step.
class Matcher {
 public:
  Matcher(const Function& function, const Users& users, const std::vector<Anchors>& chains)
      : function_(function),
        users_(users),
        chains_(chains),
        middle_(static_cast<int>(chains[0].size() - 1) / 2),
        step_(StepOfEach(function, chains)),
        feeds_anchor_(function.size()),
        is_claimed_(function.size()) {
    for (const Anchors& anchors : chains) {
      for (const int anchor : anchors) feeds_anchor_[anchor] = true;
    }
    for (int position = function.size() - 1; position >= 0; --position) {
      if (!feeds_anchor_[position]) continue;
      for (const ValueId operand : function[position].operands) feeds_anchor_[function.position(operand)] = true;
    }
  }

  std::optional<Recurrence> Match() {
    if (!TakePattern()) return std::nullopt;
    for (int t = 0; t < std::ssize(chains_[0]); ++t) steps_.push_back(t == middle_ ? pattern_ : MatchStep(t));
    if (!FindCarries()) return std::nullopt;
    int first = middle_, last = middle_;
    while (first > 0 && Continues(first)) --first;
    while (last + 1 < std::ssize(steps_) && Continues(last + 1)) ++last;
    if (last - first + 1 < kFewestSteps) return std::nullopt;
    Recurrence recurrence = {{steps_.begin() + first, steps_.begin() + last + 1}, operands_, {}};
    for (const int step : step_) recurrence.is_earlier.push_back(step < first);
    return recurrence;
  }

 private:
  int StepOf(ValueId value) const { return step_[function_.position(value)]; }

  ValueId ValueAt(const std::vector<int>& step, const CellOperand& operand) const {
    return function_[step[operand.instruction]].result(operand.result);
  }

  // Points `operand` at `value`, if one of the instructions of `step` defines it.
  bool Locate(ValueId value, const absl::flat_hash_map<int, int>& step, CellOperand& operand) const {
    const auto found = step.find(function_.position(value));
    if (found == step.end()) return false;
    operand.instruction = found->second;
    operand.result = value - function_.definition(value).first_result;
    return true;
  }

  bool TakePattern() {
    absl::flat_hash_map<int, int> index_in_cell;
    for (int position = 0; position < function_.size(); ++position) {
      if (step_[position] != middle_ || !feeds_anchor_[position]) continue;
      const Opcode opcode = function_[position].opcode;
      if (HasBody(opcode) || IsCollective(opcode) || ChangesLayout(opcode)) return false;
      std::vector<CellOperand>& operands = operands_.emplace_back();
      for (const ValueId value : function_[position].operands) {
        CellOperand& operand = operands.emplace_back();
        if (StepOf(value) < 0) continue;
        operand.kind = Locate(value, index_in_cell, operand) ? CellOperand::kThisStep : CellOperand::kPreviousStep;
      }
      index_in_cell[position] = static_cast<int>(pattern_.size());
      pattern_.push_back(position);
    }
    return true;
  }

  // How well the instruction at `candidate` plays the cell's next part at step `t`; negative if it cannot.
  int Fit(int candidate, int t, const std::vector<int>& step) const {
    if (candidate == function_.size() || is_claimed_[candidate] || step_[candidate] != t) return -1;
    const Instruction &instruction = function_[candidate], &pattern = function_[pattern_[step.size()]];
    if (!AreCongruent(function_, instruction, pattern)) return -1;
    int fit = feeds_anchor_[candidate] ? 1 : 0;
    for (size_t i = 0; i < instruction.operands.size(); ++i) {
      const CellOperand& operand = operands_[step.size()][i];
      const ValueId value = instruction.operands[i];
      if (operand.kind == CellOperand::kThisStep ? value != ValueAt(step, operand)
                                                 : StepOf(value) >= (operand.kind == CellOperand::kOutside ? 0 : t)) {
        return -1;
      }
      if (value == pattern.operands[i]) fit += 2;  // Tells apart products that differ only in their weights.
    }
    return fit;
  }

  // Empty if the step lacks a part of the cell.
  std::vector<int> MatchStep(int t) {
    std::vector<int> step;
    while (step.size() < pattern_.size()) {
      const auto chain =
          std::ranges::find(chains_, pattern_[step.size()], [&](const Anchors& anchors) { return anchors[middle_]; });
      if (chain != chains_.end()) {
        if (Fit((*chain)[t], t, step) < 0) return {};
        step.push_back((*chain)[t]);
        continue;
      }
      const auto inner = std::ranges::find(operands_[step.size()], CellOperand::kThisStep, &CellOperand::kind);
      const auto fit = [&](int candidate) { return Fit(candidate, t, step); };
      const auto& candidates = users_[ValueAt(step, *inner)];
      const auto* best = std::ranges::max_element(candidates, {}, fit);
      if (best == candidates.end() || fit(*best) < 0) return {};
      is_claimed_[*best] = true;
      step.push_back(*best);
    }
    return step;
  }

  bool FindCarries() {
    absl::flat_hash_map<int, int> previous;
    for (int j = 0; j < std::ssize(steps_[middle_ - 1]); ++j) previous[steps_[middle_ - 1][j]] = j;
    for (size_t j = 0; j < pattern_.size(); ++j) {
      for (size_t i = 0; i < operands_[j].size(); ++i) {
        CellOperand& operand = operands_[j][i];
        if (operand.kind != CellOperand::kPreviousStep) continue;
        if (!Locate(function_[pattern_[j]].operands[i], previous, operand)) return false;
      }
    }
    return true;
  }

  // Whether step `t` reads from step `t - 1` just what the pattern reads from the step before it.
  bool Continues(int t) const {
    if (steps_[t].empty() || steps_[t - 1].empty()) return false;
    for (size_t j = 0; j < pattern_.size(); ++j) {
      for (size_t i = 0; i < operands_[j].size(); ++i) {
        const CellOperand& operand = operands_[j][i];
        if (operand.kind != CellOperand::kPreviousStep) continue;
        if (function_[steps_[t][j]].operands[i] != ValueAt(steps_[t - 1], operand)) return false;
      }
    }
    return true;
  }

  const Function& function_;
  const Users& users_;
  const std::vector<Anchors>& chains_;
  int middle_;
  std::vector<int> step_;
  std::vector<bool> feeds_anchor_, is_claimed_;
  std::vector<int> pattern_;
  std::vector<std::vector<CellOperand>> operands_;
  std::vector<std::vector<int>> steps_;
};

}  // namespace

std::vector<Anchors> FindChains(const Function& function, const Users& users) {
  std::vector<Anchors> chains;
  for (ValueId weights = 0; weights < function.value_count(); ++weights) {
    Anchors products;
    for (const int user : users[weights]) {
      if (user == function.size() || !(function[user].Is(Opcode::kDot) || function[user].Is(Opcode::kConvolution)))
        continue;
      if (function[user].operands[0] != weights) products.push_back(user);
    }
    if (std::ssize(products) >= kFewestSteps) chains = Joined(std::move(chains), Chains(function, products));
  }
  // A cell that feeds another ends first.
  std::ranges::sort(chains, {}, [](const Anchors& chain) { return chain.back(); });
  return chains;
}

std::optional<Recurrence> FindRecurrence(const Function& function) {
  const Users users = UsersOf(function);
  const std::vector<Anchors> chains = FindChains(function, users);
  for (const Anchors& chain : chains) {
    const std::vector<Anchors> siblings = WithSiblings(function, chain, chains);
    std::optional<Recurrence> recurrence = Matcher(function, users, siblings).Match();
    if (!recurrence && siblings.size() > 1) recurrence = Matcher(function, users, {chain}).Match();
    if (recurrence) return recurrence;
  }
  return std::nullopt;
}

}  // namespace weft::compiler
