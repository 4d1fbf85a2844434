#pragma once

#include <absl/container/flat_hash_map.h>

#include <string>
#include <vector>

#include "proto/source_map.h"

namespace lbann_data {
class Layer;
class Model;
class Weights;
}  // namespace lbann_data

namespace weft::compiler {

struct DeclaredWeights {
  const lbann_data::Weights* message;
  std::string name;
};

struct LayerNode {
  const lbann_data::Layer* message = nullptr;
  std::string name;
  std::vector<int> parents, children;
  int hint = -1;
  std::vector<DeclaredWeights> weights;
};

// A model's layers with their names resolved and their edges known at both ends. Layers keep their place in the file.
class LayerGraph {
 public:
  // Throws `Error` for a bad or unknown name and for a cycle; appends to `warnings` for an edge that collapses.
  LayerGraph(const lbann_data::Model& model, const proto::SourceMap& sources, std::vector<std::string>& warnings);

  const std::vector<LayerNode>& nodes() const { return nodes_; }
  // Parents and hints come first; otherwise the file's order.
  const std::vector<int>& order() const { return order_; }
  const std::vector<DeclaredWeights>& weights() const { return weights_; }

  // `role` completes the error message for an unknown name: "the parent of ...".
  int Find(const std::string& name, const SourcePosition& position, const std::string& role) const;
  // The place of `child` among the children of `parent`.
  int ChildSlot(int parent, int child) const { return child_slots_.at(std::pair(parent, child)); }

 private:
  void Connect(std::vector<std::string>& warnings);
  void AttachWeights(const lbann_data::Model& model);
  void Sort();
  [[noreturn]] void ReportCycle(const std::vector<int>& waiting) const;

  const proto::SourceMap& sources_;
  std::vector<LayerNode> nodes_;
  std::vector<DeclaredWeights> weights_;
  std::vector<int> order_;
  absl::flat_hash_map<std::string, int> index_by_name_;
  absl::flat_hash_map<std::pair<int, int>, int> child_slots_;
};

}  // namespace weft::compiler
