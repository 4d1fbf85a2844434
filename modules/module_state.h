#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <source_location>
#include <string>
#include <utility>
#include <vector>

#include "graph/module_scope.h"
#include "weft/modules.h"

namespace weft::internal {

// One of a module's weights, and how it is made if the user does not supply it.
struct WeightsSpec {
  std::string suffix;
  Initializer initializer;
};

struct ModuleSpec {
  std::string type;                                    // The class, for messages.
  std::string stem;                                    // Of the automatic name.
  std::vector<std::pair<std::string, int64_t>> sizes;  // Options that must be positive.
  std::vector<WeightsSpec> weights;
};

// One call of a module. The layers that are built while it lives are the module's.
class ModuleCall : public ModuleScope {
 public:
  ModuleCall(const Graph& graph, ModuleContext context, std::string prefix, int number)
      : ModuleScope(graph, std::move(context)), prefix_(std::move(prefix)), number_(number) {}

  // Such as "encoder_step3_cell", for the suffix "_cell".
  std::string Name(const std::string& suffix) const { return prefix_ + suffix; }
  void Rename(Layer layer, const std::string& suffix, std::source_location at) const {
    RenameIfAutomatic(layer, Name(suffix), context().automatic_names, at);
  }
  int number() const { return number_; }

 private:
  std::string prefix_;
  int number_;
};

// The name and weights of a module, and the steps that all modules share.
class ModuleState {
 public:
  ModuleState(Graph graph, const ModuleSpec& spec, const std::string& name, std::vector<Weights> weights,
              const LayerAttributes& attributes, std::source_location at);

  const std::string& name() const { return name_; }
  const std::vector<Weights>& weights() const { return weights_; }
  // Such as `LstmCell "encoder"`.
  const std::string& description() const { return description_; }

  // Builds "<name>_instance<j>" with `build`, which is given that name. With an activation, the name gets `suffix`,
  // and the result is "<name>_instance<j>_activation".
  Layer Instance(const std::string& suffix, const Activation& activation,
                 const std::function<Layer(const std::string&)>& build, std::source_location at) const;

  // Begins "<name>_instance<j>".
  ModuleCall BeginInstance() const { return Begin("instance"); }
  // Begins "<name>_step<j>".
  ModuleCall BeginStep() const { return Begin("step"); }
  // A new layer each time, so that two sequences have no layer in common.
  Layer Zeros(const std::vector<int64_t>& dims, std::source_location at) const;
  // Throws `Error` if `layer` is known to have other dims.
  void CheckState(Layer layer, const std::vector<int64_t>& dims, std::source_location at) const;

 private:
  ModuleCall Begin(const std::string& unit) const;

  Graph graph_;
  std::string name_, description_;
  bool automatic_name_;
  LayerAttributes attributes_;
  std::vector<Weights> weights_;
};

template <typename Options>
std::shared_ptr<const ModuleState> MakeState(const Graph& graph, const ModuleSpec& spec, const Options& options,
                                             std::source_location at) {
  return std::make_shared<ModuleState>(graph, spec, options.name, options.weights, options.attributes, at);
}

}  // namespace weft::internal
