#include "compiler/model/layers/scope.h"

#include "base/counter_random.h"
#include "base/spelling.h"
#include "compiler/ir/collectives.h"
#include "compiler/model/layers/registry.h"
#include "proto/reflection.h"

namespace weft::compiler {

using ir::Value;

LayerScope::LayerScope(const LayerSite& site, const ModelContext& model)
    : site_(site), model_(model), position_(model.sources.Of(site.message)) {
  const lbann_data::Layer& layer = site.message;
  const bool operator_decides = layer.datatype() == lbann_data::DEFAULT_DATATYPE && layer.has_operator_layer();
  dtype_ = ElementType(operator_decides ? layer.operator_layer().ops(0).input_datatype() : layer.datatype(),
                       model.sources.Of(layer, "datatype"));
  dtype_ = std::max(dtype_, model.weights.least_type());
}

ir::Values LayerScope::Inputs() const {
  ir::Values values;
  for (int i = 0; i < std::ssize(site_.inputs); ++i) values.push_back(Input(i));
  return values;
}

ir::Values LayerScope::InputsOfOneShape() const {
  ir::Values values = Inputs();
  for (int i = 1; i < std::ssize(values); ++i) {
    if (values[i].dims() == values[0].dims()) continue;
    const std::string first = SampleShape(values[0]), other = SampleShape(values[i]);
    throw FailOnInputs(absl::StrCat("needs inputs of one shape, but got ", first, " and ", other), {0, i})
        .Hint(SampleSize(values[0]) == SampleSize(values[i])
                  ? absl::StrCat("they hold as many entries: reshape ", first, " to ", other)
                  : "nothing is broadcast: change the size of one of these two layers");
  }
  return values;
}

ir::Values LayerScope::Operands() const {
  ir::Values values = Inputs();
  const auto differs = [&](Value value) { return SampleSize(value) != SampleSize(values[0]); };
  if (is_alone() || std::ranges::any_of(values, differs)) return InputsOfOneShape();
  for (Value& value : values) value = ir::Reshape(value, values[0].dims());
  return values;
}

Value LayerScope::InputOfRank(int index, int least, int most, const char* what) const {
  const Value x = Input(index);
  if (x.rank() - 1 >= least && x.rank() - 1 <= most) return x;
  throw FailOnInputs(absl::StrCat("needs ", what, ", but got ", SampleShape(x)), {index});
}

Value LayerScope::InputOfSize(int index, int64_t size, const char* what) const {
  const Value x = Input(index);
  if (SampleSize(x) == size) return Flatten(x);
  throw FailOnInputs(absl::StrCat("needs ", Counted(size, "number"), " for ", what, ", but got ", SampleShape(x)),
                     {index});
}

Value LayerScope::Data(const std::string& data_field) const {
  const std::vector<std::string> fields = {"samples", "labels", "responses", "lengths", "label_reconstruction"};
  if (std::ranges::count(fields, data_field) == 0) throw FailOnChoice("data_field", data_field, fields);
  const std::string field = StoredField(data_field);
  const DataDims& data = model_.data;
  const std::optional<std::vector<int64_t>> dims = DimsOfField(data, field);
  if (!dims) return {};
  if (field == "labels" && data.integer_labels) {
    const Value classes = model_.program.Read(Uncarried({variable::Input(field), {ir::DType::kF32, {ir::kBatch}}}));
    const ir::Type rows = {ir::DType::kF32, Batched(ToDims(*dims))};
    return ir::Cast(Equal(Spread(classes, rows.dims, {1}), ir::Iota(builder(), rows, 1)), dtype_);
  }
  const ir::DType stored = field == "lengths" ? ir::DType::kF32 : model_.weights.least_type();
  return ir::Cast(model_.program.Read(Uncarried({variable::Input(field), {stored, Batched(ToDims(*dims))}})), dtype_);
}

Variable LayerScope::NextWeights(WeightsRequest request) {
  if (!request.initializer) request.initializer = OwnInitializer(site_.message, weights_taken_);
  if (!request.initializer) request.initializer = Filled(0);
  const DeclaredWeights* declared = weights_taken_ < site_.weights.size() ? &site_.weights[weights_taken_] : nullptr;
  ++weights_taken_;
  const std::optional<double> earlier_fan_in = fan_in_;
  if (request.fans) fan_in_ = request.fans->in;
  return model_.weights.Use(declared, request,
                            {site_.name, DescribeLayer(site_.message, site_.name), position_, dtype_,
                             site_.message.freeze(), earlier_fan_in});
}

Value LayerScope::Read(const Variable& weights, const ir::Layout& in_use) const {
  const Value stored = ir::Cast(model_.program.Read(weights), dtype_);
  if (!weights.layout.IsSharded() || !model_.mesh || model_.mesh->ranks == 1) return stored;
  return ir::Shard(stored, {in_use, weights.layout});
}

Value LayerScope::Weights(const WeightsRequest& request) {
  const Variable weights = NextWeights(request);
  return ir::Reshape(Read(weights, model_.weights.LayoutInUse(request)), request.dims);
}

std::optional<ir::Placement> LayerScope::CutAlong(int axis, int64_t piece) const {
  if (!IsModelParallel(site_.message)) return std::nullopt;
  return ir::Placement{ir::Distribution::kSharded, axis, piece};
}

WeightsInfo LayerScope::BorrowWeights() {
  if (weights_taken_ >= site_.weights.size()) throw Fail("needs to name the weights of another layer");
  const DeclaredWeights& declared = site_.weights[weights_taken_++];
  if (const WeightsInfo* weights = model_.weights.Find(declared)) return *weights;
  throw Fail(absl::StrCat("names the weights ", Quoted(declared.name), ", which no earlier layer has given a size"))
      .Hint("make a layer that uses them its hint_layer");
}

Value LayerScope::AddBias(Value y, bool wanted, const char* suffix, const ir::Axes& axes,
                          std::optional<ir::Placement> cut) {
  if (wanted) {
    const Value bias = Weights({.suffix = suffix, .dims = ir::Pick(y.dims(), axes), .cut = cut});
    return y + ir::Broadcast(bias, y.dims(), axes);
  }
  if (weights_taken_ < site_.weights.size()) {
    model_.warnings.push_back(
        absl::StrCat(position_.ToString(), ": warning: ", DescribeLayer(site_.message, site_.name),
                     " has no bias, so it ignores the weights ", Quoted(site_.weights[weights_taken_++].name)));
  }
  return y;
}

void LayerScope::Update(const Variable& weights, absl::FunctionRef<Value(Value)> next) const {
  const Value updated = next(ir::Cast(model_.program.Current(weights), dtype_));
  model_.program.Write(weights, ir::Cast(updated, weights.type.dtype));
}

Value LayerScope::RandomUniform(const ir::Dims& dims, int stream) const {
  constexpr auto kIndex = ir::DType::kI64;
  const int64_t entries = ir::ElementCount(dims);
  const Value sample = ir::Iota(builder(), {kIndex, dims}, 0);
  const Value entry =
      ir::Broadcast(ir::Reshape(ir::Iota(builder(), {kIndex, {entries}}, 0), {dims.begin() + 1, dims.end()}), dims,
                    ir::AxisRange(1, static_cast<int>(dims.size())));
  const auto name = static_cast<double>((MixName(static_cast<uint64_t>(model_.mode), site_.name) >> 12) + stream);
  const Variable counter = training() ? variable::Step() : variable::EvaluationSteps(model_.mode);
  const Value steps = model_.program.Read(counter);
  if (!training()) model_.program.Write(counter, steps + 1);
  const Value step_key = ir::Broadcast(model_.program.Read(variable::Seed()), dims, {}) + steps;
  const auto draw = [&](double key) {
    return ir::Cast(ir::Apply(ir::ScalarOp::kRandom, {step_key, key, sample * static_cast<double>(entries) + entry}),
                    dtype_);
  };
  // A draw has 24 bits. A float64 model gets 24 more, from a stream that no layer asks for.
  constexpr double kFinerStreams = 1 << 20;
  return model_.weights.least_type() == ir::DType::kF64 ? draw(name) + 0x1p-24 * draw(name + kFinerStreams)
                                                        : draw(name);
}

Value LayerScope::IsFree() const {
  const Value as_declared = builder().Constant({ir::DType::kF32, {}}, site_.message.freeze() ? 0 : 1);
  if (!site_.effects.turns) return as_declared > 0;
  const Value steps = model_.program.Read(variable::Step());
  if (training()) return compiler::IsFree(*site_.effects.turns, steps);
  const Value was_free = ir::Cast(compiler::IsFree(*site_.effects.turns, steps - 1), ir::DType::kF32);
  return ir::Select(steps > 0, was_free, as_declared) > 0;
}

Value LayerScope::Perturbed(double setting) const {
  if (!site_.effects.is_perturbed) return builder().Constant({dtype_, {}}, setting);
  return ir::Cast(model_.program.Read(variable::Perturbation(site_.name)) + setting, dtype_);
}

int LayerScope::SampleAxis(const std::string& field, int64_t axis) const {
  if (axis < 0 || axis >= Input().rank() - 1) {
    throw FailAt(field, absl::StrCat("has ", field, " ", axis, ", but its input ", SampleShape(Input()),
                                     " has the axes 0 to ", Input().rank() - 2));
  }
  return static_cast<int>(axis) + 1;
}

int LayerScope::SignedSampleAxis(const std::string& field, int64_t axis) const {
  const int rank = Input().rank() - 1;
  return SampleAxis(field, axis < 0 && axis >= -rank ? axis + rank : axis);
}

ir::Axes LayerScope::SampleAxisList(const std::string& field, const ir::Dims& axes) const {
  ir::Axes list;
  for (const int64_t axis : axes) {
    if (ir::Contains(list, SampleAxis(field, axis)))
      throw FailAt(field, absl::StrCat("names the axis ", axis, " twice"));
    list.push_back(SampleAxis(field, axis));
  }
  return list;
}

const proto::Message& LayerScope::parameters() const {
  return proto::Child(site_.message, *proto::ChosenField(site_.message));
}

double LayerScope::InRange(const std::string& field, const proto::Range& range) const {
  return proto::InRange(parameters(), field, range, model_.sources);
}

int64_t LayerScope::Positive(const std::string& field, int64_t value) const {
  if (value <= 0) throw FailAt(field, absl::StrCat("needs a positive ", field, ", but it is ", value));
  return value;
}

ir::Dims LayerScope::DimsOrHint(const std::string& field, const ir::Dims& dims) const {
  if (site_.hint_dims) return *site_.hint_dims;
  if (dims.empty()) throw Fail(absl::StrCat("needs ", field, " or a hint_layer"));
  for (const int64_t dim : dims) Positive(field, dim);
  return dims;
}

Error LayerScope::Fail(const std::string& complaint) const {
  return LayerError(position_, site_.message, site_.name, complaint);
}

Error LayerScope::FailAt(const std::string& field, const std::string& complaint) const {
  return LayerError(model_.sources.Of(parameters(), field), site_.message, site_.name, complaint);
}

Error LayerScope::FailOnInputs(const std::string& complaint, std::initializer_list<int> inputs) const {
  Error error = Fail(complaint);
  for (const int index : inputs) {
    const LayerInput& input = site_.inputs[index];
    error = std::move(error).Note(input.position,
                                  absl::StrCat(SampleShape(input.value), " is the output of ", input.source));
  }
  return error;
}

Error LayerScope::FailOnChoice(const std::string& field, const std::string& value,
                               const std::vector<std::string>& valid) const {
  return FailAt(field, value.empty() ? "needs a " + field : absl::StrCat("has an unknown ", field, " ", Quoted(value)))
      .Hint(SuggestName(value, valid));
}

void LayerScope::CheckAllWeightsUsed() const {
  if (site_.weights.size() <= weights_taken_) return;
  throw Fail(absl::StrCat("takes ", Counted(weights_taken_, "weights object"), ", but names ", site_.weights.size()));
}

}  // namespace weft::compiler
