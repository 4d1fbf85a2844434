#include "compiler/layers/lower_model.h"

#include "compiler/check_model.h"
#include "compiler/layers/registry.h"
#include "proto/document.h"
#include "proto/reflection.h"
#include "proto/spelling.h"

namespace weft::compiler {
namespace {

namespace pb = lbann_data;
using ir::Value;
using proto::Quoted;

// A use of a layer by the objective or a metric. As in LBANN, it counts as one more child.
struct Evaluation {
  int layer, slot;
  size_t total;  // See `variable::Total`.
  double scale;
};

class ModelLowering {
 public:
  ModelLowering(const proto::Document& document, const DataDims& data, Mode mode)
      : document_(document),
        graph_(model(), document.sources, summary_.warnings),
        weights_(graph_.weights(), &document.root.optimizer(), document.sources),
        context_{program_, weights_, document.sources, data, mode, summary_.warnings} {
    for (const LayerNode& node : graph_.nodes()) {
      child_counts_.push_back(static_cast<int>(node.children.size()));
      summary_.layers.push_back({node.name, TypeName(*node.message), {}});
    }
    outputs_.resize(graph_.nodes().size(), Value());
    if (model().amp().enabled()) {
      throw Error(document.sources.Of(model(), "amp"), "amp is not supported").Hint("remove it to train in fp32");
    }
    FindEvaluations();
    // The totals take the first results now, and their values once the layers are lowered.
    for (size_t i = 0; i <= summary_.metrics.size(); ++i) {
      program_.Write(Total(i), program_.builder().Constant(Total(i).type, 0));
    }
  }

  // A layer that reads a field which the data lacks is an error if `needs_data`, and otherwise has no output.
  void LowerLayers(bool needs_data) {
    for (const int layer : graph_.order()) {
      const LayerSite site = SiteOf(layer);
      CheckLayer(site, document_.sources);
      const bool awaits_hint = graph_.nodes()[layer].hint >= 0 && !site.hint_dims;
      if (awaits_hint || std::ranges::any_of(site.inputs, [](const auto& input) { return !input.value; })) continue;
      program_.builder().set_origin(layer);
      outputs_[layer] = LowerLayer(site, context_);
      if (!outputs_[layer].values[0] && needs_data) throw MissingField(site);
      for (const Value output : outputs_[layer].values) {
        if (output) summary_.layers[layer].outputs.push_back(SampleDims(output));
      }
    }
  }

  LoweredModel Finish(const std::vector<std::string>& kept_layers) {
    std::vector<Value> totals(summary_.metrics.size() + 1);
    for (const auto& [layer, slot, total, scale] : evaluations_) {
      program_.builder().set_origin(layer);
      totals[total] = ir::AddPresent(totals[total], scale * ir::SumAll(ir::Cast(Output(layer, slot), ir::DType::kF64)));
      program_.Write(Total(total), totals[total]);
    }
    for (const std::string& name : kept_layers) {
      program_.Write(variable::Output(name), Output(graph_.Find(name, {}, "a layer to keep"), 0));
    }
    summary_.weights = weights_.all();
    return {program_.Finish(), std::move(summary_)};
  }

 private:
  const pb::Model& model() const { return document_.root.model(); }
  Variable Total(size_t index) const { return variable::Total(context_.mode, index); }

  Value Output(int layer, int slot) const {
    const Outputs& outputs = outputs_[layer];
    return outputs.values.at(outputs.is_per_child ? slot : 0);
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
      if (!metric.has_layer_metric()) {
        const proto::Field* type = proto::ChosenField(metric);
        throw Error(document_.sources.Of(metric),
                    type == nullptr ? "the metric has no type" : absl::StrCat(type->name(), " is not supported"));
      }
      const auto& of_layer = metric.layer_metric();
      summary_.metrics.push_back({of_layer.name().empty() ? of_layer.layer() : of_layer.name(), of_layer.unit()});
      add(of_layer, "the metric " + Quoted(summary_.metrics.back().name), summary_.metrics.size(), 1);
    }
  }

  LayerSite SiteOf(int layer) const {
    const LayerNode& node = graph_.nodes()[layer];
    LayerSite site = {*node.message, node.name, {}, node.weights, {}, child_counts_[layer]};
    for (const int parent : node.parents) {
      const LayerInfo& source = summary_.layers[parent];
      site.inputs.push_back({Output(parent, graph_.ChildSlot(parent, layer)),
                             absl::StrCat(source.type, " ", Quoted(source.name)),
                             document_.sources.Of(*graph_.nodes()[parent].message)});
    }
    if (node.hint >= 0) site.hint = Output(node.hint, 0);
    if (site.hint) site.hint_dims = SampleDims(site.hint);
    return site;
  }

  Error MissingField(const LayerSite& site) const {
    const std::string& field = site.message.input().data_field();
    Error error(document_.sources.Of(site.message),
                absl::StrCat(DescribeLayer(site.message, site.name), " reads ", field, ", but the data has none"));
    const auto& readers = document_.root.data_reader().reader();
    if (readers.empty()) return std::move(error).Hint("add a data_reader");
    const std::string& name = readers[0].name();
    const bool is_labels = field == "labels";
    std::string hint;
    if (name == "synthetic") hint = is_labels ? "set num_labels" : "set synth_response_dimensions, and no num_labels";
    if (name == "numpy")
      hint = absl::StrCat("the last column is the ", field, " if only disable_", is_labels ? "responses" : "labels",
                          " is set");
    return std::move(error)
        .Note(document_.sources.Of(readers[0]), absl::StrCat("the data comes from this ", name, " reader"))
        .Hint(field == "label_reconstruction" ? "" : hint);
  }

  const proto::Document& document_;
  ModelSummary summary_;
  LayerGraph graph_;
  WeightsTable weights_;
  ProgramBuilder program_;
  ModelContext context_;
  std::vector<int> child_counts_;
  std::vector<Evaluation> evaluations_;
  std::vector<Outputs> outputs_;
};

}  // namespace

double ScaleOf(const proto::Message& term, const proto::SourceMap& sources) {
  const double scale = proto::InRange(term, "scale_factor", proto::kFinite, sources);
  return scale == 0 ? 1 : scale;
}

LoweredModel LowerModel(const Experiment& experiment, const DataDims& data, Mode mode,
                        const std::vector<std::string>& kept_layers) {
  ModelLowering lowering(experiment.document(), data, mode);
  lowering.LowerLayers(/*needs_data=*/true);
  return lowering.Finish(kept_layers);
}

void CheckModel(const Experiment& experiment, const DataDims& data) {
  ModelLowering(experiment.document(), data, Mode::kTest).LowerLayers(/*needs_data=*/false);
}

}  // namespace weft::compiler
