#include "runtime/formats/onnx/graph_writer.h"

#include <absl/strings/str_cat.h>

#include "compiler/ir/elements.h"

namespace weft::runtime {

void GraphWriter::Describe(onnx::ValueInfoProto& port, const std::string& name, const ir::Type& type) const {
  port.set_name(name);
  onnx::TypeProto::Tensor& tensor = *port.mutable_type()->mutable_tensor_type();
  tensor.set_elem_type(TypeOf(type.dtype));
  onnx::TensorShapeProto& shape = *tensor.mutable_shape();
  for (const int64_t dim : type.dims)
    dim == ir::kBatch ? shape.add_dim()->set_dim_param("batch") : shape.add_dim()->set_dim_value(dim);
}

onnx::TensorProto::DataType GraphWriter::TypeOf(ir::DType dtype) const {
  if (dtype == ir::DType::kF64 && root_->keeps_doubles_) return onnx::TensorProto::DOUBLE;
  if (ir::IsFloat(dtype)) return onnx::TensorProto::FLOAT;
  return dtype == ir::DType::kBool ? onnx::TensorProto::BOOL
                                   : (dtype == ir::DType::kI32 ? onnx::TensorProto::INT32 : onnx::TensorProto::INT64);
}

std::string GraphWriter::Claim(const std::string& name) {
  std::map<std::string, int>& uses = root_->uses_of_name_;
  std::string claimed = name;
  while (!uses.try_emplace(claimed, 0).second) claimed = absl::StrCat(name, "_", ++uses[name]);
  return claimed;
}

std::string GraphWriter::Input(const std::string& name, const ir::Type& type) {
  std::string claimed = Claim(name);
  Describe(*graph_.add_input(), claimed, type);
  return claimed;
}

void GraphWriter::Output(const std::string& value, const std::string& name, const ir::Type& type) {
  Node("Identity", {value}, {}, 0).add_output(name);
  Describe(*graph_.add_output(), name, type);
}

void GraphWriter::SetBatchFrom(const std::string& value) { batch_size_ = Op("Shape", {value}, {{"end", int64_t{1}}}); }

onnx::NodeProto& GraphWriter::Node(const char* type, const std::vector<std::string>& inputs,
                                   const Attributes& attributes, int outputs) {
  onnx::NodeProto& node = *graph_.add_node();
  node.set_op_type(type);
  for (const std::string& input : inputs) node.add_input(input);
  for (int i = 0; i < outputs; ++i) node.add_output(Claim(type));
  for (const auto& [name, value] : attributes) {
    onnx::AttributeProto& attribute = *node.add_attribute();
    attribute.set_name(name);
    if (const auto* integer = std::get_if<int64_t>(&value)) {
      attribute.set_type(onnx::AttributeProto::INT);
      attribute.set_i(*integer);
    } else if (const auto* integers = std::get_if<ir::Dims>(&value)) {
      attribute.set_type(onnx::AttributeProto::INTS);
      attribute.mutable_ints()->Assign(integers->begin(), integers->end());
    } else {
      attribute.set_type(onnx::AttributeProto::STRING);
      attribute.set_s(std::get<std::string>(value));
    }
  }
  return node;
}

std::string GraphWriter::Constant(const ir::Type& type, std::span<const double> values, const std::string& name) {
  onnx::TensorProto& tensor = *root_->graph_.add_initializer();
  tensor.set_name(Claim(name));
  tensor.set_data_type(TypeOf(type.dtype));
  tensor.mutable_dims()->Assign(type.dims.begin(), type.dims.end());
  std::string& bytes = *tensor.mutable_raw_data();
  ir::WithElementType(TypeOf(type.dtype) == onnx::TensorProto::FLOAT ? ir::DType::kF32 : type.dtype, [&]<class T>(T) {
    for (const double value : values) {
      const auto stored = static_cast<T>(value);
      bytes.append(reinterpret_cast<const char*>(&stored), sizeof stored);
    }
  });
  return tensor.name();
}

std::string GraphWriter::Integers(const ir::Dims& values) {
  const auto list = [&](auto begin, auto end) {
    return Constant({ir::DType::kI64, {end - begin}}, std::vector<double>(begin, end));
  };
  const auto* batch = std::ranges::find(values, ir::kBatch);
  if (batch == values.end()) return list(values.begin(), values.end());
  return Op("Concat", {list(values.begin(), batch), root_->batch_size_, list(batch + 1, values.end())},
            {{"axis", int64_t{0}}});
}

}  // namespace weft::runtime
