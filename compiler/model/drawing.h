#pragma once

#include "compiler/model/structure/model_summary.h"

namespace weft::compiler {

// The layers and their dims, in Graphviz's DOT language. With `folds`, all layers of a module are one box, and so are
// many that do the same side by side.
std::string DrawModel(const ModelSummary& summary, bool folds = true);

}  // namespace weft::compiler
