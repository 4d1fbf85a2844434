#pragma once

#include "compiler/plan/plan.h"

namespace weft::compiler {

// A kernel without its addresses. Kernels of one form have one source, so a deep model writes it only once.
struct KernelForm {
  KernelForm(const Kernel& kernel, const std::vector<Buffer>& buffers);

  std::vector<int64_t> key;
  std::vector<const View*> views;  // Those in memory, in an order that the key fixes.
};

}  // namespace weft::compiler
