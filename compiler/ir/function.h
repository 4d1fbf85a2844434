#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "compiler/ir/instruction.h"

namespace weft::ir {

// A flat list of instructions in topological order. References into it survive appending. Copies share their
// instructions until one changes, so a pass with nothing to do costs nothing.
class Function {
 public:
  const std::deque<Instruction>& instructions() const { return code_->instructions; }
  const Instruction& operator[](int index) const { return code_->instructions[index]; }
  int size() const { return static_cast<int>(code_->instructions.size()); }
  int value_count() const { return static_cast<int>(code_->values.size()); }
  bool Has(Opcode opcode) const { return (code_->opcodes >> static_cast<int>(opcode) & 1) != 0; }
  bool HasAny(bool (*is_of_kind)(Opcode)) const;

  const std::vector<ValueId>& parameters() const { return code_->parameters; }
  const std::vector<ValueId>& results() const { return results_; }

  const Type& type(ValueId value) const { return code_->values[value].type; }
  const Layout& layout(ValueId value) const { return code_->values[value].layout; }
  // The index of the instruction that defines `value`.
  int position(ValueId value) const { return code_->values[value].position; }
  const Instruction& definition(ValueId value) const { return code_->instructions[position(value)]; }
  // The number that a constant holds everywhere.
  std::optional<double> splat(ValueId value) const;

  // Numbers the instruction's results. `Builder` is the checked way to call it.
  const Instruction& Append(Opcode opcode, std::span<const ValueId> operands, const Attributes& attributes, int origin,
                            std::span<const Type> result_types);
  void set_layout(ValueId value, Layout layout) { Own().values[value].layout = std::move(layout); }
  void set_results(std::vector<ValueId> results) { results_ = std::move(results); }

 private:
  struct ValueInfo {
    Type type;
    Layout layout;
    int position;
  };
  struct Code {
    std::deque<Instruction> instructions;
    std::deque<ValueInfo> values;
    std::vector<ValueId> parameters;
    uint64_t opcodes = 0;  // A bit for each that occurs.
  };

  Code& Own();

  std::shared_ptr<Code> code_ = std::make_shared<Code>();
  std::vector<ValueId> results_;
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
