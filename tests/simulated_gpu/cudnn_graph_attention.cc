// A graph of attention, or of its gradient.

#include "tests/simulated_gpu/cudnn_interpreter.h"
#include "tests/simulated_gpu/settings.h"

namespace weft::simulated_gpu {

OperationGraph AttentionGraph(std::span<const std::shared_ptr<const Descriptor>> operations) {
  std::vector<GraphOperation> parts;
  parts.reserve(operations.size());
  for (const auto& operation : operations) parts.push_back(ReadGraphOperation(*operation));
  const auto interpreter = std::make_shared<GraphInterpreter>(std::move(parts));
  OperationGraph graph;
  graph.tensors = interpreter->TensorsInMemory();
  for (const GraphTensor& tensor : graph.tensors) graph.identity = HashDims(graph.identity, tensor.dims);
  if (Architecture() >= 80) {
    // cudnn-frontend puts arrays of its own at the start of the workspace, and does not pad them.
    graph.engines.push_back({.label = "cudnn graph attention",
                             .workspace_bytes = 256,
                             .workspace_alignment = sizeof(float),
                             .compiles_at_run_time = true});
  }
  graph.run = [interpreter](const VariantPack& pack, int /*engine*/, bool is_wrong) {
    interpreter->Run(pack, is_wrong);
  };
  return graph;
}

}  // namespace weft::simulated_gpu
