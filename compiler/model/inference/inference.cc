#include "compiler/model/inference/inference.h"

#include "compiler/ir/elements.h"
#include "compiler/ir/ops.h"
#include "compiler/ir/rewriter.h"
#include "compiler/model/inference/provenance.h"
#include "compiler/model/inference/sensitivities.h"
#include "compiler/model/layers/lower_model.h"
#include "compiler/model/layers/registry.h"
#include "compiler/simplify/passes.h"
#include "proto/document.h"

namespace weft::compiler {
namespace {

using namespace ir;

// For x of dims [B, ...].
Value AlongSamples(const FloatStep& step, const std::vector<double>& values, Value x) {
  if (step.along == FloatStep::Along::kAll) return Like(x, values[0]);
  const int axis = step.along == FloatStep::Along::kFirstAxis ? 1 : x.rank() - 1;
  return Broadcast(Table(x.builder(), {x.dtype(), {x.dims()[axis]}}, values), x.dims(), {axis});
}

Value Preprocessed(const FloatStep& step, Value x) {
  if (step.along == FloatStep::Along::kOwnStatistics) {
    // Without the shift, the rounding of a constant sample's mean would be scaled up to 1.
    const Axes axes = AxisRange(1, x.rank());
    const Value shifted = x - Broadcast(Reduce(Reduction::kMax, x, axes), x.dims(), {0});
    return x.builder().Emit(Opcode::kLayerNormalize, {shifted}, LayerNormalizeAttr{axes, kLeastVariance})[0];
  }
  // What rounding takes from a mean is subtracted afterwards, so that the centre is exact.
  std::vector<double> rests = step.means;
  for (double& rest : rests) rest -= RoundTo(x.dtype(), rest);
  Value centred = x - AlongSamples(step, step.means, x);
  if (std::ranges::count(rests, 0.0) < std::ssize(rests)) centred = centred - AlongSamples(step, rests, x);
  return centred * AlongSamples(step, step.factors, x);
}

Value InOwnUnits(const Preprocessing& preprocessing, const std::vector<int64_t>& entries, Value y) {
  const FloatStep& step = *preprocessing.of_responses;
  const int64_t count = std::ssize(step.means);
  const int64_t run =
      step.along == FloatStep::Along::kFirstAxis ? ElementCount(ToDims(*preprocessing.dims.responses)) / count : 1;
  FloatStep own = {FloatStep::Along::kLastAxis};
  for (const int64_t entry : entries) {
    own.means.push_back(step.means[entry / run % count]);
    own.factors.push_back(step.factors[entry / run % count]);
  }
  const Value flat = Reshape(y, {kBatch, std::ssize(entries)});
  return Reshape(flat / AlongSamples(own, own.factors, flat) + AlongSamples(own, own.means, flat), y.dims());
}

Value PreprocessedSamples(const Preprocessing& preprocessing, DType interface, DType model, ProgramBuilder& program) {
  Value samples = program.Read({variable::Input("samples"), {interface, Batched(ToDims(*preprocessing.dims.samples))}});
  samples = Cast(samples, std::max(interface, model));
  for (const FloatStep& step : preprocessing.of_samples) samples = Preprocessed(step, samples);
  if (!preprocessing.of_features) return samples;
  const Value standardized = Preprocessed(*preprocessing.of_features, samples);
  if (!IsPadded(preprocessing.dims, preprocessing.dims.samples)) return standardized;
  const Value lengths = Reshape(program.Read({variable::Input("lengths"), {DType::kF32, {kBatch, 1}}}), {kBatch});
  return Select(
      Iota(program.builder(), samples.type(), 1) < Broadcast(Cast(lengths, samples.dtype()), samples.dims(), {0}),
      standardized, samples);
}

class InferenceLowering {
 public:
  InferenceLowering(const Experiment& experiment, const Preprocessing& preprocessing, DType interface)
      : experiment_(experiment), preprocessing_(preprocessing), interface_(interface) {}

  Inference Lower(std::vector<std::string> layers, const Mesh& ranks) {
    Request request = {.data = preprocessing_.dims,
                       .mode = Mode::kTest,
                       .purpose = Purpose::kPredict,
                       .mesh = ranks,
                       .follows_callbacks = false};
    request.kept_layers =
        layers.empty() ? Provenance(LowerModel(experiment_, request).summary).DefaultOutputs() : std::move(layers);
    if (request.kept_layers.empty())
      throw Error(DocumentOf(experiment_).sources.Of(DocumentOf(experiment_).root.model()),
                  "no layer of the model predicts anything from the samples alone")
          .Hint("name the layers to compute");
    LoweredModel model = LowerModel(experiment_, request);
    inference_.summary = std::move(model.summary);
    KeepOnlyOutputs(model.forward, request.kept_layers);
    Wrap(model.forward);
    return std::move(inference_);
  }

 private:
  void KeepOnlyOutputs(Program& forward, const std::vector<std::string>& layers) {
    const Provenance provenance(inference_.summary);
    std::vector<ValueId> results;
    for (const std::string& name : layers) {
      const auto layer = static_cast<int>(std::ranges::find(inference_.summary.layers, name, &LayerInfo::name) -
                                          inference_.summary.layers.begin());
      const auto written = std::ranges::find(forward.writes, variable::Output(name), &Variable::name);
      if (written == forward.writes.end())
        throw Fail(layer, "cannot be predicted: it needs labels or responses, or their dims, which are not known");
      if (std::ranges::count(layers, name) > 1) throw Fail(layer, "is asked for twice");
      results.push_back(forward.function.results()[written - forward.writes.begin()]);
      counterparts_.push_back(provenance.CounterpartOf(layer));
      inference_.outputs.push_back(DescribeOutput(layer, counterparts_.back()));
    }
    forward.function.set_results(std::move(results));
    forward.function = RemoveDeadCode(forward.function);
  }

  InferenceOutput DescribeOutput(int layer, const Counterpart& counterpart) const {
    const LayerInfo& info = inference_.summary.layers[layer];
    InferenceOutput output = {info.name, info.outputs[0]};
    if (counterpart.field == Counterpart::Field::kLabels) {
      output.is_class_scores = preprocessing_.dims.labels == std::vector{ElementCount(output.dims)};
      if (output.is_class_scores) output.names = preprocessing_.classes;
    } else if (IsStandardized(counterpart) && counterpart.entries.empty()) {
      throw Fail(layer, "is compared with a function of the standardized responses, so its units cannot be restored")
          .Hint("compare it with the responses, or with a slice or a reshape of them");
    } else if (preprocessing_.dims.responses == std::vector<int64_t>{std::ssize(preprocessing_.responses)}) {
      for (const int64_t entry : counterpart.entries) output.names.push_back(preprocessing_.responses[entry]);
    }
    return output;
  }

  bool IsStandardized(const Counterpart& counterpart) const {
    return counterpart.field == Counterpart::Field::kResponses && preprocessing_.of_responses;
  }

  void Wrap(const Program& forward) {
    const Function& function = forward.function;
    const Users users = UsersOf(function);
    ProgramBuilder program;
    // The samples are read even if no output needs them, since they give the batch size.
    const Value samples = Cast(PreprocessedSamples(preprocessing_, interface_, inference_.summary.dtype, program),
                               inference_.summary.dtype);
    Rewriter inlined(function, program.builder());
    absl::flat_hash_set<std::string> names;
    for (size_t i = 0; i < forward.reads.size(); ++i) {
      const ValueId parameter = function.parameters()[i];
      const std::string& name = forward.reads[i].name;
      if (users[parameter].empty()) continue;
      if (name == variable::Input("labels") || name == variable::Input("responses"))
        throw Fail(function.definition(parameter).origin,
                   "gives targets, which an output needs and a prediction does not have")
            .Hint("ask for an earlier layer");
      inlined[parameter] =
          name == variable::Input("samples")
              ? samples
              : program.Read({name, forward.reads[i].type,
                              name.starts_with(variable::Input("")) ? Layout() : forward.reads[i].layout});
      names.insert(name);
    }
    for (const Instruction& instruction : function.instructions()) {
      CheckTakesSamplesApart(function, instruction);
      if (!instruction.Is(Opcode::kParameter)) inlined.Copy(instruction);
    }
    program.builder().set_origin(kNoOrigin);
    const Values results = inlined.Results();
    for (size_t i = 0; i < results.size(); ++i) {
      const Value value = IsStandardized(counterparts_[i])
                              ? InOwnUnits(preprocessing_, counterparts_[i].entries,
                                           Cast(results[i], std::max(interface_, results[i].dtype())))
                              : results[i];
      program.Write(variable::Output(inference_.outputs[i].layer), Cast(value, interface_));
    }
    inference_.program = program.Finish();
    inference_.program.hints = forward.hints;
    for (const WeightsInfo& weights : inference_.summary.weights) {
      if (names.contains(weights.variable().name)) inference_.weights.push_back(weights);
    }
  }

  // Otherwise a result would depend on how the caller happens to batch the samples.
  void CheckTakesSamplesApart(const Function& function, const Instruction& instruction) const {
    const auto has_batch = [&](ValueId value) { return BatchAxis(function.type(value).dims).has_value(); };
    const bool sums_samples = !HasBody(instruction.opcode) && std::ranges::any_of(instruction.operands, has_batch) &&
                              !has_batch(instruction.result());
    if (sums_samples || instruction.Is(Opcode::kBatchSize) || IsCollective(instruction.opcode))
      throw Fail(instruction.origin, "works across the samples of a mini-batch, which a prediction cannot");
  }

  Error Fail(int layer, const std::string& complaint) const {
    return FailAtLayer(experiment_, inference_.summary, layer, complaint);
  }

  const Experiment& experiment_;
  const Preprocessing& preprocessing_;
  DType interface_;
  Inference inference_;
  std::vector<Counterpart> counterparts_;  // Of each output.
};

}  // namespace

Inference LowerForInference(const Experiment& experiment, const Preprocessing& preprocessing,
                            std::vector<std::string> layers, DType interface, const Mesh& ranks) {
  return InferenceLowering(experiment, preprocessing, interface).Lower(std::move(layers), ranks);
}

Layout LayoutOfInterface(const Inference& inference, const std::string& variable) {
  const ModelSummary& summary = inference.summary;
  if (variable == variable::Input("samples") || variable == kVectorJacobianProduct) {
    const auto found = summary.input_layouts.find("samples");
    Placements cuts = (found == summary.input_layouts.end() ? Layout() : found->second).For(summary.mesh.AxisCount());
    std::ranges::replace(cuts, Placement::Cut(0), Placement());
    return Layout(cuts);
  }
  for (const InferenceOutput& output : inference.outputs) {
    if (variable != variable::Output(output.layer) && variable != FactorsOf(output.layer)) continue;
    const auto layer =
        static_cast<int>(std::ranges::find(summary.layers, output.layer, &LayerInfo::name) - summary.layers.begin());
    const auto hint = inference.program.hints.find(std::pair(layer, Batched(output.dims)));
    if (hint != inference.program.hints.end()) return hint->second;
  }
  return Distribution::kReplicated;
}

Error FailAtLayer(const Experiment& experiment, const ModelSummary& summary, int origin, const std::string& complaint) {
  if (origin == kNoOrigin) return Error({}, "the model " + complaint);
  const LayerInfo& layer = summary.layers[origin];
  return LayerError(DocumentOf(experiment).sources.Of(*layer.message), *layer.message, layer.name, complaint);
}

}  // namespace weft::compiler
