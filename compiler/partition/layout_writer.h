#pragma once

#include "compiler/ir/function.h"

namespace weft::compiler {

// A value's layout, which is data-parallel unless it has been given another.
ir::Layout LayoutOf(const ir::Function& function, ir::ValueId value);

// Writes a function whose values have layouts. Unlike a `Builder` it merges nothing, since two instructions may differ
// only in those.
class LayoutWriter {
 public:
  explicit LayoutWriter(const ir::Function& source) : source_(source), images_(source.value_count(), -1) {}

  const ir::Function& written() const { return written_; }
  // What a value of the source has become.
  ir::ValueId& operator[](ir::ValueId value) { return images_[value]; }
  ir::ValueIds Operands(const ir::Instruction& instruction) const;

  // Writes an instruction of the source on these operands, and returns the first result. Its results have consecutive
  // ids, and take the layouts in turn.
  ir::ValueId Emit(const ir::Instruction& instruction, const ir::ValueIds& operands,
                   std::span<const ir::Layout> layouts);
  ir::ValueId Emit(const ir::Instruction& instruction, const ir::ValueIds& operands, const ir::Layout& of_all);
  // The same on the images of its operands and with its own layouts. Maps its results.
  void Copy(const ir::Instruction& instruction);
  // Writes nothing if it has that layout.
  ir::ValueId Reshard(ir::ValueId written, const ir::Layout& layout, int origin);
  // Writes several reshards of the source as one, and maps their results.
  void CopyAsOne(const std::vector<const ir::Instruction*>& reshards);

  ir::Function Finish(std::vector<ir::ValueId> results);
  // With the images of the source's results.
  ir::Function Finish();

 private:
  ir::ValueId Append(const ir::Instruction& like, const ir::ValueIds& operands, std::span<const ir::Type> types,
                     std::span<const ir::Layout> layouts);

  const ir::Function& source_;
  ir::Function written_;
  std::vector<ir::ValueId> images_;
};

}  // namespace weft::compiler
