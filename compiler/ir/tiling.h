#pragma once

#include "compiler/ir/layout.h"
#include "compiler/ir/mesh.h"
#include "weft/data.h"

namespace weft::compiler {

// The places from `begin` to before `end`.
struct Interval {
  int64_t begin = 0, end = 0;

  int64_t size() const { return std::max<int64_t>(0, end - begin); }
  Interval Within(Interval other) const { return {std::max(begin, other.begin), std::min(end, other.end)}; }
  Interval Moved(int64_t by) const { return {begin + by, end + by}; }
  bool Holds(Interval other) const { return begin <= other.begin && other.end <= end; }
  // One of so many consecutive blocks, of which the first few are one longer than the rest.
  Interval Block(int64_t index, int64_t blocks) const;
  bool operator==(const Interval&) const = default;
};

// The sizes of so many blocks of `count` entries.
ir::Dims BlockSizes(int64_t count, int blocks);

// An interval for each axis of a tensor.
using Box = absl::InlinedVector<Interval, 5>;

Box BoxOf(const ir::Dims& dims);
ir::Dims SizesOf(const Box& box);
Box Intersection(Box box, const Box& other);
bool IsEmpty(const Box& box);

// Which entries of a tensor each rank holds. They form a box once the axes that a reshape has merged are taken apart
// again, so `dims` may have more axes than the tensor.
class Tiling {
 public:
  // The tensor's batch axis must have its size. Its axes are also taken apart as the layout `other` needs.
  Tiling(const Mesh& mesh, const ir::Dims& tensor, const ir::Layout& layout, const ir::Layout& other = {});

  // Whether the axes can be taken apart so that all these cuts give boxes.
  static bool Exists(const ir::Dims& tensor, const ir::Placements& placements);

  const Mesh& mesh() const { return mesh_; }
  const ir::Dims& dims() const { return dims_; }
  // The axis of `dims` that a mesh axis cuts.
  int AxisCutBy(int mesh_axis) const;
  Box BoxOf(int rank) const;
  Box own() const { return BoxOf(mesh_.rank); }
  Block BlockOf(int rank) const;
  // Of this rank's block, with the tensor's own axes.
  ir::Dims LocalDims() const;
  // The ranks, ascending and with this one, whose blocks make up the tensor.
  std::vector<int> Holders() const;
  // Whether no earlier rank has the same block.
  bool IsFirstCopy(int rank) const;

 private:
  struct Cut {
    ir::Placement placement;
    ir::Axes mesh_axes;
    int axis;      // In `dims_`,
    int64_t step;  // of which this many entries count as one.
  };

  const Mesh& mesh_;
  ir::Dims dims_;
  ir::Axes tensor_axes_;  // For each of `dims_`.
  std::vector<Cut> cuts_;
  ir::Axes cutting_;  // All mesh axes that cut.
};

// The dims, with that size for their batch axis.
ir::Dims WithBatchSize(ir::Dims dims, int64_t batch_size);

}  // namespace weft::compiler
