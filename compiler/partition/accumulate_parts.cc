#include "compiler/ir/ops.h"
#include "compiler/partition/passes.h"
#include "compiler/partition/sample_stages.h"

namespace weft::compiler {

// The parts are written out rather than looped over, so that each gets all that a step outside loops does: bf16,
// epilogues and recomputation. They share their kernels.
std::optional<ir::Function> SpecializeInParts(const ir::Function& function, const Mesh& mesh, int64_t batch_size,
                                              int parts) {
  using namespace ir;
  const int64_t samples = mesh.ShareOf(batch_size);
  const SampleStages stages(function);
  if (parts > samples || !stages.is_valid()) return std::nullopt;
  const Dims sizes = BlockSizes(samples, parts);
  const std::vector<ValueId>& outputs = stages.outputs();
  return stages.Specialize(mesh, batch_size, [&](Rewriter& before) {
    Values results(outputs.size());
    std::vector<Values> pieces(outputs.size());
    for (int part = 0; part < parts; ++part) {
      const Values own = stages.RunOn(sizes[part], before.target(), [&](ValueId input) {
        const std::optional<int> axis = stages.BatchAxisOf(input);
        return axis ? Split(before[input], *axis, sizes)[part] : before[input];
      });
      for (size_t i = 0; i < outputs.size(); ++i) {
        if (stages.BatchAxisOf(outputs[i])) {
          pieces[i].push_back(own[i]);
        } else {
          results[i] = results[i] ? Settled(results[i] + own[i]) : own[i];
        }
      }
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (!pieces[i].empty()) results[i] = Concatenate(pieces[i], *stages.BatchAxisOf(outputs[i]));
    }
    return results;
  });
}

}  // namespace weft::compiler
