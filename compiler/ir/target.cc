#include "compiler/ir/target.h"

#include <absl/strings/str_cat.h>

#include "weft/error.h"

namespace weft::compiler {

void CheckPrecision(const Target& target) {
  if (!target.IsCuda() || target.precision == Precision::kFp32 || target.UsesTensorCores()) return;
  throw Error({}, absl::StrCat(target.precision == Precision::kBf16 ? "bf16" : "tf32",
                               " needs a GPU of sm_80 or later, but this one is sm_", target.compute_capability))
      .Hint("use --precision=fp32");
}

}  // namespace weft::compiler
