#pragma once

#include "compiler/model/structure/model_summary.h"
#include "compiler/model/structure/splitting.h"
#include "proto/document.h"

namespace weft::compiler {

// One notice for each kind of placement setting that some layers have, but that has no effect on them.
std::vector<std::string> NoticesOfIdleHints(const ModelSummary& summary, const Splitting& splitting,
                                            const proto::SourceMap& sources);

}  // namespace weft::compiler
