#include "compiler/model/layers/lower_model.h"

#include <ranges>

#include "base/dims.h"
#include "base/spelling.h"
#include "compiler/autodiff/excerpt.h"
#include "compiler/model/layers/check_model.h"
#include "compiler/model/layers/external.h"
#include "compiler/model/layers/idle_hints.h"
#include "compiler/model/layers/layer_cuts.h"
#include "compiler/model/layers/marks.h"
#include "compiler/model/layers/own_units.h"
#include "compiler/model/layers/settle_rows.h"
#include "compiler/model/layers/weights_settings.h"
#include "compiler/model/structure/averaging.h"
#include "compiler/model/structure/kfac_settings.h"
#include "compiler/model/structure/lbfgs_settings.h"
#include "compiler/model/structure/moving_average.h"
#include "compiler/model/structure/slice_points.h"
#include "proto/document.h"
#include "proto/float64.h"
#include "proto/named_inputs.h"
#include "proto/reflection.h"

namespace weft::compiler {
namespace {

namespace pb = lbann_data;
using ir::Value;

// A use of a layer by the objective or a metric. As in LBANN, it counts as one more child.
struct Evaluation {
  int layer, slot;
  size_t total;  // See `variable::Total`.
  double scale;
};

// Training acts on each rank's replicas, and every other step on their mean.
std::optional<ir::Layout> LayoutUnderAveraging(const proto::Document& document, const Request& request) {
  if (document.root.trainer().averaging_case() == pb::Trainer::AVERAGING_NOT_SET) return std::nullopt;
  return request.purpose == Purpose::kTrain && request.knows_mesh && request.mesh.ranks > 1
             ? ir::Layout{ir::Distribution::kVarying}
             : ir::Layout{};
}

void CheckNamedInputs(const proto::Document& document, const DataDims& data) {
  const std::vector<NamedInput> inputs = proto::NamedInputsOf(document);
  if (inputs.empty() || !data.samples || proto::FitsDims(*data.samples, proto::SampleDimsOf(inputs))) return;
  const auto has_parts = [](const pb::Layer& layer) { return !layer.input().part().empty(); };
  throw Error(document.sources.Of(*std::ranges::find_if(document.root.model().layer(), has_parts)),
              absl::StrCat("the model takes ", proto::DescribeInputs(inputs),
                           ", but each sample of the data has the dims ", DescribeDims(*data.samples)))
      .Hint(inputs.size() > 1
                ? "give a .npz archive with an array for each name, or rows with one input after the other"
                : "the first axis of an array counts its samples");
}

// What is known before any layer is lowered.
ModelSummary StartOfSummary(const proto::Document& document, const DataDims& data) {
  proto::CheckFloat64(document);
  CheckNamedInputs(document, data);
  ModelSummary summary;
  summary.warnings = proto::WarningsOfRoundedFields(document);
  summary.dtype = proto::IsFloat64(document) ? ir::DType::kF64 : ir::DType::kF32;
  summary.labels_are_factors = data.labels_are_factors;
  return summary;
}

// Empty if there is no advice.
std::string HowToGetField(const std::string& reader, const std::string& field) {
  if (field == "label_reconstruction") return "an hdf5 reader gives it with hdf5_hyperslab_labels";
  const bool is_labels = field == "labels";
  if (reader == "synthetic") return is_labels ? "set num_labels" : "set synth_response_dimensions, and no num_labels";
  if (reader == "hdf5_data_reader") return absl::StrCat("set enable_", field, ", and pack datasets as ", field);
  if (reader == "jag_conduit") return is_labels ? "" : "list them as dependent in data_set_metadata";
  if (reader == "points") return "they come from a table: set data_filename and columns { responses }";
  if (reader == "merge_features") return "they are the first column of label_filename";
  if (reader != "numpy") return "";
  return absl::StrCat("the last column is the ", field, " if only disable_", is_labels ? "responses" : "labels",
                      " is set");
}

class ModelLowering {
 public:
  ModelLowering(const proto::Document& document, const ExternalDefinitions* externals, const Request& request)
      : document_(document),
        request_(request),
        summary_(StartOfSummary(document, request.data)),
        graph_(model(), document.sources, summary_.warnings),
        splitting_(document, request.mesh),
        cuts_(graph_, splitting_),
        weights_(graph_.weights(), &DefaultOptimizer(document), document.sources, &splitting_,
                 LayoutUnderAveraging(document, request), summary_.dtype),
        context_{program_,           weights_,
                 document.sources,   request.data,
                 request.mode,       summary_.warnings,
                 externals,          request.knows_mesh ? std::optional(splitting_.mesh()) : std::nullopt,
                 request.batch_size, &graph_},
        callbacks_(EffectsOf(ListCallbacks(document, request.follows_callbacks), document.sources)),
        effects_(EffectsOnLayers(callbacks_, graph_)),
        needs_gradient_(graph_.nodes().size()) {
    summary_.mesh = splitting_.mesh();
    summary_.ranks_per_sample = context_.ranks_per_sample = splitting_.ranks_per_sample();
    context_.holds_statistics = request.purpose == Purpose::kAccumulate;
    for (const LayerNode& node : graph_.nodes()) {
      child_counts_.push_back(static_cast<int>(node.children.size()));
      summary_.layers.push_back({node.name, TypeName(*node.message), {}, node.message, node.parents, node.children});
    }
    outputs_.resize(graph_.nodes().size(), Value());
    FindEvaluations();
    ReadKfac();
    FindDispensableLayers();
    // The totals take the first results now, and their values once the layers are lowered.
    for (size_t i = 0; i <= summary_.metrics.size(); ++i) {
      program_.Write(Total(i), program_.builder().Constant(Total(i).type, 0));
    }
  }

  // A layer that reads a field which the data lacks is an error if `needs_data`, and otherwise has no output.
  void LowerLayers(bool needs_data) {
    for (const int layer : graph_.order()) {
      LayerSite site = SiteOf(layer);
      CheckLayer(site, document_.sources);
      const bool awaits_hint = graph_.nodes()[layer].hint >= 0 && !site.hint_dims;
      if (awaits_hint || std::ranges::any_of(site.inputs, [](const auto& input) { return !input.value; })) continue;
      program_.builder().set_origin(layer);
      if (request_.checks_finite) TapErrorSignals(layer, site);
      probes_.layer = layer;
      context_.probes = is_probed_[layer] ? &probes_ : nullptr;
      outputs_[layer] = LowerUnlessUnfit(layer, site);
      if (!outputs_[layer].values[0] && needs_data) throw MissingField(site);
      if (request_.mode == Mode::kTraining) MixUp(layer);
      MarkForDerivatives(graph_, layer, document_.sources, outputs_[layer]);
      Summarize(layer);
      cuts_.Add(layer, site, outputs_[layer], !summary_.layers[layer].weights.empty());
    }
  }

  LoweredModel Finish() {
    std::vector<Value> totals(summary_.metrics.size() + 1);
    if (request_.purpose == Purpose::kPredict) evaluations_.clear();
    for (const auto& [layer, slot, total, scale] : evaluations_) {
      program_.builder().set_origin(layer);
      const Value sum = scale * ir::SumAll(ir::Cast(outputs_[layer].ForChild(slot), ir::DType::kF64));
      totals[total] = ir::AddPresent(totals[total], sum);
      program_.Write(Total(total), totals[total]);
      if (request_.keeps_terms && total == 0) program_.Write(variable::Term(summary_.evaluated.size()), sum);
      summary_.evaluated.push_back(layer);
    }
    for (const auto& [path, total] : in_own_units_) {
      program_.builder().set_origin(path.back());
      const Value errors = ErrorInOwnUnits(path, context_, [&](int layer) { return SiteOf(layer); });
      program_.Write(Total(total), ir::SumAll(ir::Cast(errors, ir::DType::kF64)));
    }
    for (const std::string& name : request_.kept_layers) Keep(graph_.Find(name, {}, "a layer to keep"));
    if (request_.checks_finite) {
      for (const int layer : graph_.order()) Keep(layer);
    }
    WarnOfStandardizedDerivatives();
    summary_.weights = weights_.all();
    summary_.order = graph_.order();
    ApplyWeightsGroups(document_, /*is_complete=*/request_.purpose != Purpose::kPredict, summary_);
    ApplyPytorchInitialization(document_, summary_);
    MarkAveragedWeights(document_, summary_.weights);
    std::ranges::move(NoticesOfIdleHints(summary_, splitting_, document_.sources),
                      std::back_inserter(summary_.warnings));
    MarkWeights(callbacks_, effects_, summary_);
    Program forward = program_.Finish();
    forward.hints = cuts_.hints();
    summary_.input_layouts = cuts_.CutInputs(request_.data, forward.reads);
    forward.function = RemoveMarks(forward.function);
    forward.function = SettleRows(forward, request_, [&](int layer, const std::string& complaint) {
      const LayerNode& node = graph_.nodes()[layer];
      return LayerError(document_.sources.Of(*node.message), *node.message, node.name, complaint);
    });
    ListSolvers(forward.function);
    return {std::move(forward), std::move(summary_), std::move(probes_.uses)};
  }

 private:
  const pb::Model& model() const { return document_.root.model(); }
  Variable Total(size_t index) const { return variable::Total(context_.mode, index); }

  void ReadKfac() {
    const std::optional<KfacSettings> kfac = KfacSettings::Read(document_);
    is_probed_.assign(graph_.nodes().size(),
                      kfac && request_.purpose == Purpose::kTrain && request_.mode == Mode::kTraining);
    if (!kfac) return;
    const std::string place = kfac->position.ToString();
    for (const std::string& field : kfac->idle_fields)
      summary_.warnings.push_back(absl::StrCat(place, ": notice: ", field, " in KFAC has no effect"));
    for (const std::string& name : kfac->disabled_layers) {
      // LBANN ignores unknown names, and its own scripts have some.
      const auto found = std::ranges::find(graph_.nodes(), name, &LayerNode::name);
      if (found == graph_.nodes().end()) {
        summary_.warnings.push_back(
            absl::StrCat(place, ": warning: disable_layers names ", Quoted(name), ", which is no layer"));
      } else {
        is_probed_[found - graph_.nodes().begin()] = false;
      }
    }
  }

  // Only where the backward pass goes anyway: a signal that reaches no weights may well be infinite.
  void TapErrorSignals(int layer, LayerSite& site) {
    for (size_t i = 0; i < site.inputs.size(); ++i) {
      const bool is_marked = IsDerivative(site.message) && i == kParentDifferentiatedBy;
      if (is_marked || !needs_gradient_[graph_.nodes()[layer].parents[i]]) continue;
      Value& input = site.inputs[i].value;
      input = input + program_.Read({variable::ErrorSignal(site.name, i), input.type()});
    }
  }

  void WarnOfStandardizedDerivatives() {
    const auto standardizes = [](const pb::Reader& reader) {
      return reader.standardize_features() || reader.standardize_responses();
    };
    const auto layer = std::ranges::find_if(model().layer(), IsDerivative);
    if (layer == model().layer().end() || std::ranges::none_of(document_.root.data_reader().reader(), standardizes))
      return;
    summary_.warnings.push_back(
        absl::StrCat(document_.sources.Of(*layer).ToString(), ": warning: ", DescribeLayer(*layer),
                     " works on standardized data, so its result is not in the data's own units"));
  }

  void FindDispensableLayers() {
    if (request_.purpose != Purpose::kPredict || request_.kept_layers.empty()) return;
    for (LayerInfo& info : summary_.layers)
      info.is_dispensable = std::ranges::count(request_.kept_layers, info.name) == 0;
    for (const int layer : std::views::reverse(graph_.order())) {
      if (summary_.layers[layer].is_dispensable) continue;
      for (const int parent : graph_.nodes()[layer].parents) summary_.layers[parent].is_dispensable = false;
      if (const int hint = graph_.nodes()[layer].hint; hint >= 0) summary_.layers[hint].is_dispensable = false;
    }
  }

  // A loss may fix sizes that a prediction does not have. Such a layer is left without an output.
  Outputs LowerUnlessUnfit(int layer, const LayerSite& site) const try {
    return LowerLayer(site, context_);
  } catch (const Error&) {
    if (!summary_.layers[layer].is_dispensable) throw;
    return Value();
  }

  void MixUp(int layer) {
    for (const int callback : effects_[layer].mixups) {
      for (Value& output : outputs_[layer].values) output = MixSamples(output, callback, request_.batch_size, program_);
    }
  }

  void Summarize(int layer) {
    LayerInfo& info = summary_.layers[layer];
    for (const Value output : outputs_[layer].values) {
      if (!output) continue;
      info.outputs.push_back(SampleDims(output));
      info.dtype = output.dtype();
    }
    if (info.message->has_input()) summary_.fields_read.insert(StoredField(info.message->input().data_field()));
    info.has_output_per_child = outputs_[layer].is_per_child;
    if (info.message->has_slice()) info.slice_points = SlicePointsOf(info.message->slice(), request_.data);
    info.weights = weights_.TakeUses();
    needs_gradient_[layer] =
        std::ranges::any_of(info.weights, [&](size_t i) { return weights_.all()[i].optimizer != nullptr; }) ||
        std::ranges::any_of(info.parents, [&](int parent) -> bool { return needs_gradient_[parent]; });
  }

  void ListSolvers(const ir::Function& forward) {
    for (const ir::Instruction& instruction : forward.instructions()) {
      if (const auto* scan = instruction.attributes.Find<ir::ParallelScanAttr>())
        summary_.solvers.push_back({instruction.origin, scan->forward.tolerance, scan->adjoint.tolerance});
    }
  }

  void Keep(int layer) {
    const ir::Values& outputs = outputs_[layer].values;
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (outputs[i]) program_.Write(variable::Output(summary_.layers[layer].name, i), outputs[i]);
    }
  }

  void FindEvaluations() {
    const auto add = [&](const auto& use, const std::string& role, size_t total, double scale) {
      const int layer = graph_.Find(use.layer(), document_.sources.Of(use, "layer"), role);
      evaluations_.push_back({layer, child_counts_[layer]++, total, scale});
    };
    for (const auto& term : model().objective_function().layer_term()) {
      add(term, "a term of the objective", 0, ScaleOf(term, document_.sources));
    }
    for (const pb::Metric& metric : model().metric()) {
      // The host adds its values to the total. A step without callbacks has nobody to do so.
      if (metric.has_python_metric()) {
        if (request_.follows_callbacks) summary_.metrics.push_back({metric.python_metric().name(), ""});
        continue;
      }
      if (!metric.has_layer_metric()) {
        const proto::Field* type = proto::ChosenField(metric);
        throw Error(document_.sources.Of(metric),
                    type == nullptr ? "the metric has no type" : absl::StrCat(type->name(), " is not supported"));
      }
      const auto& of_layer = metric.layer_metric();
      summary_.metrics.push_back({of_layer.name().empty() ? of_layer.layer() : of_layer.name(), of_layer.unit()});
      add(of_layer, "the metric " + Quoted(summary_.metrics.back().name), summary_.metrics.size(), 1);
    }
    if (request_.follows_callbacks && request_.purpose != Purpose::kPredict && StandardizesResponses(document_))
      FindMetricsInOwnUnits();
  }

  // They come last, so that the declared metrics keep their places in a checkpoint.
  void FindMetricsInOwnUnits() {
    for (const Evaluation& evaluation : evaluations_) {
      std::vector<int> path = evaluation.total > 0 ? PathFromResponses(graph_, evaluation.layer) : std::vector<int>();
      if (path.empty()) continue;
      const auto [name, unit] = summary_.metrics[evaluation.total - 1];
      summary_.metrics.push_back({name + " in own units", unit});
      in_own_units_.emplace_back(std::move(path), summary_.metrics.size());
    }
  }

  LayerSite SiteOf(int layer) const {
    LayerSite site = SiteInGraph(graph_, layer, outputs_, document_.sources);
    site.child_count = child_counts_[layer];
    site.effects = effects_[layer];
    site.matrix_cut = cuts_.MatrixCutOf(layer);
    return site;
  }

  Error MissingField(const LayerSite& site) const {
    const std::string& field = site.message.input().data_field();
    Error error = LayerError(document_.sources.Of(site.message), site.message, site.name,
                             absl::StrCat("reads ", field, ", but the data has none"));
    const auto& readers = document_.root.data_reader().reader();
    if (readers.empty()) return std::move(error).Hint("add a data_reader");
    if (field == "lengths")
      return std::move(error).Hint("a csv reader gives lengths if it has a series column and no window");
    const std::string& name = readers[0].name();
    return std::move(error)
        .Note(document_.sources.Of(readers[0]), absl::StrCat("the data comes from this ", name, " reader"))
        .Hint(HowToGetField(name, field));
  }

  const proto::Document& document_;
  const Request& request_;
  ModelSummary summary_;
  LayerGraph graph_;
  Splitting splitting_;
  LayerCuts cuts_;
  WeightsTable weights_;
  ProgramBuilder program_;
  ModelContext context_;
  StepEffects callbacks_;
  std::vector<LayerEffects> effects_;
  std::vector<bool> needs_gradient_, is_probed_;
  Probes probes_;
  std::vector<int> child_counts_;
  std::vector<Evaluation> evaluations_;
  std::vector<std::pair<std::vector<int> /*path*/, size_t /*total*/>> in_own_units_;
  std::vector<Outputs> outputs_;
};

}  // namespace

double ScaleOf(const proto::Message& term, const proto::SourceMap& sources) {
  const double scale = proto::InRange(term, "scale_factor", proto::kFinite, sources);
  return scale == 0 ? 1 : scale;
}

LoweredModel LowerModel(const Experiment& experiment, const Request& request) {
  const ExternalDefinitions none;
  ModelLowering lowering(DocumentOf(experiment), ExternalsOf(experiment) ? ExternalsOf(experiment).get() : &none,
                         request);
  lowering.LowerLayers(/*needs_data=*/request.purpose != Purpose::kPredict);
  return lowering.Finish();
}

void CheckModel(const Experiment& experiment, const DataDims& data) {
  const Request request = {.data = data, .mode = Mode::kTest, .knows_mesh = false};
  Averaging::Read(DocumentOf(experiment), std::nullopt);
  LbfgsSettings::Read(DocumentOf(experiment));
  ModelLowering(DocumentOf(experiment), ExternalsOf(experiment).get(), request).LowerLayers(/*needs_data=*/false);
}

}  // namespace weft::compiler
