#pragma once

#include "compiler/plan/plan.h"

namespace weft::compiler {

// Task `task` must end first, because of one operand of the reading side.
struct Dependence {
  int task, operand;
  // The earlier task reads what the later one overwrites, rather than writing what it reads.
  bool is_overwrite = false;
};

using Dependences = absl::InlinedVector<Dependence, 3>;

// An instruction that does work, on views of buffers. Views and concatenations are gone, and a copy is a cast. The axes
// of a task that can fuse are those of its loop, none of size 1.
struct Task {
  Call call;
  Dependences dependences{};
  int origin = ir::kNoOrigin;
  bool escapes = false;           // Its result is read by more than the tasks of its own list.
  bool may_narrow = false;        // Its result has a buffer to itself, which may hold bf16.
  bool is_recomputation = false;  // It repeats another task, for the sake of one nest.
  bool is_guarded = false;        // It is a copy with the arguments of a guarded `Node`.
  bool stays_early = false;       // Many tasks wait for it, or it frees memory, so it must not join a late one.
  std::optional<int> row_axes{};  // Of the result of a dot that can fuse; the others are its columns.
  std::vector<Task> body{};       // Of a scan.
  std::vector<View> carried{};    // See `Loop`.

  bool IsElementwise() const { return call.opcode == ir::Opcode::kElementwise; }
  bool IsFusible() const { return IsElementwise() || call.opcode == ir::Opcode::kReduce || row_axes; }
};

// The tasks that `order` lists, in that order. Overwrites no longer wait for those left out.
std::vector<Task> Reordered(std::vector<Task> tasks, const std::vector<int>& order);

// Adds a buffer to the arena, and returns all of it.
View NewBuffer(std::vector<Buffer>& buffers, const ir::Type& type, bool channels_last = false);
// Gives a call to one of a GPU's libraries its room to work in.
void AddWorkspace(Call& call, std::vector<Buffer>& buffers);

}  // namespace weft::compiler
