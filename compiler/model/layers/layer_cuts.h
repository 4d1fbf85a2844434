#pragma once

#include "compiler/model/layers/registry.h"
#include "compiler/model/structure/splitting.h"

namespace weft::compiler {

// Follows the lowering of a model, and notes which blocks its layers and its data are to be cut into.
class LayerCuts {
 public:
  LayerCuts(const LayerGraph& graph, const Splitting& splitting)
      : graph_(graph), splitting_(splitting), gives_columns_(graph.nodes().size()), fields_(graph.nodes().size()) {}

  // Before the layer is lowered: how its matrix is cut if it is model-parallel.
  MatrixCut MatrixCutOf(int layer) const;
  void Add(int layer, const LayerSite& site, const Outputs& outputs, bool has_weights);

  const LayoutHints& hints() const { return hints_; }
  // Gives the inputs among these their layouts, and returns those by field. Empty if the ranks read whole samples.
  std::map<std::string, ir::Layout> CutInputs(const DataDims& data, std::vector<Variable>& reads) const;

 private:
  struct FirstUse {
    ir::Dims dims;
    ir::Layout hint;
  };

  const LayerGraph& graph_;
  const Splitting& splitting_;
  std::vector<bool> gives_columns_;  // Each rank has its own features of the layer's output.
  std::vector<std::string> fields_;  // The field of the data that the layer hands on unchanged, if any.
  std::map<std::string, FirstUse> uses_;
  LayoutHints hints_;
};

}  // namespace weft::compiler
