#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <deque>
#include <memory>
#include <optional>
#include <source_location>
#include <string>
#include <utility>
#include <vector>

#include "graph/build_layer.h"
#include "graph/module_scope.h"
#include "graph/name_table.h"
#include "proto/schema/layers.pb.h"
#include "proto/schema/weights.pb.h"
#include "weft/layer.h"

namespace weft::internal {

// Nodes refer to each other by index and hold no handle, so a graph is freed without recursion.
struct LayerNode {
  lbann_data::Layer message;  // The name and the type. Export adds the rest.
  std::source_location at;
  std::string origin;  // The module call that made the layer, if any, as messages give it.
  LayerAttributes attributes;
  std::vector<int> parents, children, weights;
  std::optional<int> hint;
  std::vector<int> hinted;    // The layers that have this one as their hint.
  std::vector<Dims> outputs;  // The dims of each, or nothing where they are unknown. Only a slice has several.
};

struct WeightsNode {
  lbann_data::Weights message;
  std::source_location at;
};

// What a `Graph` refers to.
class GraphState {
 public:
  // Records an edge, and returns false instead if there is one already.
  bool Connect(int parent, int child);
  // Forgets the dims of a layer, and of all that were derived from them.
  void ForgetDims(int id);

  // 1 on the first call with this key, then 2, and so on.
  int Count(const std::string& key) { return ++counts_[key]; }
  // The name that the caller asked for or, if that is empty, `stem` and a count.
  Name ChooseName(const std::string& requested, const std::string& stem);

  // Deques, because the name tables point into their elements.
  std::deque<LayerNode> layers;
  std::deque<WeightsNode> weights;
  NameTable layer_names{"layer"};
  NameTable weights_names{"weights"};
  // The weights of each imported network follow each other.
  absl::flat_hash_map<std::shared_ptr<const void>, int> first_weights_of_imports;
  const ModuleContext* current_module = nullptr;  // Set while a `ModuleScope` lives.

 private:
  absl::flat_hash_set<std::pair<int, int>> edges_;
  absl::flat_hash_map<std::string, int> counts_;
};

// Converts between the public handles and what they refer to.
struct Handles {
  static GraphState& State(const Graph& graph) { return *graph.state_; }
  static int Id(const Layer& layer) { return layer.id_; }
  static int Id(const Weights& weights) { return weights.id_; }
  static LayerNode& Node(const Layer& layer) { return State(layer.graph_).layers[layer.id_]; }
  static WeightsNode& Node(const Weights& weights) { return State(weights.graph_).weights[weights.id_]; }

  template <typename Handle>
  static Handle Make(const Graph& graph, int id) {
    return Handle(id, graph);
  }

  template <typename Handle>
  static std::vector<Handle> MakeAll(const Graph& graph, const std::vector<int>& ids) {
    std::vector<Handle> handles;
    handles.reserve(ids.size());
    for (const int id : ids) handles.push_back(Handle(id, graph));
    return handles;
  }
};

}  // namespace weft::internal
