#pragma once

#include "compiler/plan/plan.h"

namespace weft::compiler {

// The steps of a list that use a buffer, ascending.
struct BufferUses {
  absl::InlinedVector<int, 4> users, writers;
};

std::vector<BufferUses> FindUses(const std::vector<Step>& steps, size_t buffer_count);

}  // namespace weft::compiler
