#include "compiler/model/compile.h"

#include "base/check.h"
#include "compiler/codegen/cuda.h"
#include "compiler/ir/verify.h"
#include "compiler/loops/passes.h"
#include "compiler/model/layers/lower_model.h"
#include "compiler/model/training/known_parameters.h"
#include "compiler/model/training/step.h"
#include "compiler/partition/passes.h"
#include "compiler/plan/passes.h"
#include "compiler/simplify/attention.h"
#include "compiler/simplify/passes.h"
#include "proto/document.h"
#include "proto/float64.h"

namespace weft::compiler {
namespace {

constexpr int64_t kMiB = 1 << 20;
constexpr int64_t kBucketBytes = 4 * kMiB;
// A GPU runs independent steps side by side; a CPU gains more from reusing what is in its cache.
constexpr int64_t kGpuArenaSlack = 256 * kMiB;
constexpr int64_t kGpuProductWorkspace = 32 * kMiB;

void LimitProductWorkspaces(Plan& plan, int64_t most_bytes) {
  ForEachLeaf(plan.steps, [&](const Step& step) {
    const auto* call = std::get_if<Call>(&step.work);
    if (call == nullptr || call->opcode != ir::Opcode::kDot || call->workspace < 0) return;
    int64_t& bytes = plan.buffers[call->workspace].type.dims[0];
    bytes = std::min(bytes, most_bytes);
  });
}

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

void Canonicalize(Program& forward, const Target& target, const PassObserver& observer) {
  const PassRunner run = {forward, observer};
  run("form composites", FormComposites);
  if (target.backend == Backend::kReference) return;
  run("simplify the forward pass", Simplify);
  run("merge shared products", MergeSharedProducts);
  run("roll loops", RollLoops);
  run("batch over steps", BatchOverSteps);
  run("split before element-wise", SplitBeforeElementwise);
}

Plan Compile(const Experiment& experiment, const Request& request, const Target& target,
             const PassObserver& observer) try {
  LoweredModel model = LowerModel(experiment, request);
  Canonicalize(model.forward, target, observer);
  const PassRunner run = {model.forward, observer};
  if (FusesAttention(target)) {
    run("form attention", [&](const auto& function) {
      return FormAttention(function, DescribeParameters(experiment, model, request), target);
    });
  }
  // Differentiates, and adds the optimizer.
  StepProgram step = BuildStep(experiment, model, request);
  model.forward = {};
  Plan plan = CompileProgram(std::move(step.program), request.mesh, request.batch_size, target, observer);
  plan.weights_without_gradient = std::move(step.weights_without_gradient);
  for (const LayerInfo& layer : model.summary.layers) plan.layer_names.push_back(layer.name);
  return plan;
} catch (const std::overflow_error& overflow) {
  const proto::Document& document = DocumentOf(experiment);
  throw Error(document.sources.Of(document.root.trainer(), "mini_batch_size"),
              absl::StrCat("a mini-batch of ", request.batch_size, " is too large for the model: ", overflow.what()));
}

Plan CompileProgram(Program program, const Mesh& mesh, int64_t batch_size, const Target& target,
                    const PassObserver& observer) {
  CheckPrecision(target);
  const bool optimizes = target.backend != Backend::kReference;
  const Precision precision = optimizes ? target.precision : Precision::kFp32;
  Plan plan = {target, std::move(program)};
  const PassRunner run = {plan.program, observer};
  const bool splits_time = mesh.ranks > 1 && plan.program.function.Has(ir::Opcode::kParallelScan);
  run("remove dead code", RemoveDeadCode);
  run("decompose", [&](const auto& function) { return Decompose(function, precision); });
  if (optimizes) {
    run("simplify the step", Simplify);
    run("sum after scans", SumAfterScans);
  }
  run("propagate shards", [&](const auto&) { return PropagateShards(plan.program, mesh, batch_size); });
  run("place collectives", [&](const auto&) { return PlaceCollectives(plan.program, mesh); });
  if (optimizes)
    run("bucket allreduces", [&](const auto& function) { return BucketAllReduces(function, kBucketBytes); });
  run("specialize to rank", [&](const auto& function) {
    const bool slices = target.backend == Backend::kCpu && precision != Precision::kBf16;
    const auto sliced = slices ? SpecializeInSlices(function, mesh, batch_size, target.threads) : std::nullopt;
    return sliced ? *sliced : SpecializeToRank(function, mesh, batch_size);
  });
  run("expand parallel scans", [&](const auto& function) { return ExpandParallelScans(function, mesh, batch_size); });
  if (!optimizes) return plan;

  run("simplify the rank's step", Simplify);
  if (target.UsesTensorCores()) {
    run("split products", SplitProducts);
    run("rotate scans", RotateScans);
  }
  if (target.IsCuda()) {
    run("stage long reductions", [&](const auto& function) { return StageLongReductions(function, target); });
    run("fold addends", [&](const auto& function) { return FoldAddends(function, target); });
  }
  if (precision == Precision::kBf16) run("narrow products", NarrowProducts);
  plan.steps = Schedule(Bufferize(plan.program, target, plan.buffers), target, plan.buffers);
  if (target.IsCuda()) {
    AddAlternatives(plan.steps, plan.buffers);
    AddEpilogues(plan.steps, target, plan.buffers);
  }
  // Weights are sharded, and time is split, to save memory, so then a GPU's spare room shrinks too.
  const auto is_sharded = [](const Variable& read) { return read.layout.IsSharded(); };
  const int sharers = splits_time || std::ranges::any_of(plan.program.reads, is_sharded) ? mesh.ranks : 1;
  if (sharers > 1) LimitProductWorkspaces(plan, std::max(kGpuProductWorkspace / sharers, 4 * kMiB));
  AllocateArena(plan, target.IsCuda() && !splits_time ? kGpuArenaSlack / sharers : 0);
  if (target.IsCuda()) GenerateCudaKernels(plan);
  return plan;
}

Precision PrecisionFor(const Experiment& experiment, std::optional<Precision> asked) {
  proto::CheckFloat64(DocumentOf(experiment), asked.value_or(Precision::kFp32));
  if (asked) return *asked;
  const lbann_data::Model& model = DocumentOf(experiment).root.model();
  const auto is_half = [](const auto& part) { return part.datatype() == lbann_data::FP16; };
  const bool is_mixed = model.amp().enabled() || std::ranges::any_of(model.layer(), is_half) ||
                        std::ranges::any_of(model.weights(), is_half);
  return is_mixed ? Precision::kBf16 : Precision::kFp32;
}

ModelSummary Summarize(const Experiment& experiment, const DataDims& data, bool follows_callbacks) {
  return LowerModel(experiment, {.data = data, .follows_callbacks = follows_callbacks, .knows_mesh = false}).summary;
}

}  // namespace weft::compiler
