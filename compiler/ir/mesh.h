#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "compiler/ir/type.h"

namespace weft::compiler {

// The ranks of one trainer as a grid, and which of them the plan is for.
struct Mesh {
  struct Axis {
    std::string name;
    int size;
    bool operator==(const Axis&) const = default;
  };

  int ranks = 1;
  int rank = 0;
  int ranks_per_node = 1;  // On the fullest node.
  // For each rank, a number that those of its node share. Empty: they fill the nodes in order.
  std::vector<int> nodes{};
  // Neighbouring ranks differ along the last. Empty: there is one, named "data".
  std::vector<Axis> axes{};

  int AxisCount() const { return axes.empty() ? 1 : static_cast<int>(axes.size()); }
  int SizeOf(int axis) const { return axes.empty() ? ranks : axes[axis].size; }
  // How far apart two ranks are that are neighbours along the axis.
  int StrideOf(int axis) const;
  int Coordinate(int axis, int of_rank) const { return of_rank / StrideOf(axis) % SizeOf(axis); }
  // Whether a line of ranks along the axis never leaves a group of so many neighbouring ranks.
  bool IsWithin(int axis, int group_size) const {
    return group_size >= ranks || group_size % (StrideOf(axis) * SizeOf(axis)) == 0;
  }

  // The ranks, ascending, that differ from this one only along these axes.
  std::vector<int> PeersAlong(const ir::Axes& along) const;
  // For each rank, the first of its own such peers, as `groups` for a collective. Empty if all ranks are peers.
  ir::Dims GroupsAlong(const ir::Axes& along) const;

  // A mini-batch is dealt out like cards: a rank takes the positions f, f + ranks, ..., which may leave it none. The
  // turn passes along the first axis first, so that groups of neighbours get even shares. With one axis, f is the rank.
  int FirstSampleOf(int of_rank) const;
  int64_t ShareOf(int64_t batch_size, int of_rank) const {
    return (batch_size - FirstSampleOf(of_rank) + ranks - 1) / ranks;
  }
  int64_t ShareOf(int64_t batch_size) const { return ShareOf(batch_size, rank); }
  // A batch axis holds the samples of rank 0, then those of rank 1, and so on. These are their positions.
  std::vector<int64_t> PositionsOfRows(int64_t batch_size) const;
  // Of this rank's group of so many neighbours.
  int64_t ShareOfGroup(int64_t batch_size, int group_size) const;

  // Whether it has any other axis than "data".
  bool IsNamed() const { return !axes.empty() && axes.back().name != "data"; }
  // As in "data 2 x depth 4".
  std::string ToString() const;
};

}  // namespace weft::compiler
