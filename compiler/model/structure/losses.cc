#include "compiler/model/structure/losses.h"

#include <algorithm>

#include "proto/schema/model.pb.h"

namespace weft::compiler {
namespace {

bool MeasuresError(const lbann_data::Layer& layer) {
  const auto& operators = layer.operator_layer().ops();
  const auto is_loss = [](const lbann_data::Operator& op) {
    const std::string& type = op.parameters().type_url();
    return type.ends_with("CrossEntropyOperator") || type.ends_with(".SquaredDifferenceOperator");
  };
  return layer.has_cross_entropy() || layer.has_focal_loss() || layer.has_mean_squared_error() ||
         layer.has_mean_absolute_error() || layer.has_l1_norm() || layer.has_l2_norm2() ||
         std::ranges::any_of(operators, is_loss);
}

}  // namespace

bool IsLoss(const lbann_data::Model& model, const std::string& metric) {
  std::string name;
  for (const lbann_data::Metric& each : model.metric()) {
    const auto& of_layer = each.layer_metric();
    if (metric == (of_layer.name().empty() ? of_layer.layer() : of_layer.name())) name = of_layer.layer();
  }
  const auto& terms = model.objective_function().layer_term();
  if (const auto term = std::ranges::find(terms, name, &lbann_data::ObjectiveFunction::LayerTerm::layer);
      term != terms.end())
    return term->scale_factor() >= 0;
  const auto layer = std::ranges::find(model.layer(), name, &lbann_data::Layer::name);
  return layer != model.layer().end() && MeasuresError(*layer);
}

}  // namespace weft::compiler
