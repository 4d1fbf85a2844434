#include "runtime/importer/model/translator.h"

#include <absl/cleanup/cleanup.h>
#include <absl/container/flat_hash_set.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <ranges>

#include "base/spelling.h"
#include "runtime/importer/operators/operators.h"
#include "runtime/importer/parameters.h"
#include "runtime/importer/products.h"

namespace weft::importer {
namespace {

using Names = absl::flat_hash_set<std::string>;
using OnnxNodes = google::protobuf::RepeatedPtrField<onnx::NodeProto>;
using Opsets = google::protobuf::RepeatedPtrField<onnx::OperatorSetIdProto>;

constexpr int kDeepest = 32;
constexpr int64_t kWorkOfNode = 128;

// A value is missing because of a failure that is listed already.
struct Consequence : std::exception {};

struct Scope {
  const Scope* outer = nullptr;
  int64_t opset = 0;
  Call::Attributes attributes{};  // Of the call, within a function.
  std::string prefix{};           // For the names of layers.
  absl::flat_hash_map<std::string, std::optional<Value>> values{};
};

bool IsStandard(const std::string& domain) { return domain.empty() || domain == "ai.onnx"; }

int64_t StandardOpset(const Opsets& opsets, int64_t otherwise) {
  for (const onnx::OperatorSetIdProto& opset : opsets) {
    if (IsStandard(opset.domain())) return opset.version();
  }
  return otherwise;
}

void AddReads(const onnx::NodeProto& node, Names& names) {
  names.insert(node.input().begin(), node.input().end());
  for (const onnx::AttributeProto& attribute : node.attribute()) {
    for (const onnx::NodeProto& inner : attribute.g().node()) AddReads(inner, names);
    for (const onnx::ValueInfoProto& output : attribute.g().output()) names.insert(output.name());
  }
}

bool IsNeeded(const onnx::NodeProto& node, const Names& needed) {
  return std::ranges::any_of(node.output(),
                             [&](const std::string& name) { return !name.empty() && needed.contains(name); });
}

std::string NameOf(const onnx::NodeProto& node) {
  return node.name().empty() && !node.output().empty() ? node.output(0) : node.name();
}

// The type's name, and the overload in the field of that number.
std::string FunctionKey(const std::string& domain, const std::string& name, const proto::Message& message, int field) {
  return absl::StrCat(domain, " ", name, " ", absl::StrJoin(NewerField(message, field), ""));
}

// A constant is computed in float64, but must be what the model would have had.
Value Rounded(const Value& x) {
  if (x.node == nullptr || x.type != Type::kFloat || !x.node->IsStored() || !x.node->name.empty()) return x;
  Numbers numbers = *x.node->numbers;
  for (double& number : numbers) number = static_cast<float>(number);
  return x.With(x.network().Constant(x.node->dims, std::move(numbers)));
}

class Translator {
 public:
  Translator(const OnnxFile& file, const Initializers& initializers, Network& network)
      : file_(file), initializers_(initializers), network_(network) {
    for (const onnx::FunctionProto& function : file.model().functions())
      functions_[FunctionKey(function.domain(), function.name(), function, 13)] = &function;
  }

  Values Run(const NamedValues& inputs, const std::vector<std::string>& outputs) {
    Scope scope = {.opset = StandardOpset(file_.model().opset_import(), 1)};
    scope.values.insert(inputs.begin(), inputs.end());
    Values results;
    try {
      results = RunNodes(file_.model().graph().node(), outputs, scope);
    } catch (const Consequence&) {
      results.clear();
    } catch (const Exhaustion& limit) {
      throw Error({file_.path()},
                  absl::StrCat("the model ", limit.what(), ", at the node ", Quoted(network_.origin())));
    } catch (const Refusal& refusal) {
      throw Error({file_.path()}, absl::StrCat("the model ", refusal.what()));
    }
    if (failures_.empty()) return results;
    Error error({file_.path()}, absl::StrCat(Counted(failures_.size(), "node"), " cannot be imported"));
    for (const std::string& failure : failures_) error = std::move(error).Note({}, failure);
    throw std::move(error).Hint("--outputs imports only what some values need");
  }

 private:
  Value ValueOf(const StoredTensor& tensor) {
    const Node* node = tensor.name.empty()
                           ? network_.Constant(tensor.dims.empty() ? Dims{1} : tensor.dims, *tensor.numbers)
                           : network_.Stored(tensor.name, tensor.dims, tensor.numbers, tensor.role);
    const Value value = {node, tensor.dims, tensor.type};
    return tensor.is_transposed ? Transposed(value) : value;
  }

  Value Lookup(const std::string& name, const Scope& innermost) {
    if (name.empty()) return {};
    for (const Scope* scope = &innermost; scope != nullptr; scope = scope->outer) {
      const auto found = scope->values.find(name);
      if (found == scope->values.end()) continue;
      if (const std::optional<Value>& value = found->second) return *value;
      throw Consequence();
    }
    const auto stored = initializers_.find(name);
    if (stored == initializers_.end()) throw Refusal("needs ", Quoted(name), ", which nothing before it gives");
    if (!stored_values_.contains(name)) stored_values_[name] = ValueOf(stored->second);
    return stored_values_[name];
  }

  Values RunNodes(const OnnxNodes& nodes, const std::vector<std::string>& outputs, Scope& scope) {
    const absl::Cleanup leave = [this, origin = network_.origin()] {
      --depth_;
      if (std::uncaught_exceptions() == 0) network_.set_origin(origin);
    };
    if (++depth_ > kDeepest) throw Exhaustion(absl::StrCat("nests graphs or functions more than ", kDeepest, " deep"));
    network_.Spend(kWorkOfNode * (1 + nodes.size()));
    Names needed(outputs.begin(), outputs.end());
    for (const onnx::NodeProto& node : std::views::reverse(nodes)) {
      if (IsNeeded(node, needed)) AddReads(node, needed);
    }
    for (const onnx::NodeProto& node : nodes) {
      if (IsNeeded(node, needed)) Visit(node, needed, scope);
    }
    Values results;
    for (const std::string& name : outputs) results.push_back(Lookup(name, scope));
    if (std::ranges::count(outputs, "") > 0) throw Refusal("has an output without a name");
    return results;
  }

  void Visit(const onnx::NodeProto& node, const Names& needed, Scope& scope) {
    network_.set_origin(LayerNameOf(node, scope));
    const auto fail = [&](const std::string& why) {
      const std::string type = IsStandard(node.domain()) ? node.op_type() : node.domain() + "." + node.op_type();
      failures_.push_back(absl::StrCat(Quoted(scope.prefix + NameOf(node)), " (", absl::CHexEscape(type), ") ", why));
    };
    std::vector<bool> wanted;
    for (const std::string& name : node.output()) wanted.push_back(!name.empty() && needed.contains(name));
    Values results;
    try {
      results = Dispatch(node, wanted, scope);
      results.resize(wanted.size());
      for (size_t i = 0; i < wanted.size(); ++i) {
        if (wanted[i] && !results[i])
          throw Refusal("cannot give its output ", Quoted(node.output(static_cast<int>(i))));
      }
    } catch (const Refusal& refusal) {
      fail(refusal.what());
      results.clear();
    } catch (const Consequence&) {
      results.clear();
    }
    for (int i = 0; i < node.output_size(); ++i)
      scope.values[node.output(i)] = results.empty() ? std::nullopt : std::optional(Rounded(results[i]));
  }

  // PyTorch's modules are the names that its users know.
  std::string LayerNameOf(const onnx::NodeProto& node, const Scope& scope) {
    const std::string module = ModuleOf(node);
    const std::string name = module.empty() ? scope.prefix + NameOf(node) : absl::StrCat(module, "/", node.op_type());
    const int count = ++name_counts_[name];
    return count == 1 ? name : absl::StrCat(name, "_", count);
  }

  static Call::Attributes AttributesOf(const onnx::NodeProto& node, const Scope& scope) {
    Call::Attributes attributes;
    for (const onnx::AttributeProto& attribute : node.attribute()) {
      if (attribute.ref_attr_name().empty()) {
        attributes[attribute.name()] = &attribute;
      } else if (const auto given = scope.attributes.find(attribute.ref_attr_name()); given != scope.attributes.end()) {
        attributes[attribute.name()] = given->second;
      }
    }
    return attributes;
  }

  Values Dispatch(const onnx::NodeProto& node, const std::vector<bool>& wanted, const Scope& scope) {
    const auto function = functions_.find(FunctionKey(node.domain(), node.op_type(), node, 8));
    const Operator translate = IsStandard(node.domain()) ? FindOperator(node.op_type()) : nullptr;
    if (translate == nullptr && function == functions_.end()) throw Refusal("is an operator that weft lacks");
    Values inputs;
    for (const std::string& name : node.input()) inputs.push_back(Lookup(name, scope));
    if (translate == nullptr) return RunFunction(*function->second, AttributesOf(node, scope), inputs, scope.opset);
    const auto run = [&](const onnx::GraphProto& graph, const Values& arguments) {
      return RunGraph(graph, arguments, scope);
    };
    Call call(node, AttributesOf(node, scope), std::move(inputs), wanted, {network_, file_, scope.opset, run});
    Results results = translate(call);
    call.RefuseUnread();
    return std::move(results.values);
  }

  Values RunGraph(const onnx::GraphProto& graph, const Values& arguments, const Scope& outer) {
    if (graph.input_size() != std::ssize(arguments))
      throw Refusal("gives ", Counted(arguments.size(), "value"), " to a graph that takes ", graph.input_size());
    Scope scope = {&outer, outer.opset, outer.attributes, network_.origin() + "/"};
    for (const onnx::TensorProto& tensor : graph.initializer()) {
      const StoredTensor stored = file_.Read(tensor);
      network_.Spend(std::ssize(*stored.numbers));
      scope.values[tensor.name()] = ValueOf(stored);
    }
    for (int i = 0; i < graph.input_size(); ++i) scope.values[graph.input(i).name()] = arguments[i];
    std::vector<std::string> outputs;
    for (const onnx::ValueInfoProto& output : graph.output()) outputs.push_back(output.name());
    return RunNodes(graph.node(), outputs, scope);
  }

  Values RunFunction(const onnx::FunctionProto& function, Call::Attributes attributes, Values inputs, int64_t opset) {
    std::deque<onnx::AttributeProto> defaults;
    for (const std::string& bytes : NewerField(function, 11)) {
      if (defaults.emplace_back().ParseFromString(bytes))
        attributes.try_emplace(defaults.back().name(), &defaults.back());
    }
    Scope scope = {nullptr, StandardOpset(function.opset_import(), opset), std::move(attributes),
                   network_.origin() + "/"};
    inputs.resize(function.input_size());
    for (int i = 0; i < function.input_size(); ++i) scope.values[function.input(i)] = inputs[i];
    return RunNodes(function.node(), {function.output().begin(), function.output().end()}, scope);
  }

  const OnnxFile& file_;
  const Initializers& initializers_;
  Network& network_;
  std::map<std::string, const onnx::FunctionProto*> functions_;
  absl::flat_hash_map<std::string, Value> stored_values_;
  absl::flat_hash_map<std::string, int> name_counts_;
  std::vector<std::string> failures_;
  int depth_ = 0;
};

}  // namespace

Values Translate(const OnnxFile& file, const Initializers& initializers, const NamedValues& inputs,
                 const std::vector<std::string>& outputs, Network& network) {
  return Translator(file, initializers, network).Run(inputs, outputs);
}

}  // namespace weft::importer
