#include "runtime/backends/cuda/executable.h"

#include <absl/cleanup/cleanup.h>
#include <nvtx3/nvToolsExt.h>

#include <cstdlib>

#include "runtime/backends/cuda/autotuning/tuner.h"
#include "runtime/comm/waiting.h"

namespace weft::runtime {
namespace {

using compiler::Call;
using compiler::Dispatch;
using compiler::Launch;
using compiler::Step;

// Honours CUDA_LAUNCH_BLOCKING, the switch for finding a faulty launch, which a CUDA graph would ignore.
bool IsLaunchBlocking() {
  const char* setting = std::getenv("CUDA_LAUNCH_BLOCKING");
  return setting != nullptr && std::string_view(setting) == "1";
}

class CudaExecutable final : public Executable {
 public:
  CudaExecutable(compiler::Plan plan, Addresses addresses, CudaContext& context)
      : plan_(std::move(plan)), addresses_(std::move(addresses)), context_(context) {
    Tune();
  }

  void Run() override {
    CheckCuda(cudaSetDevice(context_.device));
    if (revision_ != context_.rejections.revision()) Tune();
    const Waiting waiting("the launch of a step on the GPU, with its collectives");
    if (!graphs_.empty()) return Replay();
    // Connect here, not while loading: it waits for the other ranks, and loading may fail on one rank alone.
    if (context_.nccl) context_.nccl->Connect(plan_);
    RunLaunchByLaunch();
    if (IsLaunchBlocking()) return;
    for (const compiler::Segment& segment : segments_)
      graphs_.push_back(Capture(stream(), [&] { Enqueue(segment.launches); }));
  }

  std::vector<StepTime> Profile() override {
    Run();
    std::vector<StepTime> profile;
    ForEachLaunch(plan_.steps, 1, [&](const Step& step, int64_t runs) {
      // Skip collectives, since ranks could repeat them unequally often, and host steps, which GPU events cannot time.
      if (step.IsCollective() || DispatchOf(step) == Dispatch::kOnHost) return;
      const Choice& choice = tuner_->ChoiceFor(step);
      const double seconds = tuner_->SupervisorFor(step).Seconds([&] { choice.operation(0); });
      profile.push_back({Summary(step) + " by " + choice.name, LayerNames(step, plan_), runs,
                         static_cast<double>(runs) * seconds, BytesMoved(step) - BytesSavedByEpilogue(step),
                         Flops(step)});
    });
    return profile;
  }

 private:
  cudaStream_t stream() const { return context_.stream(); }

  void Tune() {
    Synchronize();  // Finish earlier work, so that its faults are not blamed on a candidate.
    graphs_.clear();
    revision_ = context_.rejections.revision();
    tuner_.emplace(plan_, addresses_, context_);
    segments_ = compiler::CutIntoSegments(plan_, [&](const Step& step) { return DispatchOf(step); });
  }

  void Synchronize() const {
    const Waiting waiting("a step on the GPU, with its collectives");
    CheckCuda(cudaStreamSynchronize(stream()));
  }

  Dispatch DispatchOf(const Step& step) const {
    if (!step.IsCollective()) return tuner_->ChoiceFor(step).dispatch;
    return context_.nccl ? Dispatch::kConcurrent : Dispatch::kOnHost;
  }

  void ForEachLaunch(const std::vector<Step>& steps, int64_t runs,
                     absl::FunctionRef<void(const Step&, int64_t runs)> visit) const {
    for (const Step& step : steps) {
      const auto* loop = std::get_if<compiler::Loop>(&step.work);
      DispatchOf(step) == Dispatch::kUnrolled
          ? ForEachLaunch(*step.InnerSteps(), runs * (loop == nullptr ? 1 : loop->count), visit)
          : visit(step, runs);
    }
  }

  void RunLaunchByLaunch() {
    const auto run = [&](const Launch& launch) {
      if (!launch.step->IsCollective()) return tuner_->SupervisorFor(*launch.step).Run([&] { Execute(launch); });
      Execute(launch);
      Synchronize();
    };
    Synchronize();
    for (const auto& [launches, host_step] : segments_) {
      std::ranges::for_each(launches, run);
      if (host_step) run(*host_step);
    }
  }

  void Replay() {
    for (size_t i = 0; i < segments_.size(); ++i) {
      CheckCuda(cudaGraphLaunch(graphs_[i].get(), stream()));
      if (const auto& launch = segments_[i].host_step) Execute(*launch);
    }
  }

  // Nsight Systems carries the ranges of a capture over to each replay of the graph.
  void Execute(const Launch& launch) {
    const Step& step = *launch.step;
    nvtxRangePushA(PlaceOf(step, plan_).c_str());
    const auto end_range = absl::MakeCleanup([] { nvtxRangePop(); });
    if (!step.IsCollective()) return tuner_->ChoiceFor(step).operation(launch.iteration);
    const Call& call = std::get<Call>(step.work);
    std::byte *from = addresses_(call.operands[0], launch.iteration),
              *to = addresses_(call.results[0], launch.iteration);
    context_.nccl ? context_.nccl->Enqueue(CollectiveOf(call), from, to) : CommunicateThroughHost(call, from, to);
  }

  void CommunicateThroughHost(const Call& call, const std::byte* from, std::byte* to) {
    const auto bytes = [](const compiler::View& view) { return view.size() * ir::SizeOf(view.dtype); };
    const int64_t sent = bytes(call.operands[0]), received = bytes(call.results[0]);
    const int64_t result_offset = call.opcode == ir::Opcode::kAllReduce ? 0 : sent;
    staging_.resize(std::max(std::ssize(staging_), result_offset + received));
    CopyAndWait(staging_.data(), from, sent, stream());
    context_.communicator.Run(CollectiveOf(call), staging_.data(), staging_.data() + result_offset);
    CopyAndWait(to, staging_.data() + result_offset, received, stream());
  }

  // One stream captures the whole graph: before each launch it is told which nodes to follow.
  void Enqueue(const std::vector<Launch>& launches) {
    std::vector<std::vector<cudaGraphNode_t>> last_nodes;
    for (const Launch& launch : launches) {
      std::vector<cudaGraphNode_t> before;
      for (const int earlier : launch.after) before = ir::Joined(std::move(before), last_nodes[earlier]);
      SetLastNodes(stream(), std::move(before));
      Execute(launch);
      last_nodes.push_back(LastNodes(stream()));
    }
  }

  compiler::Plan plan_;
  Addresses addresses_;
  CudaContext& context_;
  int revision_ = 0;  // `Rejections::revision` when it was last tuned.
  std::optional<Tuner> tuner_;
  std::vector<compiler::Segment> segments_;
  std::vector<GraphExec> graphs_;
  std::vector<std::byte> staging_;
};

}  // namespace

std::unique_ptr<Executable> MakeCudaExecutable(compiler::Plan plan, Addresses addresses, CudaContext& context) {
  return std::make_unique<CudaExecutable>(std::move(plan), std::move(addresses), context);
}

}  // namespace weft::runtime
