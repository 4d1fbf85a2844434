#pragma once

#include <source_location>
#include <string>

#include "weft/layer.h"

namespace weft::internal {

// What a module passes on to the layers and weights that it makes.
struct ModuleContext {
  std::string origin;  // How messages refer to them: `LstmCell "encoder", step 40`.
  bool automatic_names = false;
  LayerAttributes attributes;
};

// Applies a context to all that is built in a graph while the scope lives. Scopes do not nest.
class ModuleScope {
 public:
  ModuleScope(Graph graph, ModuleContext context);
  ModuleScope(const ModuleScope&) = delete;
  ModuleScope& operator=(const ModuleScope&) = delete;
  ~ModuleScope();

  const ModuleContext& context() const { return context_; }

 private:
  Graph graph_;
  ModuleContext context_;
};

// Replaces the layer's name, unless the user chose it. `automatic` says whether weft chose the new one.
void RenameIfAutomatic(Layer layer, const std::string& name, bool automatic, std::source_location at);

// 1 on the first call with this graph and key, then 2, and so on.
int NextCount(const Graph& graph, const std::string& key);

}  // namespace weft::internal
