#pragma once

#include <memory>

namespace weft {

namespace internal {
class GraphState;
struct Handles;
}  // namespace internal

/// Owns layers, weights and their names. Like `Layer` and `Weights`, a `Graph` is a handle: copies refer to the same
/// graph, which lives as long as any handle into it. Graphs share nothing, but each is for one thread at a time.
class Graph {
 public:
  Graph();

  bool operator==(const Graph&) const = default;

 private:
  friend internal::Handles;

  std::shared_ptr<internal::GraphState> state_;
};

}  // namespace weft
