#pragma once

#include "compiler/plan/plan.h"

namespace weft::compiler {

// Task `task` must end first, because of one operand of the reading side.
struct Dependence {
  int task, operand;
  bool is_overwrite =
      false;  // The earlier task reads what the later one overwrites, rather than writing what it reads.
};

// An instruction that does work, on views of buffers. Views and concatenations are gone, and a copy is a cast.
struct Task {
  Call call;
  std::vector<Dependence> dependences{};
  int origin = ir::kNoOrigin;
  bool escapes = false;      // Its result is read by more than the tasks of its own list.
  std::vector<Task> body{};  // Of a scan.
};

// Gives each value of the program a place in `buffers`. Producers write straight into their slice of a concatenation
// or a stack, and operands are copied only where a library cannot take their strides.
std::vector<Task> Bufferize(const Program& program, const Target& target, std::vector<Buffer>& buffers);

}  // namespace weft::compiler
