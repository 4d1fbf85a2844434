#pragma once

#include "compiler/ir/mesh.h"
#include "compiler/model/structure/model_summary.h"
#include "proto/source_map.h"

namespace weft::runtime {

// The weights' first values, in the order in which they are stored: of sharded weights, those of the rank's part. They
// depend only on the seed and the name.
std::vector<double> InitialValues(const compiler::WeightsInfo& weights, uint64_t seed, const proto::SourceMap& sources,
                                  int threads = 1, const compiler::Mesh& mesh = {});

}  // namespace weft::runtime
