#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace weft::compiler {

// The ranks of one trainer, and which of them the plan is for. Samples and blocks are shared out along its one axis.
struct Mesh {
  int ranks = 1;
  int rank = 0;
  int ranks_per_node = 1;  // On the fullest node.
  // For each rank, a number that those of its node share. Empty: they fill the nodes in order.
  std::vector<int> nodes{};

  // Rank r takes the positions r, r + ranks, ... of a mini-batch, which may leave it none.
  int64_t ShareOf(int64_t batch_size, int of_rank) const { return (batch_size - of_rank + ranks - 1) / ranks; }
  int64_t ShareOf(int64_t batch_size) const { return ShareOf(batch_size, rank); }
  // Any other axis is cut into consecutive blocks of those same sizes. So is a mini-batch that has been gathered.
  int64_t BlockStart(int64_t count, int of_rank) const {
    return of_rank * (count / ranks) + std::min<int64_t>(of_rank, count % ranks);
  }
  int64_t BlockStart(int64_t count) const { return BlockStart(count, rank); }
};

}  // namespace weft::compiler
