#include "runtime/engine/onnx_export.h"

#include <absl/strings/str_cat.h>
#include <onnx/checker.h>

#include "base/dims.h"
#include "base/files.h"
#include "compiler/model/compile.h"
#include "compiler/simplify/passes.h"
#include "proto/document.h"
#include "proto/float64.h"
#include "proto/named_inputs.h"
#include "runtime/engine/stored_weights.h"
#include "runtime/engine/weights_layout.h"
#include "runtime/formats/onnx/function_writer.h"
#include "runtime/formats/preprocessing_json.h"

namespace weft {
namespace runtime {
namespace {

constexpr int kOnnxIrVersion = 8, kOnnxOperatorSet = 17;

// Declares each input, and joins them.
std::string SamplesOf(const std::vector<NamedInput>& inputs, const ir::Type& samples, GraphWriter& out) {
  std::vector<std::string> parts;
  parts.reserve(inputs.size());
  for (const auto& [name, dims, is_integer] : inputs)
    parts.push_back(out.Input(name, {is_integer ? ir::DType::kI64 : samples.dtype,
                                     ir::Joined({ir::kBatch}, ir::Dims(dims.begin(), dims.end()))}));
  out.SetBatchFrom(parts[0]);
  for (size_t i = 0; i < parts.size(); ++i)
    parts[i] = out.Reshape(out.Cast(parts[i], samples.dtype), {ir::kBatch, EntryCount(inputs[i].dims)});
  return out.Reshape(out.Op("Concat", parts, {{"axis", int64_t{1}}}), samples.dims);
}

// In the layout of a file of weights, under a name that tells an import whether they are trained.
std::string WriteWeights(const compiler::WeightsInfo& weights, const std::vector<double>& stored, GraphWriter& out) {
  const std::string tensor = out.Constant({weights.type.dtype, UserDims(weights)}, ToUserLayout(weights, stored).values,
                                          (weights.has_no_optimizer ? "fixed/" : "trained/") + weights.name);
  return IsTransposed(weights) ? out.Op("Transpose", {tensor}) : tensor;
}

void WriteGraph(const TrainedModel& model, const WeightsSet& weights, onnx::GraphProto& graph) {
  namespace variable = compiler::variable;
  compiler::Program program = model.inference().program;
  compiler::Canonicalize(program, {});
  const ir::Function function = compiler::Simplify(compiler::Decompose(program.function));
  const std::map<std::string, std::vector<double>> values = model.ValuesIn(weights);
  std::map<std::string, const compiler::WeightsInfo*> by_variable;
  for (const compiler::WeightsInfo& info : model.inference().weights) by_variable[info.variable().name] = &info;
  GraphWriter out(graph, /*keeps_doubles=*/program.reads[0].type.dtype == ir::DType::kF64);
  // The inputs and then the outputs get their names first.
  std::vector<std::string> arguments(program.reads.size()), outputs;
  const std::vector<NamedInput> inputs = proto::NamedInputsOf(DocumentOf(model.experiment()));
  if (!inputs.empty()) arguments[0] = SamplesOf(inputs, program.reads[0].type, out);
  for (size_t i = inputs.empty() ? 0 : 1; i < arguments.size(); ++i) {
    const std::string& name = program.reads[i].name;
    const ir::Type& type = program.reads[i].type;
    if (name.starts_with(variable::Input(""))) arguments[i] = out.Input(name.substr(variable::Input("").size()), type);
  }
  for (const compiler::InferenceOutput& output : model.inference().outputs) outputs.push_back(out.Claim(output.layer));
  if (inputs.empty()) out.SetBatchFrom(arguments[0]);
  for (size_t i = 0; i < arguments.size(); ++i) {
    const std::string& name = program.reads[i].name;
    const ir::Type& type = program.reads[i].type;
    if (!arguments[i].empty()) continue;
    arguments[i] = by_variable.contains(name)
                       ? WriteWeights(*by_variable.at(name), values.at(name), out)
                       : out.Constant(type, std::vector<double>(ir::ElementCount(type.dims)), name);
  }
  const std::vector<std::string> results = WriteOnnxFunction(function, arguments, out);
  for (size_t i = 0; i < results.size(); ++i) out.Output(results[i], outputs[i], program.writes[i].type);
}

}  // namespace

std::string ToOnnx(const TrainedModel& model, const WeightsSet& weights, std::string* text) try {
  onnx::ModelProto file;
  file.set_ir_version(kOnnxIrVersion);
  file.set_producer_name("weft");
  file.add_opset_import()->set_version(kOnnxOperatorSet);
  onnx::StringStringEntryProto& property = *file.add_metadata_props();
  property.set_key("weft_preprocessing");
  property.set_value(ToJson(model.preprocessing()));
  file.mutable_graph()->set_name(ModelName(DocumentOf(model.experiment())));
  WriteGraph(model, weights, *file.mutable_graph());
  if (file.ByteSizeLong() > INT32_MAX) throw Error({}, "the model has more than the 2 GiB that one ONNX file can hold");
  onnx::checker::check_model(file);
  std::string content = file.SerializeAsString();
  if (text == nullptr) return content;
  for (onnx::TensorProto& tensor : *file.mutable_graph()->mutable_initializer()) tensor.clear_raw_data();
  *text = file.DebugString();
  return content;
} catch (const NotInOnnx& obstacle) {
  throw compiler::FailAtLayer(model.experiment(), model.inference().summary, obstacle.origin,
                              absl::StrCat("cannot be exported: ONNX has no operator for ", obstacle.operation));
}

}  // namespace runtime

void ExportOnnx(const Experiment& experiment, const WeightsSet& weights, const std::filesystem::path& path,
                const Prediction& prediction) {
  Prediction exported = prediction;
  exported.in_double = prediction.in_double || proto::IsFloat64(DocumentOf(experiment));
  ReplaceFile(path, runtime::ToOnnx({experiment, weights, exported}, weights));
}

}  // namespace weft
