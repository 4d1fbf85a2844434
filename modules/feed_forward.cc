#include "modules/module_state.h"
#include "weft/error.h"
#include "weft/layers.h"
#include "weft/modules.h"

namespace weft {
namespace {

using internal::MakeState;

std::vector<internal::WeightsSpec> LinearWeights(const std::string& suffix, bool bias) {
  std::vector<internal::WeightsSpec> weights = {{suffix, HeNormalInitializer{}}};
  if (bias) weights.push_back({"bias", ConstantInitializer{}});
  return weights;
}

auto FullyConnectedState(const Graph& graph, const char* type, const char* stem, const auto& options,
                         std::source_location at) {
  return MakeState(graph, {type, stem, {{"size", options.size}}, LinearWeights("matrix", options.bias)}, options, at);
}

}  // namespace

ArcFaceModule::ArcFaceModule(const Graph& graph, Options options, std::source_location at)
    : Module(MakeState(graph,
                       {.type = "ArcFaceModule",
                        .stem = "arcfacemodule",
                        .sizes = {},
                        .weights = {{"matrix", UnitRowsInitializer{}}}},
                       options, at)),
      options_(std::move(options)) {}

Layer ArcFaceModule::operator()(Layer features, Layer labels, std::source_location at) const {
  const auto build = [&](const std::string& name) {
    return ArcFace(features, labels,
                   {.margin = options_.margin,
                    .scale = options_.scale,
                    .fast_phi = options_.fast_phi,
                    .epsilon = options_.epsilon,
                    .name = name,
                    .weights = weights()},
                   at);
  };
  return state().Instance("", {}, build, at);
}

FullyConnectedModule::FullyConnectedModule(const Graph& graph, Options options, std::source_location at)
    : Module(FullyConnectedState(graph, "FullyConnectedModule", "fcmodule", options, at)),
      options_(std::move(options)) {}

Layer FullyConnectedModule::operator()(Layer x, std::source_location at) const {
  const auto build = [&](const std::string& name) {
    return FullyConnected(x,
                          {.num_neurons = options_.size,
                           .has_bias = options_.bias,
                           .transpose = options_.transpose,
                           .name = name,
                           .weights = weights()},
                          at);
  };
  return state().Instance("_fc", options_.activation, build, at);
}

ChannelwiseFullyConnectedModule::ChannelwiseFullyConnectedModule(const Graph& graph, Options options,
                                                                 std::source_location at)
    : Module(FullyConnectedState(graph, "ChannelwiseFullyConnectedModule", "channelwisefc", options, at)),
      options_(std::move(options)) {}

Layer ChannelwiseFullyConnectedModule::operator()(Layer x, std::source_location at) const {
  const auto build = [&](const std::string& name) {
    return ChannelwiseFullyConnected(x,
                                     {.output_channel_dims = {options_.size},
                                      .bias = options_.bias,
                                      .transpose = options_.transpose,
                                      .name = name,
                                      .weights = weights()},
                                     at);
  };
  return state().Instance("_fc", options_.activation, build, at);
}

ConvolutionModule::ConvolutionModule(const Graph& graph, Options options, std::source_location at)
    : Module(MakeState(graph,
                       {.type = "ConvolutionModule",
                        .stem = "convmodule",
                        .sizes = {{"out_channels", options.out_channels}, {"groups", options.groups}},
                        .weights = LinearWeights("kernel", options.bias)},
                       options, at)),
      options_(std::move(options)) {
  if (!options_.transpose && !options_.output_padding.empty()) {
    throw Error(SourcePosition::Of(at), state().description() + " has output_padding, which needs transpose");
  }
}

Layer ConvolutionModule::operator()(Layer x, std::source_location at) const {
  // The two layer types have the same fields, but for the output padding.
  const auto fill = [&]<typename LayerType>(LayerType layer) {
    layer.num_dims = options_.num_dims;
    layer.out_channels = options_.out_channels;
    layer.kernel_size = options_.kernel_size;
    layer.stride = options_.stride;
    layer.padding = options_.padding;
    layer.dilation = options_.dilation;
    layer.groups = options_.groups;
    layer.has_bias = options_.bias;
    layer.weights = weights();
    return layer;
  };
  const auto build = [&](const std::string& name) {
    if (!options_.transpose) return Convolution(x, fill(ConvolutionOptions{.name = name}), at);
    return Deconvolution(x, fill(DeconvolutionOptions{.output_padding = options_.output_padding, .name = name}), at);
  };
  return state().Instance(options_.transpose ? "_deconv" : "_conv", options_.activation, build, at);
}

}  // namespace weft
