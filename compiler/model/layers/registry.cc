#include "compiler/model/layers/registry.h"

#include <absl/strings/ascii.h>
#include <absl/strings/strip.h>

#include "base/check.h"
#include "base/spelling.h"
#include "compiler/autodiff/excerpt.h"
#include "proto/reflection.h"
#include "proto/schema/annotations.pb.h"

namespace weft::compiler {
namespace {

namespace pb = lbann_data;
using google::protobuf::Descriptor;

absl::flat_hash_map<std::string, Lowering>& Lowerings() {
  static absl::flat_hash_map<std::string, Lowering> lowerings;
  return lowerings;
}

// The type of the message that holds the layer's parameters; null if it has none, or not exactly one operator.
const Descriptor* ParametersType(const pb::Layer& layer) {
  const proto::Field* field = proto::ChosenField(layer);
  if (field == nullptr || !layer.has_operator_layer()) return field == nullptr ? nullptr : field->message_type();
  if (layer.operator_layer().ops_size() != 1) return nullptr;
  const std::string& url = layer.operator_layer().ops(0).parameters().type_url();
  const Descriptor* type = layer.GetDescriptor()->file()->pool()->FindMessageTypeByName(url.substr(url.rfind('/') + 1));
  return type != nullptr && type->file() == pb::Operator::descriptor()->file() ? type : nullptr;
}

void CheckChoice(const LayerSite& site, const proto::SourceMap& sources, const std::string& field,
                 const std::string& value, const std::vector<std::string>& valid) {
  if (value.empty() || std::ranges::count(valid, absl::AsciiStrToLower(value)) > 0) return;
  throw LayerError(sources.Of(site.message, field), site.message, site.name,
                   absl::StrCat("has an unknown ", field, " ", Quoted(value)))
      .Hint(SuggestName(value, valid));
}

void RefuseSeveralAxes(const LayerScope& scope) {
  if (scope.input_count() == 0) return;
  const ir::Dims dims = SampleDims(scope.Input());
  if (std::ranges::count_if(dims, [](int64_t dim) { return dim > 1; }) <= 1) return;
  throw scope.FailOnInputs(absl::StrCat("needs its axis named, since its input is ", ir::ToString(dims)), {0})
      .Hint(scope.site().message.has_layer_norm()
                ? "start_dim = -1 normalizes each vector along the last axis, and start_dim = 0 the whole sample"
                : R"(softmax_mode = "channel" works along axis 0, and "instance" on the whole sample; )"
                  "ChannelwiseSoftmax takes any axis");
}

Outputs LowerOperator(const pb::Operator& op, const Descriptor& type, LayerScope& scope,
                      const proto::SourceMap& sources) {
  ElementType(op.input_datatype(), sources.Of(op, "input_datatype"));
  const std::unique_ptr<proto::Message> parameters(
      google::protobuf::MessageFactory::generated_factory()->GetPrototype(&type)->New());
  if (!op.parameters().UnpackTo(parameters.get())) throw scope.Fail("has damaged parameters");
  const ir::Value y = Lowerings().at(type.full_name())(*parameters, scope).values[0];
  if (op.output_datatype() == pb::DEFAULT_DATATYPE) return y;
  return ir::Cast(y, std::max(scope.model().weights.least_type(),
                              ElementType(op.output_datatype(), sources.Of(op, "output_datatype"))));
}

}  // namespace

bool RegisterLowering(const char* message_name, Lowering lowering) noexcept {
  return Lowerings().try_emplace(message_name, lowering).second;
}

std::string TypeName(const pb::Layer& layer) {
  const Descriptor* type = ParametersType(layer);
  return type == nullptr ? "layer" : std::string(absl::StripSuffix(type->name(), "Operator"));
}

std::string DescribeLayer(const pb::Layer& layer, const std::string& name) {
  return absl::StrCat(TypeName(layer), " ", Quoted(name));
}

std::string DescribeLayer(const pb::Layer& layer) { return DescribeLayer(layer, layer.name()); }

Error LayerError(const SourcePosition& position, const pb::Layer& layer, const std::string& name,
                 const std::string& complaint) {
  return Error(position, absl::StrCat(DescribeLayer(layer, name), " ", complaint));
}

LayerSite SiteInGraph(const LayerGraph& graph, int layer, const std::vector<Outputs>& outputs,
                      const proto::SourceMap& sources) {
  const LayerNode& node = graph.nodes()[layer];
  LayerSite site = {*node.message, node.name, {}, node.weights, {}, static_cast<int>(node.children.size())};
  for (const int parent : node.parents) {
    const LayerNode& source = graph.nodes()[parent];
    site.inputs.push_back({outputs[parent].ForChild(graph.ChildSlot(parent, layer)),
                           DescribeLayer(*source.message, source.name), sources.Of(*source.message)});
  }
  if (node.hint >= 0) site.hint = Unmarked(outputs[node.hint].ForChild(0));
  if (site.hint) site.hint_dims = SampleDims(site.hint);
  return site;
}

void CheckLayer(const LayerSite& site, const proto::SourceMap& sources) {
  const pb::Layer& layer = site.message;
  const auto fail = [&](const std::string& complaint) {
    return LayerError(sources.Of(layer), layer, site.name, complaint);
  };
  const Descriptor* type = ParametersType(layer);
  if (type == nullptr) throw fail(layer.has_operator_layer() ? "needs exactly one operator" : "has no type");
  if (!Lowerings().contains(type->full_name())) {
    const std::string name(layer.has_operator_layer() ? type->name() : proto::ChosenField(layer)->name());
    throw fail(absl::StrCat("cannot run: ", name, " is not supported"));
  }
  Check(type->options().HasExtension(pb::inputs), "a lowered type lacks the schema's `inputs` option");
  const int wanted = type->options().GetExtension(pb::inputs);
  if (wanted < 0 ? site.inputs.empty() : std::ssize(site.inputs) != wanted) {
    throw fail(absl::StrCat("takes ", wanted < 0 ? "at least 1 parent" : Counted(wanted, "parent"), ", but has ",
                            site.inputs.size()))
        .Hint(!site.inputs.empty() && std::ssize(site.inputs) < wanted
                  ? "a parent that is named twice counts once; put an identity layer in between"
                  : "");
  }
  CheckChoice(site, sources, "data_layout", layer.data_layout(), {"data_parallel", "model_parallel"});
  CheckChoice(site, sources, "device_allocation", layer.device_allocation(), {"cpu", "gpu"});
}

Outputs LowerLayer(const LayerSite& site, const ModelContext& model) {
  const pb::Layer& layer = site.message;
  const Descriptor& type = *ParametersType(layer);
  LayerScope scope(site, model);
  if (layer.needs_vector()) RefuseSeveralAxes(scope);
  try {
    Outputs outputs = layer.has_operator_layer()
                          ? LowerOperator(layer.operator_layer().ops(0), type, scope, model.sources)
                          : Lowerings().at(type.full_name())(proto::Child(layer, *proto::ChosenField(layer)), scope);
    scope.CheckAllWeightsUsed();
    return outputs;
  } catch (const std::overflow_error& overflow) {
    throw scope.Fail(absl::StrCat("cannot be built: ", overflow.what()));
  }
}

}  // namespace weft::compiler
