#include "compiler/partition/reshard.h"

#include "compiler/ir/collectives.h"
#include "compiler/partition/patchwork.h"

namespace weft::compiler {
namespace {

using namespace ir;
using enum Distribution;

// A rank's block, and the steps that change its layout.
class Resharder {
 public:
  Resharder(Value block, const Dims& dims, const Layout& layout, const Mesh& mesh)
      : block_(block), dims_(dims), held_(layout.For(mesh.AxisCount())), mesh_(mesh) {}

  // Sums come first, while the blocks that add up still match. Those of which a rank needs only a part are cheaper.
  Value To(const Layout& layout) {
    const Placements wanted = layout.For(mesh_.AxisCount());
    for (const Placement& cut : wanted) {
      const Axes axes = Where([&](int axis) { return held_[axis].Is(kPartial) && wanted[axis] == cut; });
      if (cut.IsSharded() && AreInnermost(axes, With(held_, axes, cut))) Regroup(axes, With(held_, axes, cut));
    }
    if (const Axes axes = AxesToSum(Layout(held_), layout, mesh_); !axes.empty()) {
      block_ = AllReduce(block_, {.groups = mesh_.GroupsAlong(axes)});
      held_ = With(held_, axes, {});
    }
    const Axes spread = Where([&](int axis) { return wanted[axis].Is(kPartial) && !held_[axis].Is(kPartial); });
    Move(With(wanted, spread, {}));
    return spread.empty() ? block_ : block_ / static_cast<double>(mesh_.PeersAlong(spread).size());
  }

 private:
  Axes Where(absl::FunctionRef<bool(int)> holds) const {
    Axes axes = AxisRange(0, mesh_.AxisCount());
    EraseIf(axes, [&](int axis) { return !holds(axis); });
    return axes;
  }

  static Placements With(Placements placements, const Axes& axes, const Placement& placement) {
    for (const int axis : axes) placements[axis] = placement;
    return placements;
  }

  // Whether these mesh axes all make one cut, of the blocks that the other axes leave.
  bool AreInnermost(const Axes& axes, const Placements& finer) const {
    if (axes.empty() || !finer[axes[0]].IsSharded()) return false;
    return Where([&](int axis) { return axis >= axes[0] && finer[axis] == finer[axes[0]]; }) == axes;
  }

  // An allgather along the mesh axes if they cut the tensor now, and a reduce-scatter if they do so `next`.
  void Regroup(const Axes& axes, const Placements& next) {
    const bool gathers = held_[axes[0]].IsSharded();
    const Tiling from(mesh_, dims_, Layout(held_), Layout(next)), to(mesh_, dims_, Layout(next), Layout(held_));
    const Tiling& finer = gathers ? from : to;
    const int axis = finer.AxisCutBy(axes[0]);
    BlocksAttr blocks = {.groups = mesh_.GroupsAlong(axes)};
    for (const int peer : mesh_.PeersAlong(axes)) blocks.sizes.push_back(finer.BoxOf(peer)[axis].size());
    const Axes order = AxisFirst(axis, static_cast<int>(from.dims().size()));
    const Value rows = Transpose(Reshape(block_, SizesOf(from.own())), order);
    const int64_t length = to.own()[axis].size();
    const Value regrouped = gathers ? AllGather(rows, length, blocks) : ReduceScatter(rows, length, blocks);
    block_ = Reshape(Transpose(regrouped, InversePermutation(order)), to.LocalDims());
    held_ = next;
  }

  void Move(const Placements& wanted) {
    const Axes changed = Where(
        [&](int axis) { return held_[axis] != wanted[axis] && (held_[axis].IsSharded() || wanted[axis].IsSharded()); });
    if (changed.empty()) return;
    if (AreInnermost(changed, held_) &&
        std::ranges::none_of(changed, [&](int axis) { return wanted[axis].IsSharded(); }))
      return Regroup(changed, wanted);
    const Tiling from(mesh_, dims_, Layout(held_), Layout(wanted)), to(mesh_, dims_, Layout(wanted), Layout(held_));
    const Patchwork pieces =
        Patchwork::Fetch(Reshape(block_, SizesOf(from.own())), from, [&](int rank) { return to.BoxOf(rank); });
    block_ = Reshape(pieces.Assemble(to.own()), to.LocalDims());
  }

  Value block_;
  const Dims& dims_;
  Placements held_;
  const Mesh& mesh_;
};

}  // namespace

Axes AxesToSum(const Layout& from, const Layout& to, const Mesh& mesh) {
  Axes axes = AxisRange(0, mesh.AxisCount());
  EraseIf(axes, [&](int axis) { return !from[axis].Is(kPartial) || to[axis].Is(kPartial); });
  return axes;
}

Value Reshard(Value block, const Dims& dims, const Layout& from, const Layout& to, const Mesh& mesh) {
  return Resharder(block, dims, from, mesh).To(to);
}

}  // namespace weft::compiler
