#pragma once

#include "compiler/model/layers/registry.h"
#include "proto/document.h"

// A metric of standardized responses, once more in the responses' own units.
namespace weft::compiler {

bool StandardizesResponses(const proto::Document& document);

// The layers from the responses to `metric`, if that is a mean squared or absolute error which reads them as they are,
// or through reshapes and slices. Otherwise none.
std::vector<int> PathFromResponses(const LayerGraph& graph, int metric);

// What the last layer of such a path gives if both its inputs are multiplied by `variable::ResponseScales`.
ir::Value ErrorInOwnUnits(const std::vector<int>& path, const ModelContext& model,
                          absl::FunctionRef<LayerSite(int)> site_of);

}  // namespace weft::compiler
