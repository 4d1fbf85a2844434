#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <source_location>
#include <string>
#include <utility>
#include <vector>

#include "weft/layers.h"

// Modules own weights, and build new layers that share them each time they are called. These options are common:
//   name        The prefix of the names of the module's weights and layers. Empty: an automatic one.
//   weights     Replace the module's own, in the order that its class gives. Any left out at the end are made.
//   attributes  Given to every layer but the activation.

namespace weft {

namespace internal {
class ModuleState;
}

/// What all modules have. A module is a handle: copies share their weights, and their count of calls.
class Module {
 public:
  const std::string& name() const;
  const std::vector<Weights>& weights() const;

 protected:
  explicit Module(std::shared_ptr<const internal::ModuleState> state) : state_(std::move(state)) {}
  const internal::ModuleState& state() const { return *state_; }

 private:
  std::shared_ptr<const internal::ModuleState> state_;
};

/// What a module applies to its result: nothing, a builder with its default options (`Relu`), or any function of a
/// layer (`[](Layer x) { return Elu(x, {.alpha = 2}); }`).
class Activation {
 public:
  Activation() = default;

  template <typename Options>
  Activation(Layer (*builder)(Layer, const Options&, std::source_location))
      : apply_([builder](Layer x, std::source_location at) { return builder(std::move(x), {}, at); }) {}

  template <std::invocable<Layer> Function>
  Activation(Function function)
      : apply_([function = std::move(function)](Layer x, std::source_location) { return function(std::move(x)); }) {}

 private:
  friend internal::ModuleState;

  std::function<Layer(Layer, std::source_location)> apply_;
};

/// Class scores with an additive angular margin, from features and one-hot labels; see the layer `ArcFace`. With
/// `DataLayout::kModelParallel` the ranks share out the classes. Weights: `<name>_matrix` (rows of length 1).
class ArcFaceModule : public Module {
 public:
  struct Options {
    double margin = 0.5;
    double scale = 64;
    bool fast_phi = false;
    double epsilon = 0;
    std::string name{};
    std::vector<Weights> weights{};
    LayerAttributes attributes{};
  };

  ArcFaceModule(const Graph& graph, Options options, std::source_location at = std::source_location::current());

  Layer operator()(Layer features, Layer labels, std::source_location at = std::source_location::current()) const;

 private:
  Options options_;
};

/// y = activation(Wx + b) on the flattened sample. Weights: `<name>_matrix` (He normal), `<name>_bias` (zeros).
class FullyConnectedModule : public Module {
 public:
  struct Options {
    int64_t size = 0;
    bool bias = true;
    bool transpose = false;  ///< Whether the matrix is stored as inputs by outputs.
    Activation activation{};
    std::string name{};
    std::vector<Weights> weights{};
    LayerAttributes attributes{};
  };

  FullyConnectedModule(const Graph& graph, Options options, std::source_location at = std::source_location::current());

  Layer operator()(Layer x, std::source_location at = std::source_location::current()) const;

 private:
  Options options_;
};

/// The same on each slice along axis 0, so that [C, ...] gives [C, size]. The bias is off by default.
class ChannelwiseFullyConnectedModule : public Module {
 public:
  struct Options {
    int64_t size = 0;
    bool bias = false;
    bool transpose = false;
    Activation activation{};
    std::string name{};
    std::vector<Weights> weights{};
    LayerAttributes attributes{};
  };

  ChannelwiseFullyConnectedModule(const Graph& graph, Options options,
                                  std::source_location at = std::source_location::current());

  Layer operator()(Layer x, std::source_location at = std::source_location::current()) const;

 private:
  Options options_;
};

/// A convolution over 1 to 3 spatial axes, or its transpose. Weights: `<name>_kernel` (He normal), `<name>_bias`
/// (zeros). Each list has a value per spatial axis, or one for all of them.
class ConvolutionModule : public Module {
 public:
  struct Options {
    int64_t num_dims = 0;  ///< 0: as many as the lists or the input have.
    int64_t out_channels = 0;
    std::vector<int64_t> kernel_size{};
    std::vector<int64_t> stride{1};
    std::vector<int64_t> padding{0};
    std::vector<int64_t> output_padding{};  ///< Only with `transpose`.
    std::vector<int64_t> dilation{1};
    int64_t groups = 1;
    bool bias = true;
    bool transpose = false;
    Activation activation{};
    std::string name{};
    std::vector<Weights> weights{};
    LayerAttributes attributes{};
  };

  ConvolutionModule(const Graph& graph, Options options, std::source_location at = std::source_location::current());

  Layer operator()(Layer x, std::source_location at = std::source_location::current()) const;

 private:
  Options options_;
};

/// The layer `SpectralConvolution`, over 1 to 3 spatial axes. Weights: `<name>_kernel` (Glorot normal), which fits any
/// grid.
class SpectralConvolutionModule : public Module {
 public:
  struct Options {
    int64_t out_channels = 0;
    std::vector<int64_t> modes{};  ///< A value per spatial axis, or one for all of them.
    Activation activation{};
    std::string name{};
    std::vector<Weights> weights{};
    LayerAttributes attributes{};
  };

  SpectralConvolutionModule(const Graph& graph, Options options,
                            std::source_location at = std::source_location::current());

  Layer operator()(Layer x, std::source_location at = std::source_location::current()) const;

 private:
  Options options_;
};

/// A block of a Fourier neural operator: activation(spectral convolution + convolution of size 1). Weights:
/// `<name>_spectral_kernel` (Glorot normal), `<name>_kernel` (Glorot normal), `<name>_bias` (zeros).
class FourierBlock : public Module {
 public:
  struct Options {
    int64_t out_channels = 0;
    std::vector<int64_t> modes{};  ///< A value per spatial axis, or one for all if the input's dims are known.
    bool bias = true;
    Activation activation{};
    std::string name{};
    std::vector<Weights> weights{};
    LayerAttributes attributes{};
  };

  FourierBlock(const Graph& graph, Options options, std::source_location at = std::source_location::current());

  Layer operator()(Layer x, std::source_location at = std::source_location::current()) const;

 private:
  Options options_;
};

struct LstmState {
  Layer output;
  Layer cell;
};

/// One step of an LSTM, on an input of rank 1. Weights, uniform within 1 / sqrt(size) of 0: `<name>_matrix`, which
/// multiplies the input followed by the previous output, and `<name>_bias`. Their row blocks are candidate, forget,
/// input and output.
class LstmCell : public Module {
 public:
  struct Options {
    int64_t size = 0;
    bool bias = true;
    std::string name{};
    std::vector<Weights> weights{};
    LayerAttributes attributes{};
  };

  LstmCell(const Graph& graph, Options options, std::source_location at = std::source_location::current());

  LstmState ZeroState(std::source_location at = std::source_location::current()) const;
  LstmState operator()(Layer x, const LstmState& previous,
                       std::source_location at = std::source_location::current()) const;

 private:
  Options options_;
};

/// One step of a GRU; the state that it returns is also its output. Weights, uniform within 1 / sqrt(size) of 0:
/// `<name>_ih_matrix`, `<name>_ih_bias`, `<name>_hh_matrix`, `<name>_hh_bias`. Their row blocks are reset, update and
/// candidate.
class GruCell : public Module {
 public:
  struct Options {
    int64_t size = 0;
    bool bias = true;
    std::string name{};
    std::vector<Weights> weights{};
    LayerAttributes attributes{};
  };

  GruCell(const Graph& graph, Options options, std::source_location at = std::source_location::current());

  Layer ZeroState(std::source_location at = std::source_location::current()) const;
  Layer operator()(Layer x, Layer previous, std::source_location at = std::source_location::current()) const;

 private:
  Options options_;
};

/// One step of the implicit GRU of Moon and Cyr, which has the gates and weights of `GruCell`. With the update gate z,
/// the candidate n and a = time_step * (1 - z), the next state is (h + a * n) / (1 + a).
class ImplicitGruCell : public Module {
 public:
  struct Options {
    int64_t size = 0;
    bool bias = true;
    double time_step = 1;
    std::string name{};
    std::vector<Weights> weights{};
    LayerAttributes attributes{};
  };

  ImplicitGruCell(const Graph& graph, Options options, std::source_location at = std::source_location::current());

  Layer ZeroState(std::source_location at = std::source_location::current()) const;
  Layer operator()(Layer x, Layer previous, std::source_location at = std::source_location::current()) const;

 private:
  Options options_;
};

/// The step of `GruCell` on each slice of the input along axis 0, with a state of dims [num_channels, size].
class ChannelwiseGruCell : public Module {
 public:
  struct Options {
    int64_t num_channels = 0;
    int64_t size = 0;
    bool bias = true;
    std::string name{};
    std::vector<Weights> weights{};
    LayerAttributes attributes{};
  };

  ChannelwiseGruCell(const Graph& graph, Options options, std::source_location at = std::source_location::current());

  Layer ZeroState(std::source_location at = std::source_location::current()) const;
  Layer operator()(Layer x, Layer previous, std::source_location at = std::source_location::current()) const;

 private:
  Options options_;
};

/// What a call of `LstmModule` or `GruModule` takes beside the sequence.
struct SequenceArguments {
  std::vector<Layer> initial{};  ///< Each [num_layers, hidden_size]: the outputs, then an LSTM's cell states. Or none.
  std::optional<Layer> lengths{};  ///< Each sample's number of steps.
  std::string output{};            ///< "sequence" (the default), "last" or "states", as in the layer.
};

/// The layer `Lstm`, on a sequence [steps, features]. Weights, uniform within 1 / sqrt(hidden_size) of 0:
/// `<name>_ih_matrix_l0`, `<name>_hh_matrix_l0`, `<name>_ih_bias_l0`, `<name>_hh_bias_l0`, and so on. They are
/// PyTorch's.
class LstmModule : public Module {
 public:
  struct Options {
    int64_t hidden_size = 0;
    int64_t num_layers = 1;
    std::optional<ParallelInTime> parallel_in_time{};
    std::string name{};
    std::vector<Weights> weights{};
    LayerAttributes attributes{};
  };

  LstmModule(const Graph& graph, Options options, std::source_location at = std::source_location::current());

  Layer operator()(Layer sequence, const SequenceArguments& arguments = {},
                   std::source_location at = std::source_location::current()) const;

 private:
  Options options_;
};

/// Likewise the layer `Gru`.
class GruModule : public Module {
 public:
  struct Options {
    int64_t hidden_size = 0;
    int64_t num_layers = 1;
    std::optional<ParallelInTime> parallel_in_time{};
    std::optional<double> implicit_step{};  ///< Makes it a stack of `ImplicitGruCell`s with this time step.
    std::string name{};
    std::vector<Weights> weights{};
    LayerAttributes attributes{};
  };

  GruModule(const Graph& graph, Options options, std::source_location at = std::source_location::current());

  Layer operator()(Layer sequence, const SequenceArguments& arguments = {},
                   std::source_location at = std::source_location::current()) const;

 private:
  Options options_;
};

/// Scaled dot-product attention with several heads, on sequences [steps, features]. Each head has a block of
/// neighbouring entries of the projections. Weights: a Glorot normal `matrix` and a zero `bias` after each of
/// `<name>_query_`, `<name>_key_`, `<name>_value_` and `<name>_output_`.
class MultiheadAttention : public Module {
 public:
  struct Options {
    int64_t embed_dim = 0;  ///< The size of each projection, and so of the result.
    int64_t num_heads = 0;
    bool self_attention = false;  ///< Takes one sequence, and stacks the first three projections as `<name>_qkv_`.
    double dropout = 0;           ///< The share of attention weights that training drops.
    std::string name{};
    std::vector<Weights> weights{};
    LayerAttributes attributes{};
  };

  MultiheadAttention(const Graph& graph, Options options, std::source_location at = std::source_location::current());

  /// Gives [queries, embed_dim]. The mask is added to the scores [heads, queries, keys], so -1e9 hides a key. If its
  /// dims are known, it may also be [queries, keys] or [keys].
  Layer operator()(Layer queries, Layer keys, Layer values, const std::optional<Layer>& mask = {},
                   std::source_location at = std::source_location::current()) const;
  /// A sequence attends to itself.
  Layer operator()(Layer x, const std::optional<Layer>& mask = {},
                   std::source_location at = std::source_location::current()) const;

 private:
  Options options_;
};

/// The mask [length, length] that hides later steps from each step. Its entries are constant weights, so an `L2Term`
/// in the same model should list the weights that it is for.
Layer CausalMask(const Graph& graph, int64_t length, std::source_location at = std::source_location::current());

}  // namespace weft
