#include "runtime/backends/cuda/device/libraries.h"

#include <absl/strings/str_cat.h>

#include "compiler/ir/text.h"

namespace weft::runtime {

std::string KeyOf(const compiler::Call& call, int64_t workspace_bytes) {
  std::string key = absl::StrCat(std::string(ir::InfoOf(call.opcode).name), ir::ToText(call.attributes),
                                 compiler::ToText(call.epilogue), " ", workspace_bytes);
  for (const compiler::View& view : ir::Joined(call.operands, call.results)) {
    absl::StrAppend(&key, " ", ir::ToString(ir::Type{view.dtype, view.dims}), ir::ToString(view.strides),
                    view.Alignment());
  }
  return key;
}

}  // namespace weft::runtime
