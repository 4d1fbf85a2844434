#pragma once

#include "compiler/ir/program.h"

// How lowerings show K-FAC what goes into their weights, and which errors come back.
namespace weft::compiler {

class LayerScope;

// One use of a layer's weights, in which outputs depend linearly on them.
struct LinearUse {
  enum class Kind { kDense, kChannelwise, kConvolution, kRecurrent, kScaleAndShift };

  Kind kind;
  int place = 0;               // Among the layer's weights.
  bool has_bias = false;       // In the next place.
  bool is_transposed = false;  // Its matrix is [outputs, inputs].
  int64_t gates = 1;           // Equal parts of the outputs, which K-FAC treats apart.
  ir::ConvolutionAttr convolution{};
  ir::Extents window{};

  int layer = -1;
  // The forward pass writes the first. It reads the second, whose gradient is that of the outputs.
  std::string inputs{}, errors{};
};

struct Probes {
  std::vector<LinearUse> uses;
  int layer = -1;  // The one that is being lowered.
};

// Zeros to add to some outputs, or an absent value unless K-FAC watches the layer.
ir::Value NewProbe(const LayerScope& scope, LinearUse use, const ir::Type& of_outputs);
// Completes the last probe.
void ShowInputs(const LayerScope& scope, ir::Value inputs);
// Both at once. Returns the value that stands for the outputs.
ir::Value Probed(const LayerScope& scope, LinearUse use, ir::Value inputs, ir::Value outputs);

}  // namespace weft::compiler
