#pragma once

#include <array>
#include <map>

#include "compiler/ir/layout.h"
#include "compiler/ir/mesh.h"
#include "proto/experiment_parts.h"

namespace lbann_data {
class Layer;
class Weights;
}  // namespace lbann_data

namespace weft::compiler {

bool IsModelParallel(const lbann_data::Layer& layer);

// What an experiment asks of its ranks besides data parallelism, as a mesh and the cuts along its axes. Each request is
// for groups of ranks. The mesh has an axis from each size of group to the next, so layers may put one axis to
// different uses. It depends on nothing but the experiment and the number of ranks.
class Splitting {
 public:
  // So many blocks along the channels, depth, height and width of a sample.
  using Blocks = std::array<int, 4>;
  static constexpr std::array kAxisNames = {"channel", "depth", "height", "width"};

  // Throws `Error` for a negative count.
  Splitting(const proto::Document& document, const Mesh& ranks);

  const Mesh& mesh() const { return mesh_; }
  // Why no layer may split its samples or its work; empty if they may.
  const std::string& obstacle() const { return obstacle_; }
  // The most ranks that any layer shares a sample among. They are neighbours.
  int ranks_per_sample() const { return ranks_per_sample_; }

  // By the layer's parallel_strategy, or else by the trainer's mesh.
  Blocks Asked(const lbann_data::Layer& layer) const;
  // As many of those as divide the ranks, and fit the groups of earlier layers.
  Blocks Granted(const lbann_data::Layer& layer) const;
  // The axis of a tensor with a batch axis that one of `Blocks` stands for, if it has such an axis.
  static std::optional<int> AxisOf(size_t index, const ir::Dims& dims);
  // For an input or output of the layer. Unassigned if nothing is cut.
  ir::Layout HintFor(const lbann_data::Layer& layer, const ir::Dims& dims) const;

  // How a model-parallel layer works on weights.
  ir::Layout ByModel(const ir::Placement& cut) const;
  // How such weights, or those that a layer takes whole, are stored. `declared` may be null.
  ir::Layout Stored(const ir::Layout& in_use, const ir::Dims& dims, const lbann_data::Weights* declared) const;

  // The trainer's settings that divide no ranks as they are, with what stands in their place.
  const std::vector<std::string>& notices() const { return notices_; }

 private:
  // The ranks that are `first`, 2 * `first`, ... apart, within groups of `last`.
  struct Span {
    int first = 1, last = 1;
  };

  bool Admit(const std::vector<std::pair<int, const char*>>& groups);
  void Grant(const Blocks& asked);
  int GrantToTrainer(const proto::Document& document, const char* field, int64_t asked, int inner);
  void Cut(Span span, const ir::Placement& cut, ir::Placements& placements) const;

  Mesh mesh_;
  std::string obstacle_;
  Blocks of_trainer_ = {1, 1, 1, 1};
  std::map<Blocks, Blocks> granted_;
  std::map<int, const char*> names_;  // By the size of a group, that of the axis that completes it.
  int ranks_per_sample_ = 1, grid_height_ = 0;
  Span model_;
  std::vector<std::string> notices_;
};

}  // namespace weft::compiler
