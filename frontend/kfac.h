#pragma once

#include "proto/schema/trainer.pb.h"
#include "weft/error.h"
#include "weft/kfac.h"

namespace weft::internal {

// `length` says when it stops. Throws `Error` at `position` for a value that a file cannot hold.
lbann_data::KFAC ExportKfac(const Kfac& kfac, const lbann_data::SGD& length, const SourcePosition& position);

}  // namespace weft::internal
