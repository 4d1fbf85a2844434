#include "modules/module_state.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "base/dims.h"
#include "graph/build_layer.h"
#include "weft/error.h"
#include "weft/layers.h"

namespace weft {

const std::string& Module::name() const { return state_->name(); }
const std::vector<Weights>& Module::weights() const { return state_->weights(); }

namespace internal {

ModuleState::ModuleState(Graph graph, const ModuleSpec& spec, const std::string& name, std::vector<Weights> weights,
                         const LayerAttributes& attributes, std::source_location at)
    : graph_(std::move(graph)),
      name_(name.empty() ? absl::StrCat(spec.stem, NextCount(graph_, spec.stem)) : name),
      description_(absl::StrCat(spec.type, " \"", name_, "\"")),
      automatic_name_(name.empty()),
      attributes_(attributes),
      weights_(std::move(weights)) {
  for (const auto& [option, size] : spec.sizes) {
    if (size > 0) continue;
    throw Error(SourcePosition::Of(at), absl::StrCat(description_, " needs a positive ", option, ", but got ", size));
  }
  if (weights_.size() > spec.weights.size()) {
    const auto suffix = [](std::string* list, const WeightsSpec& each) { *list += each.suffix; };
    throw Error(SourcePosition::Of(at),
                absl::StrCat(description_, " takes at most ", spec.weights.size(), " weights (",
                             absl::StrJoin(spec.weights, ", ", suffix), "), but got ", weights_.size()));
  }
  for (size_t i = 0; i < weights_.size(); ++i) {
    CheckInGraph(graph_, weights_[i], at);
    CompleteInitializer(weights_[i], spec.weights[i].initializer);
  }

  const ModuleScope scope(graph_, {description_, automatic_name_, attributes_});
  for (size_t i = weights_.size(); i < spec.weights.size(); ++i) {
    const WeightsOptions options = {.initializer = spec.weights[i].initializer,
                                    .name = absl::StrCat(name_, "_", spec.weights[i].suffix),
                                    .datatype = attributes_.datatype};
    weights_.emplace_back(graph_, options, at);
  }
}

Layer ModuleState::Instance(const std::string& suffix, const Activation& activation,
                            const std::function<Layer(const std::string&)>& build, std::source_location at) const {
  std::string name;
  Layer linear = [&] {
    const ModuleCall call = BeginInstance();
    name = call.Name("_activation");
    return build(call.Name(activation.apply_ ? suffix : ""));
  }();
  if (!activation.apply_) return linear;
  // The activation is the user's code, and may call other modules, so it runs outside the scope.
  Layer result = activation.apply_(linear, at);
  CheckInGraph(graph_, result, at);
  if (result != linear) RenameIfAutomatic(result, name, automatic_name_, at);
  return result;
}

Layer ModuleState::Zeros(const std::vector<int64_t>& dims, std::source_location at) const {
  const ModuleScope scope(graph_, {absl::StrCat(description_, ", initial state"), automatic_name_, attributes_});
  return Constant(graph_, {.num_neurons = dims}, at);
}

void ModuleState::CheckState(Layer layer, const std::vector<int64_t>& dims, std::source_location at) const {
  CheckInGraph(graph_, layer, at);
  const std::optional<Dims> actual = layer.dims();
  if (!actual || *actual == dims) return;
  throw Error(SourcePosition::Of(at), absl::StrCat(description_, " needs a state of dims ", DescribeDims(dims),
                                                   ", but got ", DescribeDims(*actual)))
      .Hint("pass what this cell's ZeroState() or its previous step returned");
}

ModuleCall ModuleState::Begin(const std::string& unit) const {
  const std::string stem = absl::StrCat(name_, "_", unit);
  const int number = NextCount(graph_, stem);
  return {graph_,
          {absl::StrCat(description_, ", ", unit, " ", number), automatic_name_, attributes_},
          absl::StrCat(stem, number),
          number};
}

}  // namespace internal
}  // namespace weft
