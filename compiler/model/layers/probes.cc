#include "compiler/model/layers/probes.h"

#include <absl/strings/str_cat.h>

#include "compiler/model/layers/scope.h"

namespace weft::compiler {

ir::Value NewProbe(const LayerScope& scope, LinearUse use, const ir::Type& of_outputs) {
  Probes* probes = scope.model().probes;
  if (probes == nullptr) return {};
  use.layer = probes->layer;
  use.inputs = absl::StrCat("probe/", probes->uses.size());
  use.errors = std::string(variable::kErrorSignals) + use.inputs;
  return scope.model().program.Read({probes->uses.emplace_back(std::move(use)).errors, of_outputs});
}

void ShowInputs(const LayerScope& scope, ir::Value inputs) {
  scope.model().program.Write(scope.model().probes->uses.back().inputs, inputs);
}

ir::Value Probed(const LayerScope& scope, LinearUse use, ir::Value inputs, ir::Value outputs) {
  const ir::Value probe = NewProbe(scope, std::move(use), outputs.type());
  if (!probe) return outputs;
  ShowInputs(scope, inputs);
  return outputs + probe;
}

}  // namespace weft::compiler
