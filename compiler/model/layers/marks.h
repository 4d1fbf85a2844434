#pragma once

#include "compiler/model/layers/registry.h"

// A derivative layer differentiates its first parent by its second, whose output must be marked before any layer uses
// it.
namespace weft::compiler {

inline constexpr size_t kParentDifferentiatedBy = 1;

bool IsDerivative(const lbann_data::Layer& layer);

struct Obstacle {
  std::string cause, hint;
};

// What keeps derivatives from being taken through an instruction of this layer.
std::optional<Obstacle> ObstacleToDerivatives(const ir::Instruction& instruction, const lbann_data::Layer& layer);

// Marks the layer's outputs if a derivative is taken by them. Throws `Error` for one whose first parent does not follow
// from the layer.
void MarkForDerivatives(const LayerGraph& graph, int layer, const proto::SourceMap& sources, Outputs& outputs);

}  // namespace weft::compiler
