#pragma once

#include "compiler/ir/program.h"
#include "compiler/ir/tiling.h"

// The steps from a function on whole mini-batches and whole weights to one rank's function.
namespace weft::compiler {

// Decides which blocks of each value the ranks hold, starting from the variables' layouts and the layers' hints, and
// reshards wherever a user needs others. Values keep the type of the whole. Composites must have been decomposed.
ir::Function PropagateShards(const Program& program, const Mesh& mesh);

// Finds the values that are partial sums or each rank's own, and sums the former where they are needed whole. The
// gradient allreduce is one such place.
ir::Function PlaceCollectives(const Program& program, const Mesh& mesh);

// Starts each gather of sharded weights one product ahead of its use, so that the two overlap.
ir::Function PrefetchWeights(const ir::Function& function);

// Merges allreduces that no other collective waits for into buckets of about `bucket_bytes`. Each starts as soon as its
// last operand exists, and what needs them moves to the end, so that they overlap with the backward pass.
ir::Function BucketAllReduces(const ir::Function& function, const Mesh& mesh, int64_t bucket_bytes);

// Replaces each value with this rank's block of it, in a mini-batch of `batch_size`, and each change of layout with
// this rank's part in a collective.
ir::Function SpecializeToRank(const ir::Function& function, const Mesh& mesh, int64_t batch_size);

// The same for a CPU, with the work on samples in a scan without carries that takes a slice of them at a time. Each
// thread can then take whole slices through the forward and backward pass, within its own cache and without waiting for
// the others. Nothing if samples depend on each other, or if it would not pay.
std::optional<ir::Function> SpecializeInSlices(const ir::Function& function, const Mesh& mesh, int64_t batch_size,
                                               int threads);

// The same, with one part of the samples going through the forward and backward pass after the other, while their
// gradients add up. Nothing if samples depend on each other, or are fewer than the parts.
std::optional<ir::Function> SpecializeInParts(const ir::Function& function, const Mesh& mesh, int64_t batch_size,
                                              int parts);

// Cuts each long scan of a forward pass into stretches, so that what the backward pass needs of it can be computed
// again for one stretch at a time. Nothing if there is no such scan.
std::optional<ir::Function> CutScans(const ir::Function& function);

// Replaces each parallel scan of a rank's function by that rank's part in solving it.
ir::Function ExpandParallelScans(const ir::Function& function, const Mesh& mesh, int64_t batch_size);

// The number of neighbouring ranks that a `rank_group` stands for.
inline int GroupSize(const Mesh& mesh, int rank_group) {
  if (rank_group == ir::kRanksOfANode) return mesh.ranks_per_node;
  return rank_group == ir::kAllRanks ? mesh.ranks : std::min(rank_group, mesh.ranks);
}

}  // namespace weft::compiler
