#include "runtime/backends/cuda/autotuning/candidates.h"

#include <algorithm>
#include <set>

#include "runtime/backends/cuda/autotuning/verification.h"
#include "runtime/backends/cuda/device/cufft.h"
#include "runtime/backends/cuda/device/cusolver.h"

namespace weft::runtime {
namespace {

using compiler::Dispatch;
using compiler::KernelLaunch;
using compiler::Step;
using Family = KernelLaunch::Family;

CudaOperation PrepareKernel(const KernelLaunch& launch, const Workbench& bench) {
  cudaKernel_t kernel = bench.context.kernels.Load(bench.plan.kernel_sources[launch.source]);
  return [kernel, &launch, &addresses = bench.addresses, stream = bench.context.stream()](int64_t iteration) {
    std::vector<std::byte*> pointers(launch.arguments.size());
    std::vector<void*> arguments(pointers.size());
    for (size_t i = 0; i < pointers.size(); ++i) {
      pointers[i] = addresses(launch.arguments[i], launch.IterationOfArguments(iteration));
      arguments[i] = static_cast<void*>(&pointers[i]);
    }
    LaunchKernel(kernel, launch.blocks, arguments, stream, launch.IsPersistent());
  };
}

// A persistent kernel runs alone: two at once could deadlock, each holding multiprocessors that the other needs.
Candidate ByKernel(const KernelLaunch& launch, const Workbench& bench) {
  return {.name = NameOf(launch.family),
          .prepare = [&launch, &bench] { return PrepareKernel(launch, bench); },
          .is_plain = launch.family == Family::kPlain,
          .dispatch = launch.IsPersistent() ? Dispatch::kExclusive : Dispatch::kConcurrent};
}

std::vector<Candidate> ByOwnKernels(const Step& step, const Workbench& bench) {
  std::vector<Candidate> candidates = {ByKernel(*step.launch, bench)};
  if (step.second_launch)
    candidates.emplace_back(ByKernel(*step.second_launch, bench)).relative = NameOf(step.launch->family);
  return candidates;
}

// Runs the operations, and then the steps' kernels.
CudaOperation PrepareInTurn(std::vector<CudaOperation> operations, std::span<const Step> steps,
                            const Workbench& bench) {
  operations.reserve(operations.size() + steps.size());
  for (const Step& step : steps) operations.push_back(PrepareKernel(*step.launch, bench));
  return [operations](int64_t iteration) {
    for (const CudaOperation& operation : operations) operation(iteration);
  };
}

// Its kernels form one candidate, because only the last one produces the convolution's result.
Candidate ByDirectConvolution(const Step& step, const Workbench& bench) {
  return {AlternativeName(step), [&step, &bench] { return PrepareInTurn({}, step.alternative, bench); }};
}

Dispatch DispatchOfProducts(const Workbench& bench) {
  return bench.plan.target.MustSerializeProducts() ? Dispatch::kExclusive : Dispatch::kConcurrent;
}

std::vector<Candidate> ByCusolver(const compiler::Call& call, const Workbench& bench) {
  CudaContext& context = bench.context;
  if (!context.cusolver)
    context.cusolver =
        OpenCusolver({context.stream(), context.precision(), context.options.deterministic, context.cache});
  return context.cusolver->CandidatesFor(call, bench.addresses, bench.plan.buffers[call.workspace].type.bytes());
}

std::vector<Candidate> ByLibrary(const compiler::Call& call, const Workbench& bench) {
  if (call.opcode == ir::Opcode::kInverse) return ByCusolver(call, bench);
  CudaContext& context = bench.context;
  if (call.opcode == ir::Opcode::kFft)
    return {ByCufft(call, bench.addresses, bench.plan.buffers[call.workspace].type.bytes(), context)};
  const bool is_product = call.opcode == ir::Opcode::kDot;
  std::unique_ptr<Library>& library = is_product ? context.cublas : context.cudnn;
  if (!library) {
    library = (is_product ? OpenCublas : OpenCudnn)(
        {context.stream(), context.precision(), context.options.deterministic, context.cache});
  }
  std::vector<Candidate> candidates =
      library->CandidatesFor(call, bench.addresses, bench.plan.buffers[call.workspace].type.bytes());
  for (Candidate& candidate : candidates) candidate.dispatch = DispatchOfProducts(bench);
  return candidates;
}

// Only timing can choose an epilogue, since the chain's own steps come first. The kernels after one are checked as a
// part of it, so it is left out where they are known to crash.
bool TriesEpilogues(const CudaContext& context) {
  return !context.options.deterministic && !context.options.plain_kernels &&
         !context.rejections.BansForAllLayers(NameOf(Family::kVectorized));
}

// One for each of the library's ways to do the chain's call with its epilogue.
std::vector<Candidate> ByEpilogue(const Step& step, const Workbench& bench) try {
  std::vector<Candidate> candidates = ByLibrary(std::get<compiler::Call>(step.alternative[0].work), bench);
  for (Candidate& candidate : candidates) {
    candidate.prepare = [prepare_call = candidate.prepare, &step, &bench] {
      return PrepareInTurn({prepare_call()}, std::span(step.alternative).subspan(1), bench);
    };
  }
  return candidates;
} catch (const Unsupported&) {
  return {};
}

std::vector<Candidate> AllCandidates(const Step& step, const Workbench& bench) {
  if (const auto* chain = std::get_if<compiler::Chain>(&step.work)) {
    std::vector<Candidate> candidates = {
        {.name = "separate launches", .is_plain = true, .dispatch = Dispatch::kUnrolled, .parts = &chain->steps}};
    return TriesEpilogues(bench.context) ? ir::Joined(std::move(candidates), ByEpilogue(step, bench)) : candidates;
  }
  if (const auto* loop = std::get_if<compiler::Loop>(&step.work)) {
    std::vector<Candidate> candidates = {
        {.name = "the loop's body", .is_plain = true, .dispatch = Dispatch::kUnrolled, .parts = &loop->body}};
    // Skip the loop's own kernels if tensor-core kernels are banned: they are built from them, and would crash too.
    if (step.launch && !bench.context.rejections.BansForAllLayers(NameOf(Family::kTensorCore)))
      std::ranges::move(ByOwnKernels(step, bench), std::back_inserter(candidates));
    return candidates;
  }
  if (!step.launch) {
    std::vector<Candidate> candidates = ByLibrary(std::get<compiler::Call>(step.work), bench);
    if (!step.alternative.empty()) candidates.push_back(ByDirectConvolution(step, bench));
    return candidates;
  }
  std::vector<Candidate> candidates = ByOwnKernels(step, bench);
  if (step.plain_launch) candidates.emplace_back(ByKernel(*step.plain_launch, bench)).quota = 1;
  if (!step.alternative.empty()) {
    candidates.push_back({.name = AlternativeName(step),
                          .is_plain = true,
                          .dispatch = DispatchOfProducts(bench),
                          .parts = &step.alternative});
  }
  return candidates;
}

void CollectLikelySources(const std::vector<Step>& steps, const Workbench& bench, std::set<int>& sources) {
  const bool only_plain = bench.context.options.plain_kernels;
  for (const Step& step : steps) {
    if (const std::vector<Step>* inner = step.InnerSteps()) CollectLikelySources(*inner, bench, sources);
    if (!std::holds_alternative<compiler::Chain>(step.work) || TriesEpilogues(bench.context))
      CollectLikelySources(step.alternative, bench, sources);
    if (step.launch && (!only_plain || step.launch->family == Family::kPlain)) sources.insert(step.launch->source);
    if (step.second_launch && !only_plain && !bench.context.options.deterministic)
      sources.insert(step.second_launch->source);
    if (step.plain_launch && (only_plain || IsLarge(FootprintOf(step, bench.plan))))
      sources.insert(step.plain_launch->source);
  }
}

}  // namespace

std::vector<Candidate> CandidatesFor(const Step& step, const Workbench& bench) {
  std::vector<Candidate> candidates = AllCandidates(step, bench);
  if (bench.context.options.plain_kernels)
    std::erase_if(candidates, [](const Candidate& candidate) { return !candidate.is_plain; });
  if (bench.context.options.deterministic) {
    for (Candidate& candidate : candidates) candidate.quota = 1;
  }
  return candidates;
}

std::vector<std::string> SourcesToCompile(const Workbench& bench) {
  std::set<int> indices;
  CollectLikelySources(bench.plan.steps, bench, indices);
  std::vector<std::string> sources;
  sources.reserve(indices.size());
  for (const int index : indices) sources.push_back(bench.plan.kernel_sources[index]);
  return sources;
}

}  // namespace weft::runtime
