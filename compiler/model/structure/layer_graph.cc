#include "compiler/model/structure/layer_graph.h"

#include <absl/container/flat_hash_set.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>

#include <algorithm>
#include <queue>

#include "base/spelling.h"
#include "proto/limits.h"
#include "proto/names.h"
#include "proto/schema/model.pb.h"

namespace weft::compiler {
namespace {

struct Names {
  std::vector<std::string> list;
  absl::flat_hash_map<std::string, int> index;
};

// Checks the names that are given, and makes up the others as LBANN does: `kind` and the first free number.
template <class Messages>
Names AssignNames(const Messages& messages, const std::string& kind, const proto::SourceMap& sources) {
  Names names;
  for (int i = 0; i < messages.size(); ++i) {
    const std::string& name = names.list.emplace_back(messages[i].name());
    if (name.empty()) continue;
    if (std::ranges::any_of(name, absl::ascii_isspace)) {
      throw Error(sources.Of(messages[i], "name"),
                  absl::StrCat("the ", kind, " name ", Quoted(name), " has white space"));
    }
    if (const auto [first, is_new] = names.index.try_emplace(name, i); !is_new) {
      throw Error(sources.Of(messages[i], "name"), absl::StrCat("the ", kind, " name ", Quoted(name), " is used twice"))
          .Note(sources.Of(messages[first->second], "name"), "it is first used here");
    }
  }
  proto::NameTheUnnamed(names.list, kind,
                        [&](const std::string& name, int i) { return names.index.try_emplace(name, i).second; });
  return names;
}

}  // namespace

LayerGraph::LayerGraph(const lbann_data::Model& model, const proto::SourceMap& sources,
                       std::vector<std::string>& warnings)
    : sources_(sources), nodes_(model.layer_size()) {
  if (nodes_.empty()) throw Error(sources.Of(model), "the model has no layers");
  proto::CheckLayerCount(nodes_.size(), sources.Of(model));
  Names names = AssignNames(model.layer(), "layer", sources);
  index_by_name_ = std::move(names.index);
  for (int i = 0; i < model.layer_size(); ++i) {
    nodes_[i].message = &model.layer(i);
    nodes_[i].name = std::move(names.list[i]);
  }
  Connect(warnings);
  AttachWeights(model);
  Sort();
}

int LayerGraph::Find(const std::string& name, const SourcePosition& position, const std::string& role) const {
  if (const auto found = index_by_name_.find(name); found != index_by_name_.end()) return found->second;
  std::vector<std::string> known;
  known.reserve(nodes_.size());
  for (const LayerNode& node : nodes_) known.push_back(node.name);
  throw Error(position, absl::StrCat("there is no layer ", Quoted(name), ", which is named as ", role))
      .Hint(name.find(' ') == std::string::npos ? SuggestName(name, known)
                                                : "give each name a field of its own; lists in one string are from "
                                                  "LBANN v0.102 and older");
}

void LayerGraph::Connect(std::vector<std::string>& warnings) {
  absl::flat_hash_set<std::pair<int, int>> has_parent;
  const auto add_parent = [&](int parent, int child) {
    const bool is_new = parent != child && has_parent.emplace(parent, child).second;
    if (is_new) nodes_[child].parents.push_back(parent);
    return is_new;
  };
  const auto add_child = [&](int parent, int child) {
    std::vector<int>& children = nodes_[parent].children;
    const bool is_new = parent != child && child_slots_.try_emplace({parent, child}, children.size()).second;
    if (is_new) children.push_back(child);
    return is_new;
  };
  const auto read_list = [&](int layer, const std::string& field, const char* role, const auto& names, auto add) {
    const LayerNode& node = nodes_[layer];
    for (int i = 0; i < names.size(); ++i) {
      const SourcePosition position = sources_.Of(*node.message, field, i);
      const int other = Find(names[i], position, absl::StrCat("a ", role, " of ", Quoted(node.name)));
      if (add(other)) continue;
      warnings.push_back(absl::StrCat(
          position.ToString(), ": warning: ", Quoted(node.name), " names ",
          other == layer ? absl::StrCat("itself as a ", role, "; as in LBANN, that edge is dropped")
                         : absl::StrCat(Quoted(names[i]), " twice as a ", role,
                                        "; as in LBANN, that is one edge. An identity layer makes it two")));
    }
  };

  // A layer's own lists come first, then the edges that were declared at their other end.
  std::vector<std::pair<int, int>> edges;
  for (int layer = 0; layer < std::ssize(nodes_); ++layer) {
    LayerNode& node = nodes_[layer];
    read_list(layer, "parents", "parent", node.message->parents(), [&](int other) { return add_parent(other, layer); });
    read_list(layer, "children", "child", node.message->children(), [&](int other) { return add_child(layer, other); });
    for (const int parent : node.parents) edges.emplace_back(parent, layer);
    for (const int child : node.children) edges.emplace_back(layer, child);
    if (const std::string& hint = node.message->hint_layer(); !hint.empty()) {
      node.hint = Find(hint, sources_.Of(*node.message, "hint_layer"), "the hint of " + Quoted(node.name));
    }
  }
  for (const auto& [parent, child] : edges) {
    add_parent(parent, child);
    add_child(parent, child);
  }
}

void LayerGraph::AttachWeights(const lbann_data::Model& model) {
  const Names names = AssignNames(model.weights(), "weights", sources_);
  for (int i = 0; i < model.weights_size(); ++i) weights_.push_back({&model.weights(i), names.list[i]});
  for (LayerNode& node : nodes_) {
    for (int i = 0; i < node.message->weights_size(); ++i) {
      const std::string& name = node.message->weights(i);
      if (!names.index.contains(name)) {
        throw Error(sources_.Of(*node.message, "weights", i),
                    absl::StrCat("there are no weights ", Quoted(name), ", which layer ", Quoted(node.name), " names"))
            .Hint(SuggestName(name, names.list));
      }
      node.weights.push_back(weights_[names.index.at(name)]);
    }
  }
}

void LayerGraph::Sort() {
  std::vector<int> waiting(nodes_.size());
  std::vector<std::vector<int>> followers(nodes_.size());
  std::priority_queue<int, std::vector<int>, std::greater<>> ready;
  for (int layer = 0; layer < std::ssize(nodes_); ++layer) {
    const LayerNode& node = nodes_[layer];
    for (const int parent : node.parents) followers[parent].push_back(layer);
    if (node.hint >= 0) followers[node.hint].push_back(layer);
    waiting[layer] = static_cast<int>(node.parents.size()) + (node.hint >= 0 ? 1 : 0);
    if (waiting[layer] == 0) ready.push(layer);
  }
  while (!ready.empty()) {
    order_.push_back(ready.top());
    ready.pop();
    for (const int follower : followers[order_.back()]) {
      if (--waiting[follower] == 0) ready.push(follower);
    }
  }
  if (order_.size() < nodes_.size()) ReportCycle(waiting);
}

void LayerGraph::ReportCycle(const std::vector<int>& waiting) const {
  // Every layer that still waits has a parent or hint that waits too, so walking upwards must reach a cycle.
  const auto waits = [&](int layer) { return waiting[layer] > 0; };
  std::vector<int> path;
  std::vector<bool> seen(nodes_.size());
  int layer = 0;
  while (!waits(layer)) ++layer;
  while (!seen[layer]) {
    seen[layer] = true;
    path.push_back(layer);
    const LayerNode& node = nodes_[layer];
    const auto parent = std::ranges::find_if(node.parents, waits);
    layer = parent == node.parents.end() ? node.hint : *parent;
  }
  constexpr int kMostNames = 20;
  std::string cycle = Quoted(nodes_[layer].name);
  for (int shown = 0; path.back() != layer; path.pop_back(), ++shown) {
    if (shown <= kMostNames)
      absl::StrAppend(&cycle, " -> ", shown < kMostNames ? Quoted(nodes_[path.back()].name) : "...");
  }
  throw Error(sources_.Of(*nodes_[layer].message),
              absl::StrCat("the layers form a cycle: ", cycle, " -> ", Quoted(nodes_[layer].name)))
      .Hint("write a recurrence as one set of layers per step, sharing their weights");
}

}  // namespace weft::compiler
