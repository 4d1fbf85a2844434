#include "compiler/model/layers/infer_dims.h"

#include "compiler/model/layers/registry.h"

namespace weft::compiler {

std::vector<std::vector<int64_t>> InferOutputDims(const lbann_data::Layer& layer, const SourcePosition& position,
                                                  const std::vector<KnownTensor>& inputs,
                                                  const std::optional<std::vector<int64_t>>& hint_dims) {
  proto::SourceMap sources;
  sources.SetDefault(position);
  ProgramBuilder program;
  LayerSite site = {.message = layer, .name = layer.name(), .inputs = {}, .is_alone = true};
  for (const KnownTensor& input : inputs) {
    const ir::Value value = program.builder().Parameter({ir::DType::kF32, Batched(ToDims(input.dims))});
    site.inputs.push_back({value, input.source, input.position});
  }
  if (hint_dims) site.hint_dims = ToDims(*hint_dims);
  CheckLayer(site, sources);

  WeightsTable weights({}, nullptr, sources);
  const DataDims no_data;
  std::vector<std::string> warnings;
  std::vector<std::vector<int64_t>> dims;
  for (const ir::Value output : LowerLayer(site, {program, weights, sources, no_data, Mode::kTest, warnings}).values) {
    if (output) dims.emplace_back(output.dims().begin() + 1, output.dims().end());
  }
  return dims;
}

}  // namespace weft::compiler
