#include "compiler/model/compile.h"

#include "base/check.h"
#include "compiler/codegen/cuda.h"
#include "compiler/ir/verify.h"
#include "compiler/loops/passes.h"
#include "compiler/model/fit_memory.h"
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

constexpr int64_t kBucketBytes = 4 << 20;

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

// `division` has been applied to the forward pass, as far as it concerns that.
std::optional<Draft> DraftOf(Program program, const Mesh& mesh, int64_t batch_size, const Target& target,
                             const StepDivision& division, const PassObserver& observer) {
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
  run("propagate shards", [&](const auto&) { return PropagateShards(plan.program, mesh); });
  run("place collectives", [&](const auto&) { return PlaceCollectives(plan.program, mesh); });
  if (optimizes) {
    run("prefetch weights", PrefetchWeights);
    run("bucket allreduces", [&](const auto& function) { return BucketAllReduces(function, mesh, kBucketBytes); });
  }
  std::optional<ir::Function> divided;
  if (division.parts > 1) {
    divided = SpecializeInParts(plan.program.function, mesh, batch_size, *division.parts);
    if (!divided) return std::nullopt;
  } else if (!division.parts && target.backend == Backend::kCpu && precision != Precision::kBf16) {
    divided = SpecializeInSlices(plan.program.function, mesh, batch_size, target.threads);
  }
  run("specialize to rank", [&](const auto& function) {
    return divided ? *std::exchange(divided, {}) : SpecializeToRank(function, mesh, batch_size);
  });
  run("expand parallel scans", [&](const auto& function) { return ExpandParallelScans(function, mesh, batch_size); });
  if (!optimizes) return Draft{std::move(plan)};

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
  plan.economies = {division.parts.value_or(1), division.cuts_scans};
  const int sharers = splits_time || plan.program.IsSplit() ? mesh.ranks : 1;
  return Draft{std::move(plan), sharers, splits_time};
}

std::optional<Draft> DraftOf(const Experiment& experiment, const Request& request, const Target& target,
                             const StepDivision& division, const PassObserver& observer) {
  LoweredModel model = LowerModel(experiment, request);
  Canonicalize(model.forward, target, observer);
  const PassRunner run = {model.forward, observer};
  if (FusesAttention(target)) {
    run("form attention", [&](const auto& function) {
      return FormAttention(function, DescribeParameters(experiment, model, request), target);
    });
  }
  if (division.cuts_scans) {
    const std::optional<ir::Function> cut = CutScans(model.forward.function);
    if (!cut) return std::nullopt;
    run("cut scans", [&](const auto&) { return RemoveDeadCode(*cut); });
  }
  // Differentiates, and adds the optimizer.
  StepProgram step = BuildStep(experiment, model, request);
  model.forward = {};
  std::optional<Draft> draft =
      DraftOf(std::move(step.program), model.summary.mesh, request.batch_size, target, division, observer);
  if (!draft) return std::nullopt;
  draft->plan.weights_without_gradient = std::move(step.weights_without_gradient);
  for (const LayerInfo& layer : model.summary.layers) draft->plan.layer_names.push_back(layer.name);
  return draft;
}

Plan Finished(Drafter draft, int64_t memory_limit) {
  Plan plan = FitInMemory(draft, memory_limit);
  if (plan.target.IsCuda()) GenerateCudaKernels(plan);
  return plan;
}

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
  return Finished(
      [&](const StepDivision& division) { return DraftOf(experiment, request, target, division, observer); },
      request.memory_limit);
} catch (const std::overflow_error& overflow) {
  const proto::Document& document = DocumentOf(experiment);
  throw Error(document.sources.Of(document.root.trainer(), "mini_batch_size"),
              absl::StrCat("a mini-batch of ", request.batch_size, " is too large for the model: ", overflow.what()));
}

Plan CompileProgram(const Program& program, const Mesh& mesh, int64_t batch_size, const Target& target,
                    const PassObserver& observer, int64_t memory_limit) {
  const auto draft = [&](const StepDivision& division) {
    return division.cuts_scans ? std::nullopt : DraftOf(program, mesh, batch_size, target, division, observer);
  };
  return Finished(draft, memory_limit);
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

ModelSummary Summarize(const Experiment& experiment, const DataDims& data, bool follows_callbacks, const Mesh& ranks) {
  return LowerModel(experiment,
                    {.data = data, .mesh = ranks, .follows_callbacks = follows_callbacks, .knows_mesh = false})
      .summary;
}

}  // namespace weft::compiler
