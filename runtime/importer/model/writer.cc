#include "runtime/importer/model/writer.h"

#include <absl/container/flat_hash_set.h>
#include <absl/strings/ascii.h>
#include <google/protobuf/text_format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <numeric>
#include <ranges>

#include "base/check.h"
#include "proto/document.h"
#include "proto/layer_type.h"
#include "proto/named_inputs.h"

namespace weft::importer {
namespace {

namespace pb = lbann_data;
using Layers = pb::Layer;

// Larger constants go into the file of weights.
constexpr size_t kMostListed = 1024;

// Names that can stand in a list, each given once.
class NamePool {
 public:
  std::string Take(std::string wish) {
    const auto is_unfit = [](char c) { return !absl::ascii_isgraph(c); };
    std::ranges::replace_if(wish, is_unfit, '_');
    if (wish.empty()) wish = "unnamed";
    int& count = counts_[wish];
    std::string name = wish;
    while (!taken_.insert(name).second) name = absl::StrCat(wish, "_", ++count + 1);
    return name;
  }

 private:
  absl::flat_hash_set<std::string> taken_;
  absl::flat_hash_map<std::string, int> counts_;
};

// How the layers read a node.
struct Uses {
  bool as_value = false, as_weights = false, as_table = false;
  bool outputs_first = false, inputs_first = false;  // As the matrix of a fully connected layer.

  bool IsLive() const { return as_value || as_weights; }
  bool AsMatrix() const { return as_table || outputs_first || inputs_first; }
  // Whether weft has to hold the matrix as the file does, and not transposed as it would prefer.
  bool KeepsLayout() const { return as_table || inputs_first || as_value; }
};

std::optional<bool> TransposesMatrix(const Node& layer) {
  if (const auto* dense = layer.As<Layers::FullyConnected>()) return dense->transpose();
  if (const auto* dense = layer.As<Layers::ChannelwiseFullyConnected>()) return dense->transpose().value();
  return std::nullopt;
}

// Writes a float as 0.9, and not as the 0.89999997615814209 that it is.
void ShortenFloats(proto::Message& message) {
  const google::protobuf::Reflection& fields = *message.GetReflection();
  for (const proto::Field* field : proto::SetFields(message)) {
    if (field->is_repeated()) continue;
    if (field->cpp_type() == proto::Field::CPPTYPE_MESSAGE) ShortenFloats(*fields.MutableMessage(&message, field));
    if (field->cpp_type() != proto::Field::CPPTYPE_DOUBLE) continue;
    double number = fields.GetDouble(message, field);
    if (static_cast<float>(number) != number) continue;
    std::array<char, 32> text{};
    std::from_chars(
        text.data(),
        std::to_chars(text.begin(), text.end(), static_cast<float>(number), std::chars_format::scientific).ptr, number);
    fields.SetDouble(&message, field, number);
  }
}

class ModelWriter {
 public:
  ModelWriter(const Network& network, const std::vector<NamedNode>& outputs, Style style)
      : nodes_(network.nodes()),
        style_(std::move(style)),
        uses_(nodes_.size()),
        names_(nodes_.size()),
        weights_names_(nodes_.size()) {
    for (const auto& [name, node] : outputs) MarkAsValue(node);
    for (const Node& node : std::views::reverse(nodes_)) {
      if (uses_[node.id].IsLive()) MarkOperands(node);
    }
  }

  WrittenModel Write(const std::vector<NamedInput>& parts, const std::vector<NamedNode>& outputs) && {
    if (style_.is_float64) written_.message.set_datatype(pb::DOUBLE);
    for (const NamedNode& output : outputs) written_.outputs.push_back(layer_pool_.Take(output.name));
    AddInputs(parts);
    for (const Node& node : nodes_) {
      if (!uses_[node.id].IsLive() || node.kind == Node::Kind::kInput) continue;
      if (node.IsStored()) AddStored(node);
      if (node.kind == Node::Kind::kLayer) AddLayer(node);
    }
    for (size_t i = 0; i < outputs.size(); ++i)
      Add(written_.outputs[i], Layers::Identity(), {names_[outputs[i].node->id]});
    return std::move(written_);
  }

 private:
  void MarkAsValue(const Node* node) { uses_[node->id].as_value = true; }

  void MarkOperands(const Node& node) {
    if (node.kind == Node::Kind::kLayer) last_of_origin_.try_emplace(node.name, node.id);
    if (node.kind == Node::Kind::kPiece) pieces_[{node.parents[0]->id, node.piece}] = node.id;
    for (const Node* parent : node.parents) MarkAsValue(parent);
    for (const Node* weights : node.weights) uses_[weights->id].as_weights = true;
    if (node.As<Layers::Embedding>() != nullptr) uses_[node.weights[0]->id].as_table = true;
    if (const std::optional<bool> transposes = TransposesMatrix(node)) {
      Uses& uses = uses_[node.weights[0]->id];
      (*transposes ? uses.outputs_first : uses.inputs_first) = true;
    }
  }

  Layers& Add(const std::string& name, const proto::Message& parameters, std::vector<std::string> parents = {}) {
    // A parent that is named twice would count once.
    absl::flat_hash_set<std::string> seen;
    for (std::string& parent : parents) {
      if (!seen.insert(parent).second)
        parent = AddHelper(absl::StrCat(parent, "/again"), Layers::Identity(), {parent}).name();
    }
    Layers& layer = *written_.message.add_layer();
    layer.set_name(name);
    layer.mutable_parents()->Assign(parents.begin(), parents.end());
    const std::unique_ptr<proto::Message> copy(parameters.New());
    copy->CopyFrom(parameters);
    if (!style_.is_float64) ShortenFloats(*copy);
    proto::SetLayerType(*copy, layer);
    return layer;
  }

  Layers& AddHelper(const std::string& wish, const proto::Message& parameters, std::vector<std::string> parents = {}) {
    return Add(layer_pool_.Take(wish), parameters, std::move(parents));
  }

  static Layers::Reshape ReshapeTo(const Dims& dims) {
    Layers::Reshape reshape;
    reshape.mutable_dims()->Assign(dims.begin(), dims.end());
    return reshape;
  }

  void AddInputs(const std::vector<NamedInput>& parts) {
    Layers::Input input;
    input.set_data_field("samples");
    Layers::Slice slice;
    slice.add_slice_points(0);
    for (const NamedInput& part : parts) {
      proto::AddPart(part, input);
      slice.add_slice_points(*slice.slice_points().rbegin() + Count(part.dims));
    }
    Nodes inputs;
    for (const Node& node : nodes_) {
      if (node.kind == Node::Kind::kInput) inputs.push_back(&node);
    }
    for (const Node* node : inputs) names_[node->id] = layer_pool_.Take(node->name);
    std::string source = AddHelper("samples", input).name();
    Layers* cut = parts.size() > 1 ? &AddHelper("inputs", slice, {source}) : nullptr;
    for (const Node* node : inputs) {
      if (cut != nullptr) cut->add_children(names_[node->id]);
      Add(names_[node->id], ReshapeTo(node->dims), {cut != nullptr ? cut->name() : source});
      if (!uses_[node->id].IsLive()) AddHelper(node->name + "/unused", Layers::Dummy(), {names_[node->id]});
    }
  }

  void List(const Numbers& numbers, pb::Weights& weights) const {
    auto& list = *weights.mutable_initializer()->mutable_value_initializer();
    for (const double number : numbers) {
      if (style_.is_float64) {
        list.add_values_d(number);
      } else {
        list.add_values(static_cast<float>(number));
      }
    }
  }

  pb::Weights& AddWeights(const std::string& wish, bool is_trained) {
    pb::Weights& weights = *written_.message.add_weights();
    weights.set_name(weights_pool_.Take(style_.prefix + wish));
    if (!is_trained) weights.mutable_optimizer()->mutable_no_optimizer();
    return weights;
  }

  const std::string& Declare(const Node& node) {
    const Uses& uses = uses_[node.id];
    const bool is_trained = node.role == Role::kTrained || (node.role == Role::kUndecided && uses.as_weights);
    pb::Weights& weights = AddWeights(node.name.empty() ? "constant" : node.name, is_trained);
    if (node.role == Role::kUndecided && !is_trained) written_.guessed_constants.push_back(weights.name());
    if (uses.inputs_first) weights.set_inputs_first(true);
    const Numbers& numbers = *node.numbers;
    const bool is_finite = std::ranges::all_of(numbers, [](double number) { return std::isfinite(number); });
    if (!uses.as_weights && (!is_finite || (node.name.empty() && numbers.size() <= kMostListed))) {
      List(numbers, weights);
    } else {
      if (!is_finite) throw Refusal("has weights that are not finite: ", weights.name());
      // A prediction takes a constant's initializer for its value, which must not pass where the file is missing.
      if (is_trained || uses.as_weights) {
        weights.mutable_initializer()->mutable_layer_initializer();
      } else {
        weights.mutable_initializer()->mutable_constant_initializer()->set_value(NAN);
      }
      if (node.Splat()) node.network->Spend(Count(node.dims));
      written_.tensors.push_back({weights.name(), &node});
    }
    return weights_names_[node.id] = weights.name();
  }

  // Weights that are a matrix to one layer must be so to all, so this looks up each row.
  std::string AddRowsOf(const Node& node, const std::string& weights) {
    Numbers rows(node.dims[0]);
    std::iota(rows.begin(), rows.end(), 0);
    pb::Weights& numbers = AddWeights(node.name + "/rows", false);
    List(rows, numbers);
    Layers::WeightsLayer list;
    list.add_dims(node.dims[0]);
    Layers& indices = AddHelper(numbers.name(), list);
    indices.add_weights(numbers.name());
    Layers::Embedding embedding;
    embedding.set_num_embeddings(node.dims[0]);
    embedding.set_embedding_dim(node.dims[1]);
    Layers& layer = AddHelper(weights, embedding, {indices.name()});
    layer.add_weights(weights);
    return layer.name();
  }

  void AddStored(const Node& node) {
    const Uses& uses = uses_[node.id];
    if (const std::optional<double> number = node.Splat(); number && !uses.as_weights) {
      Layers::Constant constant;
      constant.set_value(*number);
      constant.mutable_num_neurons()->Assign(node.dims.begin(), node.dims.end());
      names_[node.id] = AddHelper("constant", constant).name();
      return;
    }
    const std::string& weights = Declare(node);
    if (!uses.as_value) return;
    if (uses.AsMatrix()) {
      names_[node.id] = AddRowsOf(node, weights);
      return;
    }
    Layers::WeightsLayer tensor;
    tensor.mutable_dims()->Assign(node.dims.begin(), node.dims.end());
    Layers& layer = AddHelper(weights, tensor);
    layer.add_weights(weights);
    names_[node.id] = layer.name();
  }

  void AddLayer(const Node& node) {
    std::vector<std::string> parents;
    for (const Node* parent : node.parents) parents.push_back(names_[parent->id]);
    // The layer that completes an ONNX node has its name.
    Layers scratch;
    const std::string type = proto::SetLayerType(*node.parameters, scratch);
    Layers& layer = AddHelper(last_of_origin_.at(node.name) == node.id ? node.name : node.name + "/" + type,
                              *node.parameters, parents);
    names_[node.id] = layer.name();
    for (const Node* weights : node.weights) layer.add_weights(weights_names_[weights->id]);
    if (TransposesMatrix(node) && !uses_[node.weights[0]->id].KeepsLayout()) {
      if (layer.has_fully_connected()) layer.mutable_fully_connected()->clear_transpose();
      if (layer.has_channelwise_fully_connected()) layer.mutable_channelwise_fully_connected()->clear_transpose();
    }
    for (int piece = 0; piece + 1 < layer.slice().slice_points_size(); ++piece) {
      const std::string wish = absl::StrCat(layer.name(), "/", piece);
      const auto used = pieces_.find({node.id, piece});
      if (used == pieces_.end()) {
        layer.add_children(AddHelper(wish, Layers::Dummy(), {layer.name()}).name());
      } else {
        layer.add_children(names_[used->second] = AddHelper(wish, Layers::Identity(), {layer.name()}).name());
      }
    }
  }

  const std::deque<Node>& nodes_;
  Style style_;
  std::vector<Uses> uses_;
  std::vector<std::string> names_, weights_names_;
  absl::flat_hash_map<std::string, int> last_of_origin_;
  absl::flat_hash_map<std::pair<int, int>, int> pieces_;
  NamePool layer_pool_, weights_pool_;
  WrittenModel written_;
};

}  // namespace

WrittenModel WriteModel(const Network& network, const std::vector<NamedInput>& parts,
                        const std::vector<NamedNode>& outputs, const Style& style) {
  return ModelWriter(network, outputs, style).Write(parts, outputs);
}

std::string ExperimentText(const pb::Model& model) {
  google::protobuf::TextFormat::Printer printer;
  printer.SetExpandAny(true);
  printer.SetSingleLineMode(true);
  printer.SetUseShortRepeatedPrimitives(true);
  printer.SetUseUtf8StringEscaping(true);
  std::string text =
      absl::StrCat("weft_format_version: ", proto::kFormatVersion, "\ntrainer { mini_batch_size: 32 }\nmodel {\n");
  const auto print = [&](const char* field, const auto& messages) {
    for (const proto::Message& message : messages) {
      std::string line;
      Check(printer.PrintToString(message, &line), "a layer cannot be printed");
      absl::StrAppend(&text, "  ", field, " { ", line, "}\n");
    }
  };
  if (model.datatype() == pb::DOUBLE) text += "  datatype: DOUBLE\n";
  print("callback", model.callback());
  print("layer", model.layer());
  print("weights", model.weights());
  return text + "}\n";
}

}  // namespace weft::importer
