#include "runtime/importer/folding.h"

#include "compiler/model/layers/registry.h"
#include "compiler/partition/passes.h"
#include "compiler/simplify/passes.h"
#include "proto/layer_type.h"
#include "runtime/backends/reference/interpreter.h"

namespace weft::importer {

Dims OutputDims(const proto::Message& parameters, const Nodes& parents) {
  lbann_data::Layer layer;
  proto::SetLayerType(parameters, layer);
  std::vector<compiler::KnownTensor> inputs;
  for (const Node* parent : parents) inputs.push_back({parent->dims, "", {}});
  try {
    return compiler::InferOutputDims(layer, {}, inputs, std::nullopt).at(0);
  } catch (const Error& error) {
    throw Refusal("makes a layer that cannot be: ", error.message());
  }
}

Numbers Fold(const proto::Message& parameters, std::vector<Operand> operands) {
  using namespace compiler;
  lbann_data::Layer layer;
  proto::SetLayerType(parameters, layer);
  ProgramBuilder program;
  LayerSite site = {.message = layer, .name = "", .inputs = {}, .is_alone = true};
  std::vector<runtime::Array> arguments;
  for (Operand& operand : operands) {
    const ir::Type type = {ir::DType::kF64, Batched(ToDims(operand.dims))};
    site.inputs.push_back({program.Read({absl::StrCat(arguments.size()), type}), "", {}});
    arguments.push_back(std::move(operand.numbers));
  }
  const proto::SourceMap sources;
  WeightsTable weights({}, nullptr, sources, nullptr, {}, ir::DType::kF64);
  const DataDims no_data;
  std::vector<std::string> warnings;
  program.Write("result", LowerLayer(site, {program, weights, sources, no_data, Mode::kTest, warnings}).values[0]);
  const ir::Function function = SpecializeToRank(Decompose(program.Finish().function), Mesh(), 1);
  return std::move(runtime::Interpret(function, arguments, runtime::Communicator(std::nullopt))[0]);
}

Numbers Cut(const Numbers& numbers, const Dims& dims, int axis, int64_t begin, int64_t size) {
  const int64_t inner = Count({dims.begin() + axis + 1, dims.end()});
  Numbers range;
  for (auto row = numbers.begin(); row != numbers.end(); row += dims[axis] * inner)
    range.insert(range.end(), row + begin * inner, row + (begin + size) * inner);
  return range;
}

}  // namespace weft::importer
