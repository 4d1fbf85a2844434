#pragma once

#include <array>

#include "compiler/ir/ops.h"
#include "compiler/model/layers/infer_dims.h"
#include "compiler/model/layers/weights_table.h"
#include "compiler/model/structure/callback_effects.h"
#include "compiler/model/structure/request.h"
#include "proto/ranges.h"

namespace weft::compiler {

struct ExternalDefinitions;
struct Probes;

// What all layers of a model share while they are lowered.
struct ModelContext {
  ProgramBuilder& program;
  WeightsTable& weights;
  const proto::SourceMap& sources;
  const DataDims& data;
  Mode mode;
  std::vector<std::string>& warnings;
  // Null while a model is only checked: the dims of external layers then stay unknown.
  const ExternalDefinitions* externals = nullptr;
  std::optional<Mesh> mesh{};         // See `Request::knows_mesh`.
  int64_t batch_size = 1;             // Over all ranks of that mesh.
  const LayerGraph* graph = nullptr;  // Its layers are the instructions' origins. Null for a layer that is alone.
  // Batch normalization uses its running statistics, so that the result does not depend on the mini-batches.
  bool holds_statistics = false;
  int ranks_per_sample = 1;
  Probes* probes = nullptr;  // Null unless K-FAC watches the layer.
};

struct LayerInput {
  ir::Value value;
  std::string source;  // As from `DescribeLayer`.
  SourcePosition position;
};

// A model-parallel layer cuts its matrix by outputs, unless the ranks hold its input in blocks: then it cuts it by
// inputs, and the pair of layers needs only one sum over the ranks.
struct MatrixCut {
  bool is_by_inputs = false;
  int64_t piece = 0;  // If not 0, the outputs are sliced into pieces of this length, of which each is cut alike.
};

// One layer's place in the model.
struct LayerSite {
  const lbann_data::Layer& message;
  std::string name;
  std::vector<LayerInput> inputs;
  std::vector<DeclaredWeights> weights{};
  std::optional<ir::Dims> hint_dims{};
  std::optional<int> child_count{};
  ir::Value hint{};
  // The layer is lowered by itself, to find its dims while a program builds the model.
  bool is_alone = false;
  LayerEffects effects{};
  MatrixCut matrix_cut{};
};

// All that a lowering sees of the model. Values have the batch as axis 0, so axis i of a sample is axis i + 1.
class LayerScope {
 public:
  LayerScope(const LayerSite& site, const ModelContext& model);

  ir::Builder& builder() const { return model_.program.builder(); }
  ir::DType dtype() const { return dtype_; }
  bool training() const { return model_.mode == Mode::kTraining; }
  std::optional<int> child_count() const { return site_.child_count; }
  const std::optional<ir::Dims>& hint_dims() const { return site_.hint_dims; }
  // The hint layer's output, if there is one and the layer is not alone.
  ir::Value hint() const { return site_.hint; }
  // A layer that is alone may return an absent value, if it cannot tell its dims without the rest of the model.
  bool is_alone() const { return site_.is_alone; }
  int input_count() const { return static_cast<int>(site_.inputs.size()); }
  // For a lowering that lowers other layers in its place, and leaves the layer's weights to them.
  const LayerSite& site() const { return site_; }
  const ModelContext& model() const { return model_; }
  void HandOverWeights() { weights_taken_ = site_.weights.size(); }

  // Inputs come in the layer's own element type.
  ir::Value Input(int index = 0) const { return ir::Cast(site_.inputs.at(index).value, dtype_); }
  ir::Values Inputs() const;
  ir::Values InputsOfOneShape() const;
  template <size_t kCount>
  std::array<ir::Value, kCount> InputsOfOneShape() const {
    std::array<ir::Value, kCount> values;
    std::ranges::copy_n(InputsOfOneShape().begin(), kCount, values.begin());
    return values;
  }
  // LBANN's operators only need inputs of one size, and take the dims of the first. New programs are held to one shape.
  ir::Values Operands() const;
  // `what` names the input in the error for a sample with another number of axes.
  ir::Value InputOfRank(int index, int least, int most, const char* what) const;
  // The same for another number of entries. It comes flattened.
  ir::Value InputOfSize(int index, int64_t size, const char* what) const;
  // Absent if the data lacks the field.
  ir::Value Data(const std::string& data_field) const;

  // Each call takes the next of the layer's weights, and creates it if the layer names none there.
  Variable NextWeights(WeightsRequest request);
  // Sharded weights are gathered, as far as `in_use` leaves them whole.
  ir::Value Read(const Variable& weights, const ir::Layout& in_use = {}) const;
  ir::Value Weights(const WeightsRequest& request);
  // A cut of that axis, or of each of its pieces of that length, if the layer is model-parallel.
  std::optional<ir::Placement> CutAlong(int axis, int64_t piece = 0) const;
  // The next of the layer's weights, which an earlier layer has given their size.
  WeightsInfo BorrowWeights();
  // Adds a bias along `axes` of y if `wanted`. Otherwise a bias that the layer names is ignored, with a warning.
  ir::Value AddBias(ir::Value y, bool wanted, const char* suffix, const ir::Axes& axes,
                    std::optional<ir::Placement> cut = {});
  // Replaces the weights' value, at the end of the step, by a function of their latest value.
  void Update(const Variable& weights, absl::FunctionRef<ir::Value(ir::Value)> next) const;

  // Uniform in [0, 1): a function of the seed, the step, the mode, the layer's name, the sample and the entry.
  // Each `stream` of a layer is independent of the others.
  ir::Value RandomUniform(const ir::Dims& dims, int stream = 0) const;

  // A scalar: whether the layer is not frozen. Outside training, the last training step's turn still holds.
  ir::Value IsFree() const;
  // A scalar: the setting, plus what perturb_dropout added to it.
  ir::Value Perturbed(double setting) const;

  // The IR's axis for a field that names an axis of the first input's samples.
  int SampleAxis(const std::string& field, int64_t axis) const;
  // The same, where -1 is the last axis.
  int SignedSampleAxis(const std::string& field, int64_t axis) const;
  // The same for a list that names no axis twice.
  ir::Axes SampleAxisList(const std::string& field, const ir::Dims& axes) const;
  double InRange(const std::string& field, const proto::Range& range) const;
  int64_t Positive(const std::string& field, int64_t value) const;
  // The hint layer's dims if there is one, or else the field's.
  ir::Dims DimsOrHint(const std::string& field, const ir::Dims& dims) const;

  // An error that starts with the layer's type and name, at the layer or at one of its parameters.
  Error Fail(const std::string& complaint) const;
  Error FailAt(const std::string& field, const std::string& complaint) const;
  // The same, with a note on where each of these inputs came from.
  Error FailOnInputs(const std::string& complaint, std::initializer_list<int> inputs) const;
  Error FailOnChoice(const std::string& field, const std::string& value, const std::vector<std::string>& valid) const;

  // Throws if the layer names more weights than were taken.
  void CheckAllWeightsUsed() const;

 private:
  const proto::Message& parameters() const;

  const LayerSite& site_;
  const ModelContext& model_;
  SourcePosition position_;
  ir::DType dtype_;
  size_t weights_taken_ = 0;
  std::optional<double> fan_in_;  // Of the last weights that had one.
};

inline ir::Dims SampleDims(ir::Value x) { return {x.dims().begin() + 1, x.dims().end()}; }
inline ir::Dims Batched(const ir::Dims& sample) { return ir::Joined({ir::kBatch}, sample); }
inline ir::Axes SampleAxes(ir::Value x) { return ir::AxisRange(1, x.rank()); }
inline int64_t SampleSize(ir::Value x) { return ir::ElementCount(x.dims()); }
inline ir::Value Flatten(ir::Value x) { return ir::Reshape(x, {ir::kBatch, SampleSize(x)}); }
// A scalar has the dims [1].
inline ir::Value AsScalar(ir::Value per_sample) { return ir::Reshape(per_sample, {ir::kBatch, 1}); }
inline ir::Value SampleSum(ir::Value x) { return AsScalar(ir::Sum(x, SampleAxes(x))); }
inline ir::Value SampleMean(ir::Value x) {
  return AsScalar(ir::Sum(x, SampleAxes(x)) / static_cast<double>(SampleSize(x)));
}
inline std::string SampleShape(ir::Value x) { return ir::ToString(SampleDims(x)); }

template <class List>
ir::Dims ToDims(const List& list) {
  return {list.begin(), list.end()};
}

}  // namespace weft::compiler
