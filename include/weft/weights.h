#pragma once

#include <source_location>
#include <string>
#include <utility>

#include "weft/generated/common.h"
#include "weft/generated/initializers.h"
#include "weft/generated/optimizers.h"
#include "weft/graph.h"

namespace weft {

struct WeightsOptions {
  Initializer initializer{};  ///< Unset: that of the weights that their layer or module would make.
  Optimizer optimizer{};      ///< Unset: the experiment's. `NoOptimizer{}` keeps the weights constant.
  std::string name{};         ///< Empty: "weights1", "weights2" and so on.
  DataType datatype{};
  bool sharded = false;                  ///< Each rank stores only a part of them and of their optimizer's state.
  ShardingStrategy sharding_strategy{};  ///< Among which ranks; see the trainer's `mesh`. By default among all.
  bool inputs_first = false;  ///< Files hold a fully connected layer's matrix as [inputs, outputs], as GPT-2's do.
};

/// A handle to a trainable tensor. The layers that use it decide its shape; give it to several to share it.
class Weights {
 public:
  explicit Weights(const Graph& graph, const WeightsOptions& options = {},
                   std::source_location at = std::source_location::current());

  Graph graph() const { return graph_; }
  std::string name() const;

  bool operator==(const Weights&) const = default;

 private:
  friend internal::Handles;
  Weights(int id, Graph graph) : graph_(std::move(graph)), id_(id) {}

  Graph graph_;
  int id_;
};

}  // namespace weft
