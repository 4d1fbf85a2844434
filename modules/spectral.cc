#include "modules/module_state.h"
#include "weft/layers.h"
#include "weft/modules.h"

namespace weft {
namespace {

auto SpectralState(const Graph& graph, const char* type, const char* stem, std::vector<internal::WeightsSpec> weights,
                   const auto& options, std::source_location at) {
  const int64_t fewest_modes = options.modes.empty() ? 0 : std::ranges::min(options.modes);
  return internal::MakeState(
      graph,
      {type, stem, {{"out_channels", options.out_channels}, {"number of modes", fewest_modes}}, std::move(weights)},
      options, at);
}

std::vector<internal::WeightsSpec> FourierBlockWeights(bool bias) {
  std::vector<internal::WeightsSpec> weights = {{"spectral_kernel", GlorotNormalInitializer{}},
                                                {"kernel", GlorotNormalInitializer{}}};
  if (bias) weights.push_back({"bias", ConstantInitializer{}});
  return weights;
}

}  // namespace

SpectralConvolutionModule::SpectralConvolutionModule(const Graph& graph, Options options, std::source_location at)
    : Module(SpectralState(graph, "SpectralConvolutionModule", "spectralconv", {{"kernel", GlorotNormalInitializer{}}},
                           options, at)),
      options_(std::move(options)) {}

Layer SpectralConvolutionModule::operator()(Layer x, std::source_location at) const {
  const auto build = [&](const std::string& name) {
    return SpectralConvolution(
        x, {.out_channels = options_.out_channels, .modes = options_.modes, .name = name, .weights = weights()}, at);
  };
  return state().Instance("_spectral", options_.activation, build, at);
}

FourierBlock::FourierBlock(const Graph& graph, Options options, std::source_location at)
    : Module(SpectralState(graph, "FourierBlock", "fourierblock", FourierBlockWeights(options.bias), options, at)),
      options_(std::move(options)) {}

Layer FourierBlock::operator()(Layer x, std::source_location at) const {
  const auto build = [&](const std::string& name) {
    const Layer spectral = SpectralConvolution(x,
                                               {.out_channels = options_.out_channels,
                                                .modes = options_.modes,
                                                .name = name + "_spectral",
                                                .weights = {weights()[0]}},
                                               at);
    const Layer pointwise = Convolution(x,
                                        {.out_channels = options_.out_channels,
                                         .kernel_size = std::vector<int64_t>(options_.modes.size(), 1),
                                         .has_bias = options_.bias,
                                         .name = name + "_pointwise",
                                         .weights = {weights().begin() + 1, weights().end()}},
                                        at);
    return Add(spectral, pointwise, {.name = name}, at);
  };
  return state().Instance("_sum", options_.activation, build, at);
}

}  // namespace weft
