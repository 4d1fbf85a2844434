#pragma once

#include "compiler/plan/plan.h"

namespace weft::compiler {

// Places the arena's buffers. A buffer takes over the bytes of dead ones, or of one that its nest reads last, and its
// writers then wait for their users.
// Until the arena reaches `slack_bytes` it grows instead, which keeps independent steps free to overlap.
void AllocateArena(Plan& plan, int64_t slack_bytes);

}  // namespace weft::compiler
