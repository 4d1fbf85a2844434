#pragma once

#include "proto/schema/model.pb.h"
#include "runtime/importer/network.h"
#include "weft/data.h"

namespace weft::importer {

struct NamedNode {
  std::string name;
  const Node* node;
};

struct WrittenModel {
  lbann_data::Model message;
  std::vector<NamedNode> tensors;              // What belongs in the file of weights.
  std::vector<std::string> guessed_constants;  // Tensors of an undecided role that are not trained.
  std::vector<std::string> outputs;            // The names of their layers.
};

struct Style {
  bool is_float64;
  std::string prefix;  // Of the names of weights.
};

// The layers and weights that the outputs need. `parts` describe the network's inputs.
WrittenModel WriteModel(const Network& network, const std::vector<NamedInput>& parts,
                        const std::vector<NamedNode>& outputs, const Style& style);

// An experiment's text, with a line for each layer.
std::string ExperimentText(const lbann_data::Model& model);

}  // namespace weft::importer
