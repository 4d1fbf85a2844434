#include <absl/strings/str_cat.h>

#include <cmath>

#include "modules/module_state.h"
#include "weft/error.h"
#include "weft/layers.h"
#include "weft/modules.h"

namespace weft {
namespace {

using internal::MakeState;
using internal::ModuleCall;
using internal::ModuleState;

// A matrix for each prefix, each followed by its bias if there is one.
std::vector<internal::WeightsSpec> CellWeights(std::initializer_list<std::string> prefixes, int64_t size, bool bias) {
  const double bound = 1 / std::sqrt(static_cast<double>(size));
  const Initializer uniform = UniformInitializer{.min = -bound, .max = bound};
  std::vector<internal::WeightsSpec> weights;
  for (const std::string& prefix : prefixes) {
    weights.push_back({prefix + "matrix", uniform});
    if (bias) weights.push_back({prefix + "bias", uniform});
  }
  return weights;
}

// `sizes` are the options besides `size` that must be positive.
auto GruCellState(const Graph& graph, const char* type, const auto& options, std::source_location at,
                  std::vector<std::pair<std::string, int64_t>> sizes = {}) {
  sizes.emplace_back("size", options.size);
  return MakeState(graph, {type, "gru", sizes, CellWeights({"ih_", "hh_"}, options.size, options.bias)}, options, at);
}

// Slices `x` and names the pieces.
std::vector<Layer> NamedPieces(const ModuleCall& call, Layer x, const SliceOptions& slice,
                               const std::vector<std::string>& suffixes, std::source_location at) {
  std::vector<Layer> pieces = Slice(x, slice, at);
  for (size_t i = 0; i < pieces.size(); ++i) call.Rename(pieces[i], suffixes[i], at);
  return pieces;
}

// `state_dims` is [size] for the plain cell, and [channels, size] for the channelwise one.
Layer GruStep(const ModuleState& cell, const std::vector<int64_t>& state_dims, bool bias, Layer x, Layer previous,
              std::source_location at, std::optional<double> implicit_step = {}) {
  cell.CheckState(previous, state_dims, at);
  const ModuleCall call = cell.BeginStep();
  const int64_t size = state_dims.back();
  const int64_t axis = std::ssize(state_dims) - 1;

  // The reset, update and candidate blocks of one product.
  const auto project = [&](Layer input, const std::string& tag, const std::vector<Weights>& weights) {
    const std::string name = cell.name() + tag + "_fc_instance" + std::to_string(call.number());
    const Layer product =
        axis == 0
            ? FullyConnected(input, {.num_neurons = 3 * size, .has_bias = bias, .name = name, .weights = weights}, at)
            : ChannelwiseFullyConnected(
                  input, {.output_channel_dims = {3 * size}, .bias = bias, .name = name, .weights = weights}, at);
    return NamedPieces(call, product,
                       {.axis = axis, .slice_points = {0, size, 2 * size, 3 * size}, .name = call.Name(tag + "_slice")},
                       {tag + "_reset", tag + "_update", tag + "_candidate"}, at);
  };
  const auto middle = cell.weights().begin() + std::ssize(cell.weights()) / 2;
  const std::vector<Layer> from_x = project(x, "_ih", {cell.weights().begin(), middle});
  const std::vector<Layer> from_state = project(previous, "_hh", {middle, cell.weights().end()});

  const auto named = [&](const std::string& suffix) { return LayerOptions{.name = call.Name(suffix)}; };
  const Layer reset = Sigmoid(Add(from_x[0], from_state[0], named("_reset_sum"), at), named("_reset_gate"), at);
  const Layer update = Sigmoid(Add(from_x[1], from_state[1], named("_update_sum"), at), named("_update_gate"), at);
  const Layer recalled = Multiply(reset, from_state[2], named("_recalled"), at);
  const Layer candidate = Tanh(Add(from_x[2], recalled, named("_candidate_sum"), at), named("_candidate"), at);
  const Layer admit = ConstantSubtract(update, {.constant = 1, .name = call.Name("_admit_gate")}, at);
  if (implicit_step) {
    const Layer rate = Scale(admit, {.constant = *implicit_step, .name = call.Name("_rate")}, at);
    const Layer sum = Add(previous, Multiply(rate, candidate, named("_admitted"), at), named("_sum"), at);
    return Divide(sum, AddConstant(rate, {.constant = 1, .name = call.Name("_divisor")}, at), named("_output"), at);
  }
  const Layer admitted = Multiply(admit, candidate, named("_admitted"), at);
  const Layer kept = Multiply(update, previous, named("_kept"), at);
  return Add(admitted, kept, named("_output"), at);
}

}  // namespace

LstmCell::LstmCell(const Graph& graph, Options options, std::source_location at)
    : Module(MakeState(graph,
                       {.type = "LstmCell",
                        .stem = "lstmcell",
                        .sizes = {{"size", options.size}},
                        .weights = CellWeights({""}, options.size, options.bias)},
                       options, at)),
      options_(std::move(options)) {}

LstmState LstmCell::ZeroState(std::source_location at) const {
  return {state().Zeros({options_.size}, at), state().Zeros({options_.size}, at)};
}

LstmState LstmCell::operator()(Layer x, const LstmState& previous, std::source_location at) const {
  const int64_t size = options_.size;
  state().CheckState(previous.output, {size}, at);
  state().CheckState(previous.cell, {size}, at);
  const ModuleCall call = state().BeginStep();
  const auto named = [&](const std::string& suffix) { return LayerOptions{.name = call.Name(suffix)}; };

  const Layer input = Concatenation({x, previous.output}, {.name = call.Name("_input")}, at);
  const Layer product = FullyConnected(input,
                                       {.num_neurons = 4 * size,
                                        .has_bias = options_.bias,
                                        .name = name() + "_fc_instance" + std::to_string(call.number()),
                                        .weights = weights()},
                                       at);
  const std::vector<Layer> blocks =
      NamedPieces(call, product, {.slice_points = {0, size, 4 * size}, .name = call.Name("_fc_slice")},
                  {"_fc_candidate", "_fc_gates"}, at);
  const Layer candidate = Tanh(blocks[0], named("_cell_update"), at);
  const std::vector<Layer> gates =
      NamedPieces(call, Sigmoid(blocks[1], named("_sigmoid"), at),
                  {.slice_points = {0, size, 2 * size, 3 * size}, .name = call.Name("_sigmoid_slice")},
                  {"_forget_gate", "_input_gate", "_output_gate"}, at);

  const Layer kept = Multiply(gates[0], previous.cell, named("_cell_forget"), at);
  const Layer admitted = Multiply(gates[1], candidate, named("_cell_input"), at);
  const Layer cell = Add(kept, admitted, named("_cell"), at);
  return {Multiply(gates[2], Tanh(cell, named("_cell_activation"), at), named(""), at), cell};
}

GruCell::GruCell(const Graph& graph, Options options, std::source_location at)
    : Module(GruCellState(graph, "GruCell", options, at)), options_(std::move(options)) {}

Layer GruCell::ZeroState(std::source_location at) const { return state().Zeros({options_.size}, at); }

Layer GruCell::operator()(Layer x, Layer previous, std::source_location at) const {
  return GruStep(state(), {options_.size}, options_.bias, x, previous, at);
}

ImplicitGruCell::ImplicitGruCell(const Graph& graph, Options options, std::source_location at)
    : Module(GruCellState(graph, "ImplicitGruCell", options, at)), options_(std::move(options)) {
  if (options_.time_step > 0 && std::isfinite(options_.time_step)) return;
  throw Error(SourcePosition::Of(at),
              absl::StrCat(state().description(), " needs a positive time_step, but got ", options_.time_step));
}

Layer ImplicitGruCell::ZeroState(std::source_location at) const { return state().Zeros({options_.size}, at); }

Layer ImplicitGruCell::operator()(Layer x, Layer previous, std::source_location at) const {
  return GruStep(state(), {options_.size}, options_.bias, x, previous, at, options_.time_step);
}

ChannelwiseGruCell::ChannelwiseGruCell(const Graph& graph, Options options, std::source_location at)
    : Module(GruCellState(graph, "ChannelwiseGruCell", options, at, {{"num_channels", options.num_channels}})),
      options_(std::move(options)) {}

Layer ChannelwiseGruCell::ZeroState(std::source_location at) const {
  return state().Zeros({options_.num_channels, options_.size}, at);
}

Layer ChannelwiseGruCell::operator()(Layer x, Layer previous, std::source_location at) const {
  return GruStep(state(), {options_.num_channels, options_.size}, options_.bias, x, previous, at);
}

}  // namespace weft
