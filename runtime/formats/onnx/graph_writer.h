#pragma once

#include <onnx/onnx_pb.h>

#include <map>
#include <span>
#include <variant>

#include "compiler/ir/type.h"

namespace weft::runtime {

// Appends nodes to a graph, or to the body of one of its scans. Values are known by their names.
class GraphWriter {
 public:
  using Attributes = std::vector<std::pair<const char*, std::variant<int64_t, ir::Dims, std::string>>>;

  // ONNX Runtime lacks many operators in float64, so all floats become float32 unless it `keeps_doubles`.
  GraphWriter(onnx::GraphProto& graph, bool keeps_doubles)
      : graph_(graph), root_(this), keeps_doubles_(keeps_doubles) {}
  GraphWriter(onnx::GraphProto& body, GraphWriter& outer) : graph_(body), root_(outer.root_) {}

  // Reserves a unique name: this one, or one that starts with it.
  std::string Claim(const std::string& name);
  std::string Input(const std::string& name, const ir::Type& type);
  void Output(const std::string& value, const std::string& name, const ir::Type& type);
  // The value whose axis 0 gives the number of samples.
  void SetBatchFrom(const std::string& value);

  onnx::NodeProto& Node(const char* type, const std::vector<std::string>& inputs, const Attributes& attributes,
                        int outputs);
  std::string Op(const char* type, const std::vector<std::string>& inputs, const Attributes& attributes = {}) {
    return Node(type, inputs, attributes, 1).output(0);
  }

  std::string Constant(const ir::Type& type, std::span<const double> values, const std::string& name = "constant");
  std::string Scalar(ir::DType dtype, double value) { return Constant({dtype, {}}, {&value, 1}); }
  // A list of int64, in which the batch axis becomes the number of samples.
  std::string Integers(const ir::Dims& values);
  std::string Reshape(const std::string& x, const ir::Dims& dims) { return Op("Reshape", {x, Integers(dims)}); }
  std::string Cast(const std::string& x, ir::DType dtype) { return Op("Cast", {x}, {{"to", int64_t{TypeOf(dtype)}}}); }

 private:
  onnx::TensorProto::DataType TypeOf(ir::DType dtype) const;
  void Describe(onnx::ValueInfoProto& port, const std::string& name, const ir::Type& type) const;

  onnx::GraphProto& graph_;
  GraphWriter* root_;
  bool keeps_doubles_ = false;
  std::map<std::string, int> uses_of_name_;
  std::string batch_size_;
};

}  // namespace weft::runtime
