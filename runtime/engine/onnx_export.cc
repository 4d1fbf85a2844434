#include "runtime/engine/onnx_export.h"

#include <absl/strings/str_cat.h>
#include <onnx/checker.h>

#include "base/files.h"
#include "compiler/model/compile.h"
#include "compiler/simplify/passes.h"
#include "proto/document.h"
#include "proto/float64.h"
#include "runtime/engine/stored_weights.h"
#include "runtime/formats/onnx/function_writer.h"
#include "runtime/formats/preprocessing_json.h"

namespace weft {
namespace runtime {
namespace {

constexpr int kOnnxIrVersion = 8, kOnnxOperatorSet = 17;

void WriteGraph(const TrainedModel& model, const WeightsSet& weights, onnx::GraphProto& graph) {
  namespace variable = compiler::variable;
  compiler::Program program = model.inference().program;
  compiler::Canonicalize(program, {});
  const ir::Function function = compiler::Simplify(compiler::Decompose(program.function));
  const std::map<std::string, std::vector<double>> values = model.ValuesIn(weights);
  GraphWriter out(graph, /*keeps_doubles=*/program.reads[0].type.dtype == ir::DType::kF64);
  // The inputs and then the outputs get their names first.
  std::vector<std::string> arguments(program.reads.size()), outputs;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const std::string& name = program.reads[i].name;
    const ir::Type& type = program.reads[i].type;
    if (name.starts_with(variable::Input(""))) arguments[i] = out.Input(name.substr(variable::Input("").size()), type);
  }
  for (const compiler::InferenceOutput& output : model.inference().outputs) outputs.push_back(out.Claim(output.layer));
  out.SetBatchFrom(arguments[0]);
  for (size_t i = 0; i < arguments.size(); ++i) {
    const std::string& name = program.reads[i].name;
    const ir::Type& type = program.reads[i].type;
    if (!arguments[i].empty()) continue;
    const auto found = values.find(name);
    arguments[i] = out.Constant(
        type, found != values.end() ? found->second : std::vector<double>(ir::ElementCount(type.dims)), name);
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
