#pragma once

#include <absl/container/flat_hash_map.h>

#include <array>

#include "compiler/ir/function.h"

namespace weft::ir {

class Builder;

// A value in a function that is being built. A default one is absent, which in gradients means zero.
class Value {
 public:
  Value() = default;
  Value(Builder& builder, ValueId id) : builder_(&builder), id_(id) {}

  explicit operator bool() const { return builder_ != nullptr; }
  bool operator==(const Value&) const = default;

  Builder& builder() const { return *builder_; }
  ValueId id() const { return id_; }
  const Type& type() const;
  DType dtype() const { return type().dtype; }
  const Dims& dims() const { return type().dims; }
  int rank() const { return type().rank(); }
  const Layout& layout() const;
  const Instruction& definition() const;
  // An operand of its definition.
  Value operand(int index) const { return {*builder_, definition().operands[index]}; }
  absl::InlinedVector<Value, 3> operands() const;
  std::optional<double> splat() const;

 private:
  Builder* builder_ = nullptr;
  ValueId id_ = -1;
};

using Values = absl::InlinedVector<Value, 3>;

// values[begin, end).
inline Values Range(const Values& values, size_t begin, size_t end) {
  return {values.begin() + begin, values.begin() + end};
}

// Appends type-checked instructions to a function, and reuses an identical earlier one.
class Builder {
 public:
  Builder() = default;
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;

  // See `InferTypes` for `declared`.
  Values Emit(Opcode opcode, const Values& operands, Attributes attributes = {}, const Type& declared = {});
  // Emits an instruction of another function on new operands.
  Values EmitLike(const Function& source, const Instruction& instruction, const Values& operands);
  Value Parameter(const Type& type) { return Emit(Opcode::kParameter, {}, {}, type)[0]; }
  Value Constant(const Type& type, double value) { return Emit(Opcode::kConstant, {}, ConstantAttr{{value}}, type)[0]; }

  // The layer that the following instructions come from.
  void set_origin(int origin) { origin_ = origin; }
  int origin() const { return origin_; }
  void SetLayout(Value value, const Layout& layout) { function_.set_layout(value.id(), layout); }

  const Function& function() const { return function_; }
  // Ends the builder's use.
  Function Finish(const Values& results);
  std::shared_ptr<const Function> FinishBody(const Values& results);

 private:
  Values Append(Opcode opcode, std::span<const ValueId> operands, const Attributes& attributes,
                std::span<const Type> types);
  Values ResultsOf(const Instruction& instruction);

  Function function_;
  // Earlier instructions that a new one may repeat. Those with operands are listed under the latest of them, where they
  // are few and close at hand; only the rest, and any beyond those few, need a hash table.
  std::vector<std::array<int, 3>> readers_;
  absl::flat_hash_map<size_t, int> position_by_hash_;
  int origin_ = kNoOrigin;
};

inline const Type& Value::type() const { return builder_->function().type(id_); }
inline const Layout& Value::layout() const { return builder_->function().layout(id_); }
inline const Instruction& Value::definition() const { return builder_->function().definition(id_); }
inline std::optional<double> Value::splat() const { return builder_->function().splat(id_); }

}  // namespace weft::ir
