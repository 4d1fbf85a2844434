#pragma once

#include <functional>
#include <set>

#include "runtime/importer/onnx_file.h"

namespace weft::importer {

// One node of an ONNX graph, as its operator sees it. Whatever is missing or of the wrong kind is refused.
class Call {
 public:
  using Attributes = std::map<std::string, const onnx::AttributeProto*>;

  struct Context {
    Network& network;
    const OnnxFile& file;
    int64_t opset;
    // Translates a graph that is an attribute of the node.
    std::function<Values(const onnx::GraphProto&, const Values&)> run;
  };

  // `wanted` tells for each output whether anything reads it.
  Call(const onnx::NodeProto& node, Attributes attributes, Values inputs, std::vector<bool> wanted, Context context);

  const onnx::NodeProto& node() const { return node_; }
  Network& network() const { return context_.network; }
  int64_t opset() const { return context_.opset; }

  int size() const { return static_cast<int>(inputs_.size()); }
  bool Has(int input) const { return input < size() && inputs_[input]; }
  const Value& operator[](int input) const;
  // The same for an input of which only the remainders by `divisor` matter.
  Value Modulo(int input, const Value& divisor) const;
  const Values& Sequence(int input) const;
  // From that one on, whether tensors, sequences or absent.
  Values InputsFrom(int first) const;
  Values Tensors() const;
  bool Wants(int output) const { return output < std::ssize(wanted_) && wanted_[output]; }
  int output_count() const { return node_.output_size(); }

  bool HasAttribute(const std::string& name) const { return attributes_.contains(name); }
  int64_t Int(const std::string& name, std::optional<int64_t> usual = {});
  bool Flag(const std::string& name, bool usual = false) { return Int(name, usual ? 1 : 0) != 0; }
  double Float(const std::string& name, std::optional<double> usual = {});
  std::string Text(const std::string& name, const std::string& usual = "");
  // The same for one of a few words, of which the first is the default.
  std::string Choice(const std::string& name, const std::vector<std::string>& words);
  Dims Ints(const std::string& name, const Dims& usual = {});
  // A list of that length, with no value below `least`.
  Dims IntsPerAxis(const std::string& name, int count, int64_t usual, int64_t least);
  Numbers Floats(const std::string& name);
  std::vector<std::string> Texts(const std::string& name);
  Value Tensor(const std::string& name);
  const onnx::GraphProto& Graph(const std::string& name);
  Values Run(const onnx::GraphProto& graph, const Values& arguments) const { return context_.run(graph, arguments); }

  // What older opsets have as an attribute, and newer ones as an input.
  std::optional<Dims> IntsOrInput(const std::string& name, int input);
  // For attributes that do not change the result.
  void Ignore(std::initializer_list<const char*> names) { read_.insert(names.begin(), names.end()); }
  // An attribute that its operator did not ask for may change its meaning.
  void RefuseUnread() const;

 private:
  // Null if it is absent and `is_optional`.
  const onnx::AttributeProto* Find(const std::string& name, onnx::AttributeProto::AttributeType type, bool is_optional);

  const onnx::NodeProto& node_;
  Attributes attributes_;
  Values inputs_;
  std::vector<bool> wanted_;
  Context context_;
  std::set<std::string> read_;
};

// What an operator returns: its outputs, of which it may leave out those that are not wanted.
struct Results {
  Results(Value only) : values{std::move(only)} {}
  Results(Values all) : values(std::move(all)) {}

  Values values;
};

using Operator = Results (*)(Call&);
using Operators = std::map<std::string, Operator>;

// Axes of `x`, each once.
Dims AxesOf(const Value& x, const Dims& axes);

}  // namespace weft::importer
