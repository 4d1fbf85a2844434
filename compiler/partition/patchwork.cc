#include "compiler/partition/patchwork.h"

#include "compiler/ir/collectives.h"

namespace weft::compiler {

using namespace ir;

Patchwork Patchwork::Fetch(Value own, const Tiling& tiling, absl::FunctionRef<Box(int)> wanted_by) {
  const Mesh& mesh = tiling.mesh();
  const Box held = tiling.own(), wanted = wanted_by(mesh.rank);
  Patchwork pieces(held, own);
  std::vector<Parcel> outgoing, incoming;
  std::vector<Box> arriving;
  for (const int other : tiling.Holders()) {
    if (other == mesh.rank) continue;
    if (const Box box = Intersection(held, wanted_by(other)); !IsEmpty(box))
      outgoing.push_back({other, pieces.Assemble(box)});
    if (const Box box = Intersection(tiling.BoxOf(other), wanted); !IsEmpty(box)) {
      incoming.push_back({other, own.builder().Constant({own.dtype(), SizesOf(box)}, 0)});
      arriving.push_back(box);
    }
  }
  Swap(outgoing, incoming, mesh.ranks);
  for (size_t i = 0; i < incoming.size(); ++i) pieces.Add(arriving[i], incoming[i].value);
  return pieces;
}

// Cuts the box along the first axis on which pieces begin or end within it, until each part lies in one piece.
Value Patchwork::Assemble(const Box& box, double fill) const {
  Patchwork within(*builder_, dtype_);
  for (const Piece& piece : pieces_) {
    if (!IsEmpty(Intersection(piece.box, box))) within.pieces_.push_back(piece);
  }
  if (within.pieces_.empty()) return builder_->Constant({dtype_, SizesOf(box)}, fill);
  for (int axis = 0; axis < std::ssize(box); ++axis) {
    Dims edges = {box[axis].begin, box[axis].end};
    for (const Piece& piece : within.pieces_) {
      const Interval covered = piece.box[axis].Within(box[axis]);
      edges.insert(edges.end(), {covered.begin, covered.end});
    }
    std::ranges::sort(edges);
    edges.erase(std::ranges::unique(edges).begin(), edges.end());
    if (edges.size() == 2) continue;
    Values parts;
    Box part = box;
    for (size_t i = 0; i + 1 < edges.size(); ++i) {
      part[axis] = {edges[i], edges[i + 1]};
      parts.push_back(within.Assemble(part, fill));
    }
    return Concatenate(parts, axis);
  }
  auto [place, value] = within.pieces_[0];
  for (int axis = 0; axis < std::ssize(box); ++axis)
    value = Slice(value, axis, box[axis].begin - place[axis].begin, box[axis].end - place[axis].begin);
  return value;
}

}  // namespace weft::compiler
