#include "compiler/loops/recurrence.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <limits>
#include <optional>
#include <ranges>
#include <utility>

namespace weft::compiler {
namespace {

using namespace ir;

// A function with what the searches for all its chains share.
struct Graph {
  const Function& function;
  Users users;
  std::vector<int> depths;  // By position: the longest path from an instruction without operands.

  explicit Graph(const Function& source) : function(source), users(UsersOf(source)), depths(source.size()) {
    for (int position = 0; position < function.size(); ++position) {
      for (const ValueId operand : function[position].operands)
        depths[position] = std::max(depths[position], depths[function.position(operand)] + 1);
    }
  }
};

// The step that an instruction belongs to: the last index in any chain of an anchor that it is or depends on, or -1.
// Steps are found on demand, so that the cost follows the size of the recurrence and not that of the function.
class Steps {
 public:
  Steps(const Graph& graph, std::span<const Anchors> chains) : graph_(graph) {
    for (const Anchors& anchors : chains) {
      for (int t = 0; t < std::ssize(anchors); ++t) {
        index_of_anchor_[anchors[t]] = t;
        least_depth_ = std::min(least_depth_, graph.depths[anchors[t]]);
      }
    }
    for (const Anchors& anchors : chains) {
      for (const int anchor : anchors) At(anchor);
    }
    for (const auto& [position, step] : known_) {
      if (step >= 0) between_anchors_.push_back(position);
    }
    std::ranges::sort(between_anchors_);
  }

  // The anchors, and all that lies on a path from one to another, by ascending position.
  const std::vector<int>& between_anchors() const { return between_anchors_; }

  int Of(ValueId value) const { return At(graph_.function.position(value)); }

  int At(int position) const {
    if (const std::optional<int> step = Known(position)) return *step;
    for (std::vector<int> pending = {position}; !pending.empty();) {
      const int next = pending.back();
      const auto anchor = index_of_anchor_.find(next);
      int step = anchor == index_of_anchor_.end() ? -1 : anchor->second;
      for (const ValueId operand : graph_.function[next].operands) {
        const std::optional<int> known = Known(graph_.function.position(operand));
        step = std::max(step, known.value_or(-1));
        if (!known) pending.push_back(graph_.function.position(operand));
      }
      if (pending.back() != next) continue;
      known_[next] = step;
      pending.pop_back();
    }
    return known_[position];
  }

 private:
  std::optional<int> Known(int position) const {
    if (graph_.depths[position] < least_depth_) return -1;
    const auto found = known_.find(position);
    return found == known_.end() ? std::nullopt : std::optional(found->second);
  }

  const Graph& graph_;
  int least_depth_ = std::numeric_limits<int>::max();
  absl::flat_hash_map<int, int> index_of_anchor_;
  mutable absl::flat_hash_map<int, int> known_;
  std::vector<int> between_anchors_;
};

// Divides products into chains in which each depends on the one before. Several sequences may share one cell.
std::vector<Anchors> Chains(const Graph& graph, const Anchors& products) {
  const Steps steps(graph, {&products, 1});
  std::vector<Anchors> chains;
  std::vector<size_t> chain_of;
  for (const int product : products) {
    const int previous = steps.Of(graph.function[product].operands[0]);
    const bool continues = previous >= 0 && chains[chain_of[previous]].back() == products[previous];
    chain_of.push_back(continues ? chain_of[previous] : chains.size());
    if (!continues) chains.emplace_back();
    chains[chain_of.back()].push_back(product);
  }
  std::erase_if(chains, [](const Anchors& chain) { return std::ssize(chain) < kFewestSteps; });
  return chains;
}

std::vector<Anchors> AllChains(const Graph& graph) {
  const Function& function = graph.function;
  std::vector<Anchors> chains;
  for (ValueId weights = 0; weights < function.value_count(); ++weights) {
    if (std::ssize(graph.users[weights]) < kFewestSteps) continue;
    Anchors products;
    for (const int user : graph.users[weights]) {
      if (user == function.size() || !(function[user].Is(Opcode::kDot) || function[user].Is(Opcode::kConvolution)))
        continue;
      if (function[user].operands[0] != weights) products.push_back(user);
    }
    if (std::ssize(products) >= kFewestSteps) chains = Joined(std::move(chains), Chains(graph, products));
  }
  // A cell that feeds another ends first.
  std::ranges::sort(chains, {}, [](const Anchors& chain) { return chain.back(); });
  return chains;
}

using ChainsBySecondAnchor = absl::flat_hash_map<int, const Anchors*>;

// The chain, and those that start each step beside it, as the gates of a cell do if each has weights of its own. All
// are cut to one length.
std::vector<Anchors> WithSiblings(const Graph& graph, const Anchors& chain, const ChainsBySecondAnchor& all) {
  const auto lags = [](const Anchors& anchors, const Steps& of_other, size_t count) {
    for (int t = 0; std::cmp_less(t, count); ++t) {
      if (of_other.At(anchors[t]) != t - 1) return false;
    }
    return true;
  };
  std::vector<Steps> steps = {Steps(graph, {&chain, 1})};
  std::vector<Anchors> siblings = {chain};
  std::vector<const Anchors*> candidates;
  for (const int position : steps[0].between_anchors()) {
    if (const auto found = all.find(position); found != all.end()) candidates.push_back(found->second);
  }
  std::ranges::sort(candidates, {}, [](const Anchors* anchors) { return anchors->back(); });
  size_t length = chain.size();
  for (const Anchors* other : candidates) {
    const size_t common = std::min(length, other->size());
    // The last step may have no use for one of them.
    if (common + 1 < std::max(chain.size(), other->size()) || !lags(*other, steps[0], common)) continue;
    Steps of_other(graph, {other, 1});
    const auto is_beside = [&](size_t i) {
      return lags(siblings[i], of_other, common) && lags(*other, steps[i], common);
    };
    if (!std::ranges::all_of(std::views::iota(size_t{0}, siblings.size()), is_beside)) continue;
    siblings.push_back(*other);
    steps.push_back(std::move(of_other));
    length = common;
  }
  for (Anchors& anchors : siblings) anchors.resize(length);
  return siblings;
}

// Takes the middle step as the pattern, and looks for it at every other step.
class Matcher {
 public:
  Matcher(const Graph& graph, std::span<const Anchors> chains)
      : function_(graph.function),
        users_(graph.users),
        chains_(chains),
        middle_(static_cast<int>(chains[0].size() - 1) / 2),
        step_(graph, chains) {}

  std::optional<Recurrence> Match() {
    if (!TakePattern()) return std::nullopt;
    for (int t = 0; t < std::ssize(chains_[0]); ++t) steps_.push_back(t == middle_ ? pattern_ : MatchStep(t));
    if (!FindCarries()) return std::nullopt;
    int first = middle_, last = middle_;
    while (first > 0 && Continues(first)) --first;
    while (last + 1 < std::ssize(steps_) && Continues(last + 1)) ++last;
    if (last - first + 1 < kFewestSteps) return std::nullopt;
    return Recurrence{{steps_.begin() + first, steps_.begin() + last + 1}, operands_};
  }

 private:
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
    for (const int position : step_.between_anchors()) {
      if (step_.At(position) != middle_) continue;
      const Opcode opcode = function_[position].opcode;
      if (HasBody(opcode) || IsCollective(opcode) || ChangesLayout(opcode)) return false;
      std::vector<CellOperand>& operands = operands_.emplace_back();
      for (const ValueId value : function_[position].operands) {
        CellOperand& operand = operands.emplace_back();
        if (step_.Of(value) < 0) continue;
        operand.kind = Locate(value, index_in_cell, operand) ? CellOperand::kThisStep : CellOperand::kPreviousStep;
      }
      index_in_cell[position] = static_cast<int>(pattern_.size());
      pattern_.push_back(position);
    }
    return true;
  }

  // How well the instruction at `candidate` plays the cell's next part at step `t`; negative if it cannot.
  int Fit(int candidate, int t, const std::vector<int>& step) const {
    if (candidate == function_.size() || is_claimed_.contains(candidate)) return -1;
    const Instruction &instruction = function_[candidate], &pattern = function_[pattern_[step.size()]];
    if (!AreCongruent(function_, instruction, pattern) || step_.At(candidate) != t) return -1;
    int fit = std::ranges::binary_search(step_.between_anchors(), candidate) ? 1 : 0;
    for (size_t i = 0; i < instruction.operands.size(); ++i) {
      const CellOperand& operand = operands_[step.size()][i];
      const ValueId value = instruction.operands[i];
      if (operand.kind == CellOperand::kThisStep ? value != ValueAt(step, operand)
                                                 : step_.Of(value) >= (operand.kind == CellOperand::kOutside ? 0 : t)) {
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
      is_claimed_.insert(*best);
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
  std::span<const Anchors> chains_;
  int middle_;
  Steps step_;
  absl::flat_hash_set<int> is_claimed_;
  std::vector<int> pattern_;
  std::vector<std::vector<CellOperand>> operands_;
  std::vector<std::vector<int>> steps_;
};

}  // namespace

std::vector<Anchors> FindChains(const Function& function) { return AllChains(Graph(function)); }

std::vector<Recurrence> FindRecurrences(const Function& function) {
  const Graph graph(function);
  const std::vector<Anchors> chains = AllChains(graph);
  ChainsBySecondAnchor by_second_anchor;
  for (const Anchors& chain : chains) by_second_anchor[chain[1]] = &chain;
  std::vector<Recurrence> recurrences;
  std::vector<bool> is_taken(function.size());
  for (const Anchors& chain : chains) {
    if (std::ranges::any_of(chain, [&](int anchor) -> bool { return is_taken[anchor]; })) continue;
    const std::vector<Anchors> siblings = WithSiblings(graph, chain, by_second_anchor);
    std::optional<Recurrence> recurrence = Matcher(graph, siblings).Match();
    if (!recurrence && siblings.size() > 1) recurrence = Matcher(graph, {&chain, 1}).Match();
    if (!recurrence) continue;
    for (const int position : std::views::join(recurrence->steps)) is_taken[position] = true;
    recurrences.push_back(std::move(*recurrence));
  }
  return recurrences;
}

}  // namespace weft::compiler
