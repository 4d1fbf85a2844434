#pragma once

#include "compiler/model/structure/model_summary.h"

namespace weft::runtime {

// A layer as LBANN has it once it has added its hidden ones: output i goes to child i, and to no other.
struct WiredLayer {
  // An output of a layer of the file.
  struct Source {
    const compiler::LayerInfo* layer;
    size_t output;
  };

  std::string name;
  std::string type;                     // Its field in the schema.
  const compiler::LayerInfo* declared;  // Null for a hidden layer.
  std::vector<int> parents{}, children{};
  std::vector<Source> outputs{};
};

// The layers of the file, then an evaluation layer for each use by the objective or a metric, a dummy after each output
// that nothing reads, and a split after each that several layers read. Nothing is compiled for those; they only have
// names that logs and dumps show.
std::vector<WiredLayer> WithHiddenLayers(const compiler::ModelSummary& summary);

}  // namespace weft::runtime
