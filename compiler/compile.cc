#include "compiler/compile.h"

#include "compiler/codegen/cuda.h"
#include "compiler/ir/verify.h"
#include "compiler/layers/lower_model.h"
#include "compiler/passes/partition.h"
#include "compiler/passes/passes.h"
#include "compiler/plan/allocate.h"
#include "compiler/plan/schedule.h"
#include "compiler/training/step.h"
#include "proto/check.h"

namespace weft::compiler {
namespace {

constexpr int64_t kMiB = 1 << 20;
constexpr int64_t kBucketBytes = 4 * kMiB;
// A GPU runs independent steps side by side; a CPU gains more from reusing what is in its cache.
constexpr int64_t kGpuArenaSlack = 256 * kMiB;

// Runs passes on a program's function, and names the one at fault when something breaks.
struct PassRunner {
  Program& program;
  const PassObserver& observer;

  void operator()(const char* name, absl::FunctionRef<ir::Function(const ir::Function&)> pass) const {
    try {
      program.function = pass(program.function);
      if (observer) ir::Verify(program.function);
    } catch (const InternalError& error) {
      throw InternalError(std::string("pass ") + name + " failed: " + error.what());
    }
    if (observer) observer(name, program.function);
  }
};

}  // namespace

Plan Compile(const Experiment& experiment, const Request& request, const Target& target, const PassObserver& observer) {
  LoweredModel model = LowerModel(experiment, request);
  const PassRunner run = {model.forward, observer};
  run("form composites", FormComposites);
  if (target.backend != Backend::kReference) {
    run("simplify the forward pass", Simplify);
    run("roll loops", RollLoops);
    run("batch over steps", BatchOverSteps);
    run("split before element-wise", SplitBeforeElementwise);
  }
  // Differentiates, and adds the optimizer.
  Plan plan = CompileProgram(BuildStep(experiment, model, request), request.mesh, request.batch_size, target, observer);
  for (const LayerInfo& layer : model.summary.layers) plan.layer_names.push_back(layer.name);
  return plan;
}

Plan CompileProgram(Program program, const Mesh& mesh, int64_t batch_size, const Target& target,
                    const PassObserver& observer) {
  const bool optimizes = target.backend != Backend::kReference, is_cuda = target.backend == Backend::kCuda;
  Plan plan = {target, std::move(program)};
  const PassRunner run = {plan.program, observer};
  run("remove dead code", RemoveDeadCode);
  run("decompose", Decompose);
  if (optimizes) {
    run("simplify the step", Simplify);
    run("sum after scans", SumAfterScans);
  }
  run("place collectives", [&](const auto&) { return PlaceCollectives(plan.program, mesh); });
  if (optimizes)
    run("bucket allreduces", [&](const auto& function) { return BucketAllReduces(function, kBucketBytes); });
  run("specialize to rank", [&](const auto& function) { return SpecializeToRank(function, mesh, batch_size); });
  if (!optimizes) return plan;

  run("simplify the rank's step", Simplify);
  run("stage long reductions", StageLongReductions);
  if (is_cuda) run("fold addends", FoldAddends);
  plan.steps = Schedule(Bufferize(plan.program, target, plan.buffers));
  AllocateArena(plan, is_cuda ? kGpuArenaSlack : 0);
  if (is_cuda) GenerateCudaKernels(plan);
  return plan;
}

ModelSummary Summarize(const Experiment& experiment, const DataDims& data, bool follows_callbacks) {
  return LowerModel(experiment, {.data = data, .follows_callbacks = follows_callbacks}).summary;
}

}  // namespace weft::compiler
