#pragma once

#include "compiler/model/layers/lower_model.h"
#include "compiler/model/structure/callback_effects.h"
#include "compiler/model/structure/kfac_settings.h"

namespace weft::compiler {

// By the names in each `LinearUse`. Errors are absent where no gradient arrives.
using ProbedValues = absl::flat_hash_map<std::string, ir::Value>;

// Emits K-FAC's part of a training step: it updates the factors and their inverses, and multiplies the gradients by
// those, as far as the phase asks. Throws `Error` if the model has no weights that it applies to.
void EmitKfac(const KfacSettings& settings, KfacPhase phase, const LoweredModel& model, const ProbedValues& probed,
              const PendingUpdate& update);

}  // namespace weft::compiler
