#include <absl/strings/str_cat.h>

#include <algorithm>
#include <array>

#include "base/counter_random.h"
#include "proto/document.h"
#include "proto/reflection.h"
#include "proto/schema/operators.pb.h"
#include "runtime/training/tournaments/heredity.h"

namespace weft::runtime {
namespace {

using lbann_data::Layer;

// Makes random choices; each call draws a new number.
class Dice {
 public:
  explicit Dice(uint64_t key) : key_(key) {}
  auto Pick(const auto& choices) { return choices[Mix(key_, draws_++) % choices.size()]; }

 private:
  uint64_t key_, draws_ = 0;
};

std::vector<Layer*> LayersThat(lbann_data::Model& model, bool (*suits)(const Layer&)) {
  std::vector<Layer*> layers;
  for (Layer& layer : *model.mutable_layer()) {
    if (suits(layer)) layers.push_back(&layer);
  }
  return layers;
}

bool IsActivation(const Layer& layer) {
  if (layer.has_relu() || layer.has_elu() || layer.has_leaky_relu()) return true;
  const auto& operators = layer.operator_layer().ops();
  return operators.size() == 1 && (operators[0].parameters().Is<lbann_data::TanhOperator>() ||
                                   operators[0].parameters().Is<lbann_data::SigmoidOperator>());
}

std::string ReplaceActivation(lbann_data::Model& model, Dice& dice) {
  const std::vector<Layer*> layers = LayersThat(model, IsActivation);
  if (layers.empty()) return "";
  Layer& layer = *dice.Pick(layers);
  const std::string type = dice.Pick(std::array{"relu", "tanh", "elu", "sigmoid", "leaky relu"});
  layer.clear_layer_type();
  if (type == "relu") layer.mutable_relu();
  if (type == "elu") layer.mutable_elu()->set_alpha(1);
  if (type == "leaky relu") layer.mutable_leaky_relu()->set_negative_slope(0.01);
  if (type == "tanh")
    *layer.mutable_operator_layer()->add_ops()->mutable_parameters() = proto::AsAny(lbann_data::TanhOperator());
  if (type == "sigmoid")
    *layer.mutable_operator_layer()->add_ops()->mutable_parameters() = proto::AsAny(lbann_data::SigmoidOperator());
  return absl::StrCat("Changing type of activation layer ", layer.name(), " to ", type);
}

constexpr const char* kShim = "_shim";

bool IsReplaceableConvolution(const Layer& layer) {
  return layer.has_convolution() && !layer.name().empty() && !layer.name().ends_with(kShim) &&
         layer.convolution().kernel_size_size() > 0;
}

// Inserts a 1x1 convolution after the layer, so that its consumers keep their number of input channels.
void AddShim(lbann_data::Model& model, Layer& layer) {
  const std::string name = layer.name() + kShim;
  if (std::ranges::count(model.layer(), name, &Layer::name) > 0) return;
  const auto redirect = [&](std::string& reference) {
    if (reference == layer.name()) reference = name;
  };
  for (Layer& other : *model.mutable_layer()) {
    std::ranges::for_each(*other.mutable_parents(), redirect);
    redirect(*other.mutable_hint_layer());
  }
  for (auto& term : *model.mutable_objective_function()->mutable_layer_term()) redirect(*term.mutable_layer());
  for (auto& metric : *model.mutable_metric()) {
    if (metric.has_layer_metric()) redirect(*metric.mutable_layer_metric()->mutable_layer());
  }
  Layer& shim = *model.add_layer();
  shim.set_name(name);
  shim.set_datatype(layer.datatype());
  shim.add_parents(layer.name());
  shim.mutable_children()->Swap(layer.mutable_children());
  shim.mutable_convolution()->set_num_dims(layer.convolution().num_dims());
  shim.mutable_convolution()->set_out_channels(layer.convolution().out_channels());
  for (int axis = 0; axis < layer.convolution().kernel_size_size(); ++axis)
    shim.mutable_convolution()->add_kernel_size(1);
}

// The padding that keeps each axis of the output as long under another kernel size. Nothing if there is none.
std::optional<std::vector<int64_t>> PaddingFor(const Layer::Convolution& old, int64_t kernel) {
  const auto at = [](const auto& list, int axis, int64_t otherwise) {
    return list.empty() ? otherwise : list[std::min(axis, list.size() - 1)];
  };
  std::vector<int64_t> padding;
  for (int axis = 0; axis < std::max({old.kernel_size_size(), old.padding_size(), old.dilation_size()}); ++axis) {
    const int64_t both_sides =
        2 * at(old.padding(), axis, 0) + at(old.dilation(), axis, 1) * (kernel - at(old.kernel_size(), axis, 1));
    if (both_sides < 0 || both_sides % 2 != 0) return std::nullopt;
    padding.push_back(both_sides / 2);
  }
  return padding;
}

std::string ReplaceConvolution(lbann_data::Model& model, Dice& dice) {
  const std::vector<Layer*> layers = LayersThat(model, IsReplaceableConvolution);
  if (layers.empty()) return "";
  Layer& layer = *dice.Pick(layers);
  AddShim(model, layer);
  Layer::Convolution& convolution = *layer.mutable_convolution();
  std::vector<int64_t> kernels = {3, 5, 7, 9};
  std::erase_if(kernels, [&](int64_t kernel) { return !PaddingFor(convolution, kernel); });
  if (!kernels.empty()) {
    const int64_t kernel = dice.Pick(kernels);
    const std::vector<int64_t> padding = *PaddingFor(convolution, kernel);
    convolution.mutable_padding()->Assign(padding.begin(), padding.end());
    std::ranges::fill(*convolution.mutable_kernel_size(), kernel);
  }
  convolution.set_out_channels(dice.Pick(std::array{6, 16, 32}));
  convolution.clear_groups();
  layer.clear_weights();
  return absl::StrCat("Changing convolution layer ", layer.name(), ": kernel -  ", convolution.kernel_size(0),
                      ": channels - ", convolution.out_channels());
}

}  // namespace

Mutant Mutate(const Experiment& experiment, Mutation mutation, uint64_t key) {
  Dice dice(key);
  if (mutation == Mutation::kHybrid)
    mutation = dice.Pick(std::array{Mutation::kReplaceActivation, Mutation::kReplaceConvolution});
  std::string description;
  const Experiment mutant = Edited(experiment, [&](lbann_data::LbannPB& root) {
    if (mutation == Mutation::kReplaceActivation) description = ReplaceActivation(*root.mutable_model(), dice);
    if (mutation == Mutation::kReplaceConvolution) description = ReplaceConvolution(*root.mutable_model(), dice);
  });
  return {mutant, description};
}

}  // namespace weft::runtime
