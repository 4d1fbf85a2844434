#pragma once

#include <algorithm>
#include <vector>

#include "compiler/ir/ops.h"
#include "compiler/ir/tiling.h"

namespace weft::compiler {

// A stretch of time for each member of a group.
using Stretches = std::vector<Interval>;

// Applies `function` to each value that is present.
ir::Values MapPresent(ir::Values values, const auto& function) {
  for (ir::Value& value : values) {
    if (value) value = function(value);
  }
  return values;
}

// Some tensors along time, of which each member of a group holds a stretch that no other holds.
struct Series {
  ir::Values parts;  // This rank's, each [its stretch, the group's samples, ...]. An absent one is zero on all ranks.
  Stretches held;

  Series Moved(int64_t by) const;
};

// The neighbouring ranks, along the mesh's last axes, that pool their samples and split time, as one of them sees it.
// All members must make the same calls; each emits at most one collective, in which only those take part who send or
// receive something.
class TimeGroup {
 public:
  TimeGroup(const Mesh& mesh, int size, int64_t batch_size);

  int size() const { return size_; }
  int member() const { return mesh_.rank % size_; }
  // Of all members together.
  int64_t samples() const { return mesh_.ShareOfGroup(batch_size_, size_); }

  // `count` positions by the block rule.
  Stretches Blocks(int64_t count) const;

  // From tensors [length, own samples, ...] to blocks of time, and back for a stretch that the series covers.
  Series ByTime(const ir::Values& sequences, int64_t length) const;
  ir::Values BySamples(const Series& series, Interval stretch) const;

  // Drops what lies outside the stretch.
  Series Cropped(const Series& series, Interval stretch) const;
  // Gives each member the stretch that it wants, with zeros where nobody holds anything.
  ir::Values Fetch(const Series& series, const Stretches& wanted) const;

  // Over all ranks of the mesh, so that no decision depends on how they are grouped.
  ir::Value SumOverMesh(ir::Value x) const;

 private:
  // The first two dims of the tensors in a message.
  struct Extent {
    int64_t steps, samples;
  };

  int64_t SamplesOf(int member) const { return mesh_.ShareOf(batch_size_, first_ + member); }
  ir::Values PartsIn(const Series& series, Interval stretch) const;
  // Sends `outgoing[m]` to member m, and returns what comes from each, in the types of `like`.
  std::vector<ir::Values> Swap(const ir::Values& like, const std::vector<ir::Values>& outgoing,
                               const std::vector<Extent>& incoming) const;

  Mesh mesh_;
  int size_, first_;
  int64_t batch_size_;
};

}  // namespace weft::compiler
