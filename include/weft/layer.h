#pragma once

#include <cstdint>
#include <optional>
#include <source_location>
#include <string>
#include <utility>
#include <vector>

#include "weft/generated/common.h"
#include "weft/graph.h"
#include "weft/weights.h"

namespace weft {

/// The default of an axis option. Leaving the axis unnamed is valid only if the input is a vector.
inline constexpr int64_t kUnnamedAxis = INT64_MIN;

enum class DataLayout { kDefault, kDataParallel, kModelParallel };

/// The settings of a layer that have no bearing on shapes.
struct LayerAttributes {
  DataType datatype{};
  bool freeze = false;  ///< Whether the optimizer leaves the layer's weights alone.
  /// `kModelParallel` splits the layer's weights and work over the ranks. It changes no result.
  DataLayout data_layout{};
  DeviceAllocation device_allocation{};                 ///< It has no effect.
  std::optional<ParallelStrategy> parallel_strategy{};  ///< Splits each sample over several ranks.
  std::optional<int64_t> grid_tag{};                    ///< It has no effect.
};

/// A handle to a layer, and to the tensor that it gives for each sample. Builders such as `Relu` make layers.
class Layer {
 public:
  Graph graph() const { return graph_; }
  /// An automatic name changes if the same one is later given to another layer.
  std::string name() const;
  /// The dims of one sample, if they follow from those declared on the inputs.
  std::optional<std::vector<int64_t>> dims() const;
  std::vector<Layer> parents() const;
  std::vector<Layer> children() const;
  std::vector<Weights> weights() const;
  std::optional<Layer> hint_layer() const;
  LayerAttributes& attributes() const;

  void set_name(const std::string& name, std::source_location at = std::source_location::current()) const;
  /// Appends an input. The shapes of this layer and those after it are then checked at export.
  void add_parent(Layer parent, std::source_location at = std::source_location::current()) const;
  /// The same as `child.add_parent(*this)`.
  void add_child(Layer child, std::source_location at = std::source_location::current()) const;
  void add_weights(Weights weights, std::source_location at = std::source_location::current()) const;

  /// Whether both handles refer to the same layer.
  bool operator==(const Layer&) const = default;

 private:
  friend internal::Handles;
  Layer(int id, Graph graph) : graph_(std::move(graph)), id_(id) {}

  Graph graph_;
  int id_;
};

/// What every builder takes. A layer type with fields of its own has a struct with those fields and then these.
struct LayerOptions {
  std::string name{};                 ///< Empty: the type and a count, as in "relu2".
  std::vector<Weights> weights{};     ///< The layer makes its own for any that are left out at the end.
  std::optional<Layer> hint_layer{};  ///< A layer whose output dims are used instead of explicit ones.
  LayerAttributes attributes{};
};

/// Every layer that is connected to one of `roots`, upstream or downstream, or is the hint of such a layer. Each comes
/// after its parents and its hint, and otherwise in the order of creation. Throws `Error`, naming its layers, if there
/// is a cycle.
std::vector<Layer> Traverse(const std::vector<Layer>& roots, std::source_location at = std::source_location::current());

}  // namespace weft
