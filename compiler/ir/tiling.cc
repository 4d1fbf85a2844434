#include "compiler/ir/tiling.h"

#include <functional>

namespace weft::compiler {
namespace {

using namespace ir;

int64_t PeriodOf(const Placement& cut, const Dims& tensor) {
  return cut.extent == 0 ? tensor[cut.axis] : cut.extent * cut.inner;
}

// The lengths at which an axis is taken apart, from its own down.
Dims PeriodsOf(int axis, const Dims& tensor, const Placements& placements) {
  Dims periods = {tensor[axis]};
  for (const Placement& placement : placements) {
    if (placement.Cuts(axis)) periods.push_back(PeriodOf(placement, tensor));
  }
  std::ranges::sort(periods, std::greater());
  periods.erase(std::ranges::unique(periods).begin(), periods.end());
  return periods;
}

}  // namespace

Interval Interval::Block(int64_t index, int64_t blocks) const {
  const auto start = [&](int64_t block) {
    return begin + block * (size() / blocks) + std::min(block, size() % blocks);
  };
  return {start(index), start(index + 1)};
}

Dims BlockSizes(int64_t count, int blocks) {
  Dims sizes;
  for (int block = 0; block < blocks; ++block) sizes.push_back(Interval{0, count}.Block(block, blocks).size());
  return sizes;
}

Box BoxOf(const Dims& dims) {
  Box box;
  for (const int64_t dim : dims) box.push_back({0, dim});
  return box;
}

Dims SizesOf(const Box& box) {
  Dims sizes;
  for (const Interval& interval : box) sizes.push_back(interval.size());
  return sizes;
}

Box Intersection(Box box, const Box& other) {
  for (size_t axis = 0; axis < box.size(); ++axis) box[axis] = box[axis].Within(other[axis]);
  return box;
}

bool IsEmpty(const Box& box) { return std::ranges::count(box, 0, &Interval::size) > 0; }

Dims WithBatchSize(Dims dims, int64_t batch_size) {
  std::ranges::replace(dims, kBatch, batch_size);
  return dims;
}

bool Tiling::Exists(const Dims& tensor, const Placements& placements) {
  const auto nests = [&](const Placement& outer, const Placement& inner) {
    return !outer.IsSharded() || !inner.Cuts(outer.axis) || PeriodOf(inner, tensor) >= PeriodOf(outer, tensor) ||
           outer.inner % PeriodOf(inner, tensor) == 0;
  };
  return std::ranges::all_of(placements, [&](const Placement& outer) {
    return std::ranges::all_of(placements, [&](const Placement& inner) { return nests(outer, inner); });
  });
}

Tiling::Tiling(const Mesh& mesh, const Dims& tensor, const Layout& layout, const Layout& other) : mesh_(mesh) {
  const Placements own = layout.For(mesh.AxisCount()), all = Joined(own, other.For(mesh.AxisCount()));
  for (int axis = 0; axis < std::ssize(tensor); ++axis) {
    const Dims periods = PeriodsOf(axis, tensor, all);
    for (size_t i = 0; i < periods.size(); ++i) {
      const int64_t below = i + 1 < periods.size() ? periods[i + 1] : 1;
      for (int mesh_axis = 0; mesh_axis < mesh.AxisCount(); ++mesh_axis) {
        const Placement& placement = own[mesh_axis];
        if (!placement.Cuts(axis) || PeriodOf(placement, tensor) != periods[i]) continue;
        if (std::ranges::count(cuts_, placement, &Cut::placement) == 0)
          cuts_.push_back({placement, {}, static_cast<int>(dims_.size()), placement.inner / below});
        std::ranges::find(cuts_, placement, &Cut::placement)->mesh_axes.push_back(mesh_axis);
        cutting_.push_back(mesh_axis);
      }
      dims_.push_back(periods[i] / below);
      tensor_axes_.push_back(axis);
    }
  }
}

int Tiling::AxisCutBy(int mesh_axis) const {
  return std::ranges::find_if(cuts_, [&](const Cut& cut) { return Contains(cut.mesh_axes, mesh_axis); })->axis;
}

Box Tiling::BoxOf(int rank) const {
  Box box = compiler::BoxOf(dims_);
  for (const Cut& cut : cuts_) {
    Interval block = {0, dims_[cut.axis] / cut.step};
    for (const int mesh_axis : cut.mesh_axes)
      block = block.Block(mesh_.Coordinate(mesh_axis, rank), mesh_.SizeOf(mesh_axis));
    box[cut.axis] = box[cut.axis].Within({block.begin * cut.step, block.end * cut.step});
  }
  return box;
}

Block Tiling::BlockOf(int rank) const {
  Block block = {{dims_.begin(), dims_.end()}, {}, {}};
  for (const Interval& interval : BoxOf(rank)) {
    block.start.push_back(interval.begin);
    block.size.push_back(interval.size());
  }
  return block;
}

Dims Tiling::LocalDims() const {
  Dims local(tensor_axes_.empty() ? 0 : tensor_axes_.back() + 1, 1);
  const Box box = own();
  for (size_t axis = 0; axis < box.size(); ++axis) local[tensor_axes_[axis]] *= box[axis].size();
  return local;
}

std::vector<int> Tiling::Holders() const { return mesh_.PeersAlong(cutting_); }

bool Tiling::IsFirstCopy(int rank) const {
  return std::ranges::all_of(OtherAxes(cutting_, mesh_.AxisCount()),
                             [&](int mesh_axis) { return mesh_.Coordinate(mesh_axis, rank) == 0; });
}

}  // namespace weft::compiler
