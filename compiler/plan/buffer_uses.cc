#include "compiler/plan/buffer_uses.h"

namespace weft::compiler {

std::vector<BufferUses> FindUses(const std::vector<Step>& steps, size_t buffer_count) {
  std::vector<BufferUses> uses(buffer_count);
  for (int step = 0; step < std::ssize(steps); ++step) {
    const auto add_to = [&](auto& list) {
      if (list.empty() || list.back() != step) list.push_back(step);
    };
    ForEachBuffer(steps[step], [&](int buffer, bool is_written) {
      add_to(uses[buffer].users);
      if (is_written) add_to(uses[buffer].writers);
    });
  }
  return uses;
}

}  // namespace weft::compiler
