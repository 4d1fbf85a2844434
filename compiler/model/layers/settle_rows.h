#pragma once

#include <absl/functional/function_ref.h>

#include "compiler/ir/program.h"
#include "compiler/model/structure/request.h"
#include "weft/error.h"

namespace weft::compiler {

// An error that starts with the type and name of the layer at `origin`.
using LayerFailure = absl::FunctionRef<Error(int origin, const std::string& complaint)>;

// Lowering gives every layer the batch axis. This finds what that axis holds around the collective layers of a forward
// pass. After an allgather it is the whole mini-batch, as a rank-varying value with that many rows. A value that is the
// same for all samples, such as weights, is exchanged as one row. Throws `Error` where the rows cannot match.
ir::Function SettleRows(const Program& forward, const Request& request, LayerFailure fail);

}  // namespace weft::compiler
