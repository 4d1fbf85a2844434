#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>

#include "compiler/model/structure/callback_effects.h"
#include "proto/document.h"
#include "proto/reflection.h"
#include "runtime/engine/weights_layout.h"
#include "runtime/training/callbacks/hidden_layers.h"
#include "runtime/training/callbacks/registry.h"

namespace weft::runtime {
namespace {

// LBANN's display name for a layer's field in the schema.
std::string DisplayName(const std::string& type) {
  // The longest match wins, so a whole name overrules the rules for words.
  return absl::StrReplaceAll(type, {{"_", " "},
                                    {"batchwise_reduce_sum", "batch-wise reduce-sum"},
                                    {"bernoulli", "Bernoulli"},
                                    {"channelwise", "channel-wise"},
                                    {"channelwise_fully_connected", "channel-wise fully-connected"},
                                    {"elu", "ELU"},
                                    {"entrywise", "entry-wise"},
                                    {"gaussian", "Gaussian"},
                                    {"gru", "GRU"},
                                    {"hadamard", "Hadamard"},
                                    {"l1_norm", "L1 norm"},
                                    {"l2_norm2", "L2 norm"},
                                    {"local_response_normalization", "LRN"},
                                    {"lstm", "LSTM"},
                                    {"matmul", "matrix multiply"},
                                    {"mini_batch", "mini-batch"},
                                    {"one_hot", "one-hot"},
                                    {"operator_layer", "operator"},
                                    {"relu", "ReLU"},
                                    {"scale_bias", "scale/bias"},
                                    {"selu", "selu"},
                                    {"stop_gradient", "stop_gradient"},
                                    {"top_k_categorical_accuracy", "top-k accuracy"},
                                    {"weights_layer", "weights"}});
}

std::string Shape(const ir::Dims& dims) { return absl::StrJoin(dims, "x"); }
const char* TypeName(ir::DType dtype) { return dtype == ir::DType::kF64 ? "double" : "float"; }

// A choice such as an optimizer, as its type and the fields that are set. Lists of values are left out.
std::string Summary(const proto::Message& choice) {
  const proto::Field& type = *proto::ChosenField(choice);
  const proto::Message& settings = proto::Child(choice, type);
  const std::string fields = type.name() == "value_initializer" ? "" : settings.ShortDebugString();
  return absl::StrCat(type.name(), fields.empty() ? "" : " { " + fields + " }");
}

class ModelDescription final : public Callback {
 public:
  ModelDescription(Job& job, std::string model)
      : Callback(job),
        model_(std::move(model)),
        summary_(job.engine().summary()),
        layers_(WithHiddenLayers(summary_)) {}

  void OnTrainingBegin() override {
    const std::vector<int> order = Order();
    job_.log() << "\n" << model_ << "\n";
    Heading("Layer topology:");
    for (const int layer : order) Topology(layer);
    Heading("Layer details:");
    for (const int layer : order) Details(layer);
    Heading("Weights:");
    for (const size_t i : compiler::SelectWeights(summary_.weights, {}, {})) Details(summary_.weights[i]);
    Heading("Callbacks:");
    for (const Settings* callback : compiler::ListCallbacks(DocumentOf(job_.engine().experiment())))
      Line(2, proto::ChosenField(*callback)->name());
    job_.log() << "\n" << std::flush;
  }

 private:
  // Input layers first, and each hidden layer straight after its parent.
  std::vector<int> Order() const {
    std::vector<int> order;
    const auto visit = [&](int layer, const auto& again) -> void {
      order.push_back(layer);
      for (const int child : layers_[layer].children) {
        if (layers_[child].declared == nullptr) again(child, again);
      }
    };
    for (const int layer : summary_.order) visit(layer, visit);
    std::vector<int> inputs, others;
    for (const int layer : order) (layers_[layer].type == "input" ? inputs : others).push_back(layer);
    return ir::Joined(inputs, others);
  }

  void Heading(const char* title) { job_.log() << "\n  " << title << "\n"; }
  void Line(size_t level, const auto&... pieces) {
    job_.log() << absl::StrCat(std::string(2 * level, ' '), pieces..., "\n");
  }

  std::string Title(int layer) const {
    return absl::StrCat(layers_[layer].name, " (", DisplayName(layers_[layer].type), ")");
  }

  WiredLayer::Source Edge(int parent, int child) const {
    const std::vector<int>& children = layers_[parent].children;
    return layers_[parent].outputs[std::ranges::find(children, child) - children.begin()];
  }

  // Joins `format(other layer, shape of the edge)` over the parents or the children.
  std::string Edges(int layer, bool to_children,
                    absl::FunctionRef<std::string(const WiredLayer&, std::string)> format) const {
    std::vector<std::string> edges;
    for (const int other : to_children ? layers_[layer].children : layers_[layer].parents) {
      const auto [source, output] = to_children ? layers_[layer].outputs[edges.size()] : Edge(other, layer);
      edges.push_back(format(layers_[other], Shape(source->outputs[output])));
    }
    return absl::StrJoin(edges, ", ");
  }

  void Topology(int layer) {
    const auto edge = [](const WiredLayer& other, const std::string& shape) {
      return absl::StrCat(other.name, " (", shape, ")");
    };
    Line(2, Title(layer), ": {", Edges(layer, false, edge), "} -> {", Edges(layer, true, edge), "}");
  }

  void Details(int index) {
    const WiredLayer& layer = layers_[index];
    Line(2, Title(index));
    for (const bool to_children : {false, true}) {
      const std::string edges = Edges(index, to_children, [&](const WiredLayer& other, const std::string& shape) {
        return absl::StrCat(shape, to_children ? " (to " : " (from ", DisplayName(other.type), " layer \"", other.name,
                            "\")");
      });
      if (!edges.empty()) Line(3, to_children ? "Output" : "Input", " dimensions: ", edges);
    }
    const compiler::LayerInfo& info =
        layer.declared != nullptr ? *layer.declared : *Edge(layer.parents[0], index).layer;
    if (layer.declared != nullptr && !info.weights.empty()) {
      Line(3, "Weights: ", absl::StrJoin(info.weights, ", ", [&](std::string* text, size_t i) {
             absl::StrAppend(text, summary_.weights[i].name, " (", Shape(UserDims(AsInLbann(summary_.weights[i]))),
                             ")");
           }));
    }
    Line(3, "Data layout: data-parallel");
    Line(3, "Device: ", job_.engine().backend().target().backend == compiler::Backend::kCuda ? "GPU" : "CPU");
    Line(3, "Data type: ", TypeName(info.dtype));
    if (layer.declared != nullptr && info.message->freeze()) Line(3, "Frozen");
  }

  void Details(const compiler::WeightsInfo& weights) {
    Line(2, weights.name);
    Line(3, "Dimensions: ", Shape(UserDims(AsInLbann(weights))));
    Line(3, "Data type: ", TypeName(weights.type.dtype));
    if (weights.frozen) Line(3, "Frozen");
    if (weights.optimizer != nullptr) Line(3, "Optimizer: ", Summary(*weights.optimizer));
    Line(3, "Initializer: ", Summary(*weights.initializer));
  }

  std::string model_;
  const compiler::ModelSummary& summary_;
  std::vector<WiredLayer> layers_;
};

WEFT_CALLBACK(PrintModelDescription) { return FactoryOf<ModelDescription>(context.ModelName()); }

}  // namespace
}  // namespace weft::runtime
