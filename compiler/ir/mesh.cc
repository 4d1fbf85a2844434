#include "compiler/ir/mesh.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

namespace weft::compiler {

int Mesh::StrideOf(int axis) const {
  int stride = 1;
  for (int inner = axis + 1; inner < AxisCount(); ++inner) stride *= SizeOf(inner);
  return stride;
}

std::vector<int> Mesh::PeersAlong(const ir::Axes& along) const {
  std::vector<int> peers = {0};
  for (int axis = 0; axis < AxisCount(); ++axis) {
    const bool varies = ir::Contains(along, axis);
    std::vector<int> longer;
    for (const int peer : peers) {
      for (int i = 0; i < (varies ? SizeOf(axis) : 1); ++i)
        longer.push_back(peer + (varies ? i : Coordinate(axis, rank)) * StrideOf(axis));
    }
    peers = std::move(longer);
  }
  return peers;
}

ir::Dims Mesh::GroupsAlong(const ir::Axes& along) const {
  ir::Dims groups;
  for (int other = 0; std::ssize(along) < AxisCount() && other < ranks; ++other) {
    int64_t& first = groups.emplace_back(other);
    for (const int axis : along) first -= int64_t{Coordinate(axis, other)} * StrideOf(axis);
  }
  return groups;
}

int Mesh::FirstSampleOf(int of_rank) const {
  int first = 0;
  for (int axis = AxisCount() - 1; axis >= 0; --axis) first = first * SizeOf(axis) + Coordinate(axis, of_rank);
  return first;
}

std::vector<int64_t> Mesh::PositionsOfRows(int64_t batch_size) const {
  std::vector<int64_t> positions;
  for (int other = 0; other < ranks; ++other) {
    for (int64_t position = FirstSampleOf(other); position < batch_size; position += ranks)
      positions.push_back(position);
  }
  return positions;
}

int64_t Mesh::ShareOfGroup(int64_t batch_size, int group_size) const {
  const int first = rank / group_size * group_size;
  int64_t samples = 0;
  for (int member = first; member < std::min(first + group_size, ranks); ++member)
    samples += ShareOf(batch_size, member);
  return samples;
}

std::string Mesh::ToString() const {
  if (axes.empty()) return absl::StrCat("data ", ranks);
  return absl::StrJoin(axes, " x ",
                       [](std::string* text, const Axis& axis) { absl::StrAppend(text, axis.name, " ", axis.size); });
}

}  // namespace weft::compiler
