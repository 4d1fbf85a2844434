#pragma once

#include "compiler/ir/mesh.h"
#include "compiler/ir/program.h"
#include "compiler/ir/rewriter.h"

// The steps from a function on whole mini-batches and whole weights to one rank's function.
namespace weft::compiler {

// Decides which values the ranks hold in blocks, starting from the sharded variables, and gives those a symbolic dim.
// Work on blocks takes all samples, so their batch axis becomes `batch_size`. Composites must have been decomposed.
ir::Function PropagateShards(const Program& program, const Mesh& mesh, int64_t batch_size);

// Gives every value a layout, and sums partial values over the ranks where they are needed whole. The gradient
// allreduce is one such place; where only a part of the sum is needed, it is a reduce-scatter.
ir::Function PlaceCollectives(const Program& program, const Mesh& mesh);

// Merges allreduces that no other collective waits for into buckets of about `bucket_bytes`. Each starts as soon as its
// last operand exists, and what needs them moves to the end, so that they overlap with the backward pass.
ir::Function BucketAllReduces(const ir::Function& function, int64_t bucket_bytes);

// Replaces each symbolic dim with this rank's share, of `batch_size` samples or of a sharded axis, and each collective
// with this rank's part in it.
ir::Function SpecializeToRank(const ir::Function& function, const Mesh& mesh, int64_t batch_size);
// The same for one instruction, whose operands the rewriter has mapped.
ir::Values SpecializeInstruction(const ir::Instruction& instruction, ir::Rewriter& rewriter, const Mesh& mesh,
                                 int64_t batch_size);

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

// The sizes of so many consecutive blocks of an axis, as ranks would hold them.
inline ir::Dims BlockSizes(int64_t count, int blocks) {
  ir::Dims sizes;
  for (int block = 0; block < blocks; ++block) sizes.push_back(Mesh{blocks}.ShareOf(count, block));
  return sizes;
}

// The number of neighbouring ranks that a `rank_group` stands for.
inline int GroupSize(const Mesh& mesh, int rank_group) {
  if (rank_group == ir::kRanksOfANode) return mesh.ranks_per_node;
  return rank_group == ir::kAllRanks ? mesh.ranks : std::min(rank_group, mesh.ranks);
}

}  // namespace weft::compiler
