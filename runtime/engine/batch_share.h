#pragma once

#include "base/block.h"
#include "compiler/ir/tiling.h"
#include "compiler/model/structure/model_summary.h"

namespace weft::runtime {

// What each rank's steps take of a mini-batch: some of its samples, or blocks of them.
class BatchShare {
 public:
  // All of it.
  BatchShare() = default;
  // These blocks of all samples.
  explicit BatchShare(SampleBlocks blocks) : own_(std::move(blocks)) {}
  BatchShare(const compiler::ModelSummary& summary, DataDims data);

  // Whether rank r takes the whole samples r, r + ranks, ...
  bool IsRoundRobin() const { return layouts_.empty() && mesh_.AxisCount() == 1; }
  bool IsLike(const BatchShare& other) const { return mesh_.axes == other.mesh_.axes && layouts_ == other.layouts_; }

  std::vector<int64_t> PositionsOf(int64_t batch_size, int rank) const;
  std::vector<int64_t> positions(int64_t batch_size) const { return PositionsOf(batch_size, mesh_.rank); }
  int64_t count(int64_t batch_size) const;
  SampleBlocks BlocksOf(int rank) const;
  const SampleBlocks& blocks() const { return own_; }

 private:
  compiler::Interval RowsOf(int64_t batch_size, int rank) const;

  compiler::Mesh mesh_;
  std::map<std::string, ir::Layout> layouts_;
  DataDims data_;
  SampleBlocks own_;
};

// A rank's block of each sample of a tensor that has this layout with its batch axis. Nothing if it is all of one.
std::optional<Block> BlockOfSample(const compiler::Mesh& mesh, const ir::Dims& sample, const ir::Layout& layout,
                                   int rank);

}  // namespace weft::runtime
