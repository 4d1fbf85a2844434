#pragma once

#include "compiler/model/layers/scope.h"
#include "proto/schema/layers.pb.h"

namespace weft::compiler {

// What a lowering returns: one value that all children share, or one for each child.
struct Outputs {
  Outputs(ir::Value shared) : values{shared} {}
  Outputs(ir::Values per_child) : values(std::move(per_child)), is_per_child(true) {}

  ir::Value ForChild(int slot) const { return values.at(is_per_child ? slot : 0); }

  ir::Values values;
  bool is_per_child = false;
};

using Lowering = Outputs (*)(const proto::Message& parameters, LayerScope& scope);
bool RegisterLowering(const char* message_name, Lowering lowering) noexcept;

// The place of a layer of `graph`, given the outputs of the layers before it.
LayerSite SiteInGraph(const LayerGraph& graph, int layer, const std::vector<Outputs>& outputs,
                      const proto::SourceMap& sources);
// Throws `Error` unless weft supports the layer's type, its settings and its number of parents.
void CheckLayer(const LayerSite& site, const proto::SourceMap& sources);
Outputs LowerLayer(const LayerSite& site, const ModelContext& model);

// "FullyConnected", or "Add" for an operator.
std::string TypeName(const lbann_data::Layer& layer);
std::string DescribeLayer(const lbann_data::Layer& layer, const std::string& name);
// An error that starts with the layer's type and name.
Error LayerError(const SourcePosition& position, const lbann_data::Layer& layer, const std::string& name,
                 const std::string& complaint);

}  // namespace weft::compiler

// NOLINTBEGIN(bugprone-macro-parentheses)
#define WEFT_LOWERING(Name, Parameters, message_name)                                          \
  struct Name {                                                                                \
    static Outputs Lower(const auto& params, LayerScope& scope);                               \
  };                                                                                           \
  [[maybe_unused]] const bool k##Name##IsRegistered =                                          \
      RegisterLowering(message_name, [](const proto::Message& parameters, LayerScope& scope) { \
        return Name::Lower(static_cast<const Parameters&>(parameters), scope);                 \
      });                                                                                      \
  Outputs Name::Lower
// NOLINTEND(bugprone-macro-parentheses)

// Defines a lowering: WEFT_LAYER(Relu)(const auto& params, LayerScope& scope) { ... }
#define WEFT_LAYER(Type) WEFT_LOWERING(Type##Layer, lbann_data::Layer::Type, "lbann_data.Layer." #Type)
#define WEFT_OPERATOR(Type) WEFT_LOWERING(Type##Operator, lbann_data::Type##Operator, "lbann_data." #Type "Operator")
