#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compiler/ir/builder.h"
#include "compiler/ir/mesh.h"
#include "proto/source_map.h"

namespace lbann_data {
class Mixing;
}

namespace weft::compiler {

// Whom each rank averages with, and by which weights.
struct Topology {
  int ranks = 1;
  int group_size = 1;               // The mean over each group of so many neighbouring ranks comes first.
  std::vector<ir::MixAttr> rounds;  // They take turns. Each is sorted by receiver, and then by sender.

  // Each rank's weighted mean of x, in round number `round` from 0.
  ir::Value Average(ir::Value x, int64_t round = 0) const;
};

// `given_name` is empty for the default, and stands at `position`. Throws `Error` for settings that cannot work.
// Without a mesh it checks what does not depend on the ranks, and gives a topology that changes nothing.
Topology ReadTopology(const std::string& given_name, const lbann_data::Mixing& mixing, const std::optional<Mesh>& mesh,
                      const SourcePosition& position, const proto::SourceMap& sources);

}  // namespace weft::compiler
