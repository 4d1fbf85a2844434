#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "compiler/ir/mesh.h"
#include "compiler/model/structure/variables.h"
#include "proto/names.h"
#include "weft/error.h"
#include "weft/experiment.h"

namespace lbann_data {
class Initializer;
class Layer;
class Optimizer;
}  // namespace lbann_data

namespace weft::compiler {

struct Fans {
  double in, out;
};

// When alternate_updates leaves a layer or a weights object free: from step `begin` to before step `end` of each
// period. A turn opens or closes the period, or is all of it.
struct Turns {
  int callback;
  int64_t period, begin, end;

  bool IsFree(int64_t steps_finished) const {
    return steps_finished % period >= begin && steps_finished % period < end;
  }
};

// A weights object that some layer uses.
struct WeightsInfo {
  std::string name;
  // LBANN's H x W matrix is column-major, so a true matrix has the dims [W, H] here.
  ir::Type type;
  bool is_matrix = false;
  std::optional<Fans> fans;
  std::shared_ptr<const lbann_data::Initializer> initializer;
  const lbann_data::Optimizer* optimizer = nullptr;  // Null if it has none.
  bool frozen = false;
  SourcePosition position;                // Of its declaration, or of the layer that created it.
  std::vector<int64_t> zeroed_columns{};  // Of the matrix, after any initializer: an embedding's padding vectors.
  // In place of an optimizer: plain gradient steps at this rate, which no callback or L2 term affects.
  std::optional<double> own_rate{};
  std::optional<Turns> turns{};
  bool is_perturbed = false;                // By perturb_adam.
  ir::Layout layout{};                      // Also that of their optimizer's state.
  ir::Layout layout_in_use{};               // As their first layer works on them.
  std::optional<double> layer_fan_in{};     // Of the matrix or kernel that their layer took before them.
  bool has_stored_layout_in_torch = false;  // An embedding's or a transposed layer's matrix.
  // From their groups, in place of the optimizer's.
  std::optional<double> learn_rate{}, weight_decay{};
  double rate_factor = 1;
  bool has_no_optimizer = false;  // By their own or their layer's choice, whatever optimizer the experiment has.
  bool is_averaged = false;       // Their variable is a moving average of `trained`.

  bool IsReplica() const { return layout.Has(ir::Distribution::kVarying); }
  Variable replica() const { return {variable::Replica(name), type, {ir::Distribution::kVarying}}; }
  Variable variable() const { return IsReplica() ? replica() : Uncarried({variable::Weights(name), type, layout}); }
  Variable trained() const { return {variable::Trained(name), type, layout}; }
  Variable best() const { return {variable::Best(name), type, layout}; }
  Variable gradient_sum() const {
    return Uncarried({variable::GradientSum(name), {ir::DType::kF64, type.dims}, layout});
  }
  Variable pending_gradient() const { return Uncarried({variable::PendingGradient(name), type, layout}); }
  bool IsTrained() const { return optimizer != nullptr && !frozen; }
  bool FollowsGradients() const { return (optimizer != nullptr || own_rate) && !frozen; }
  bool IsTrainedAfter(int64_t steps) const { return IsTrained() && (!turns || turns->IsFree(steps)); }
};

struct LayerInfo {
  std::string name, type;
  std::vector<ir::Dims> outputs;  // The dims of one sample; none where the data's dims are unknown.
  const lbann_data::Layer* message = nullptr;
  std::vector<int> parents{}, children{};
  std::vector<size_t> weights{};  // In the order in which it takes them.
  ir::DType dtype = ir::DType::kF32;
  bool has_output_per_child = false;
  std::vector<int64_t> slice_points{};  // Of a slice layer, whose message may leave them to the reader.
  bool is_dispensable = false;          // No output of the prediction needs it.
};

struct MetricInfo {
  std::string name, unit;
};

// A layer that is parallel in time.
struct SolverInfo {
  int layer;
  double tolerance, adjoint_tolerance;
};

// What lowering finds out about a model. It points into the experiment, which must outlive it.
struct ModelSummary {
  std::vector<LayerInfo> layers;  // In file order.
  std::vector<WeightsInfo> weights;
  std::vector<MetricInfo> metrics;
  std::vector<SolverInfo> solvers;
  std::vector<std::string> warnings;
  std::vector<int> order;             // Of the layers, parents first.
  std::vector<int> evaluated;         // The layer of each term of the objective, then of each metric.
  ir::DType dtype = ir::DType::kF32;  // Of the data and the learning rates, and the least of any layer or weights.
  bool labels_are_factors = false;    // See `DataDims`.
  Mesh mesh;                          // With the axes that the model's layouts refer to.
  std::map<std::string, ir::Layout> input_layouts;  // By field. Empty if each rank reads its own whole samples.
  std::set<std::string> fields_read;
  int ranks_per_sample = 1;  // The most that a layer shares one among.
};

// Of one sample of what `parent` gives to `layer`.
const ir::Dims& InputDims(const ModelSummary& summary, int layer, int parent);

// The indices of the named weights in the order given, or, as in LBANN, of all by name if none is named. Throws `Error`
// at `position` for an unknown name.
std::vector<size_t> SelectWeights(const std::vector<WeightsInfo>& weights, const std::vector<std::string>& names,
                                  const SourcePosition& position);

// Whether a callback's space-separated list has the name or is empty, which means all.
bool Selects(const std::string& list, const std::string& name);

}  // namespace weft::compiler
