#pragma once

#include <vector>

#include "compiler/ir/instruction.h"

namespace weft::runtime {

// One rank's part in a collective of the IR other than a mix, on elements without gaps.
struct Collective {
  ir::Opcode opcode;
  const ir::Attributes& attributes;
  ir::DType dtype;
  int64_t operand_count, result_count;

  template <class Attr>
  const Attr& attr() const {
    return attributes.As<Attr>();
  }
  // See `ir::AllReduceAttr`. Empty for a collective that has none.
  ir::Dims Groups() const { return GroupsOf(attributes); }
  static ir::Dims GroupsOf(const ir::Attributes& attributes);
  // Of an allgather or a reduce-scatter: the element at which each rank's block starts in the whole, and then its end.
  std::vector<int64_t> BlockBounds() const;
  // Of an all-to-all or an exchange: what goes to each rank, and what comes from each. None is empty.
  struct Message {
    int peer;
    int64_t first, count;  // In the operand or the result.
  };
  std::vector<Message> Sends() const;
  std::vector<Message> Receives() const;
  // A string literal, for the watchdog's message.
  const char* Description() const;
};

}  // namespace weft::runtime
