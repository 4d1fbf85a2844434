#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "compiler/ir/instruction.h"

namespace weft::ir {

// A flat list of instructions in topological order. References into it survive appending.
class Function {
 public:
  const std::deque<Instruction>& instructions() const { return instructions_; }
  const Instruction& operator[](int index) const { return instructions_[index]; }
  int size() const { return static_cast<int>(instructions_.size()); }
  int value_count() const { return static_cast<int>(values_.size()); }

  const std::vector<ValueId>& parameters() const { return parameters_; }
  const std::vector<ValueId>& results() const { return results_; }

  const Type& type(ValueId value) const { return values_[value].type; }
  Layout layout(ValueId value) const { return values_[value].layout; }
  // The index of the instruction that defines `value`.
  int position(ValueId value) const { return values_[value].position; }
  const Instruction& definition(ValueId value) const { return instructions_[position(value)]; }
  // The number that a constant holds everywhere.
  std::optional<double> splat(ValueId value) const;

  // Numbers the instruction's results. `Builder` is the checked way to call it.
  const Instruction& Append(Instruction instruction, std::span<const Type> result_types);
  void set_layout(ValueId value, Layout layout) { values_[value].layout = layout; }
  void set_results(std::vector<ValueId> results) { results_ = std::move(results); }

 private:
  struct ValueInfo {
    Type type;
    Layout layout;
    int position;
  };

  std::deque<Instruction> instructions_;
  std::deque<ValueInfo> values_;
  std::vector<ValueId> parameters_, results_;
};

// For each value, the positions of the instructions that read it, once per operand, ascending. Being a result counts
// as a use at position `function.size()`.
using Users = std::vector<absl::InlinedVector<int, 2>>;
Users UsersOf(const Function& function);

// Whether two instructions do the same to operands of the same types.
bool AreCongruent(const Function& function, const Instruction& a, const Instruction& b);

// Marks, by position, the instructions that read one of `values`, directly or not, and those that define them.
std::vector<bool> Dependents(const Function& function, std::span<const ValueId> values);

}  // namespace weft::ir
