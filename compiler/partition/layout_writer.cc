#include "compiler/partition/layout_writer.h"

namespace weft::compiler {

using namespace ir;

Layout LayoutOf(const Function& function, ValueId value) {
  const Layout& layout = function.layout(value);
  return layout.IsAssigned() ? layout : Layout::DataParallel(function.type(value).dims);
}

ValueIds LayoutWriter::Operands(const Instruction& instruction) const {
  ValueIds operands;
  for (const ValueId operand : instruction.operands) operands.push_back(images_[operand]);
  return operands;
}

ValueId LayoutWriter::Append(const Instruction& like, const ValueIds& operands, std::span<const Type> types,
                             std::span<const Layout> layouts) {
  const ValueId first = written_.Append(like.opcode, operands, like.attributes, like.origin, types).first_result;
  for (int i = 0; i < std::ssize(types); ++i) written_.set_layout(first + i, layouts[i]);
  return first;
}

ValueId LayoutWriter::Emit(const Instruction& instruction, const ValueIds& operands, std::span<const Layout> layouts) {
  absl::InlinedVector<Type, 1> types;
  for (int i = 0; i < instruction.result_count; ++i) types.push_back(source_.type(instruction.result(i)));
  return Append(instruction, operands, types, layouts);
}

ValueId LayoutWriter::Emit(const Instruction& instruction, const ValueIds& operands, const Layout& of_all) {
  return Emit(instruction, operands, absl::InlinedVector<Layout, 1>(instruction.result_count, of_all));
}

void LayoutWriter::Copy(const Instruction& instruction) {
  absl::InlinedVector<Layout, 1> layouts;
  for (int i = 0; i < instruction.result_count; ++i) layouts.push_back(source_.layout(instruction.result(i)));
  const ValueId first = Emit(instruction, Operands(instruction), layouts);
  for (int i = 0; i < instruction.result_count; ++i) images_[instruction.result(i)] = first + i;
}

ValueId LayoutWriter::Reshard(ValueId written, const Layout& layout, int origin) {
  if (LayoutOf(written_, written) == layout) return written;
  return Append({.opcode = Opcode::kReshard, .operands = {}, .attributes = {}, .origin = origin}, {written},
                {&written_.type(written), 1}, {&layout, 1});
}

void LayoutWriter::CopyAsOne(const std::vector<const Instruction*>& reshards) {
  ValueIds operands;
  std::vector<Type> types;
  std::vector<Layout> layouts;
  for (const Instruction* reshard : reshards) {
    operands.push_back(images_[reshard->operands[0]]);
    types.push_back(source_.type(reshard->result()));
    layouts.push_back(source_.layout(reshard->result()));
  }
  ValueId next = Append(*reshards.back(), operands, types, layouts);
  for (const Instruction* reshard : reshards) images_[reshard->result()] = next++;
}

Function LayoutWriter::Finish(std::vector<ValueId> results) {
  written_.set_results(std::move(results));
  return std::move(written_);
}

Function LayoutWriter::Finish() {
  std::vector<ValueId> results = source_.results();
  for (ValueId& result : results) result = images_[result];
  return Finish(std::move(results));
}

}  // namespace weft::compiler
