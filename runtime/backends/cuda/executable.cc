#include "runtime/backends/cuda/executable.h"

#include "compiler/codegen/cuda.h"
#include "compiler/plan/segments.h"
#include "runtime/backends/cuda/nvrtc.h"

namespace weft::runtime {
namespace {

using compiler::Call;
using compiler::Launch;
using compiler::Step;

class CudaExecutable final : public Executable {
 public:
  CudaExecutable(compiler::Plan plan, Addresses addresses, CudaContext& context)
      : plan_(std::move(plan)),
        addresses_(std::move(addresses)),
        context_(context),
        segments_(compiler::CutIntoSegments(plan_, [&](const Step& step) { return NeedsHost(step); })) {
    LoadKernels();
    compiler::ForEachLeaf(plan_.steps, [&](const Step& step) { operations_[&step] = Prepare(step); });
  }

  void Run() override {
    CheckCuda(cudaSetDevice(context_.device));
    // Capturing a collective can wait for other ranks, so it cannot be part of loading, which may fail on one alone.
    while (graphs_.size() < segments_.size()) {
      graphs_.push_back(Capture(stream(), [&] { Enqueue(segments_[graphs_.size()].launches); }));
    }
    for (size_t i = 0; i < segments_.size(); ++i) {
      CheckCuda(cudaGraphLaunch(graphs_[i].get(), stream()));
      if (const auto& launch = segments_[i].host_step) operations_.at(launch->step)(launch->iteration);
    }
  }

 private:
  cudaStream_t stream() const { return context_.stream.get(); }
  bool NeedsHost(const Step& step) const { return step.IsCollective() && !context_.nccl; }

  void LoadKernels() {
    std::vector<std::string> sources = plan_.kernel_sources;
    std::erase_if(sources, [&](const std::string& source) { return context_.module_of_source.contains(source); });
    const std::vector<std::string> cubins = CompileKernels(sources, plan_.target.compute_capability, context_.threads);
    for (size_t i = 0; i < sources.size(); ++i) {
      cudaLibrary_t module = nullptr;
      CheckCuda(cudaLibraryLoadData(&module, cubins[i].data(), nullptr, nullptr, 0, nullptr, nullptr, 0));
      context_.module_of_source[sources[i]].reset(module);
    }
  }

  CudaOperation Prepare(const Step& step) {
    if (step.launch) return PrepareKernel(*step.launch);
    const Call& call = std::get<Call>(step.work);
    if (NeedsHost(step)) return [this, &call](int64_t iteration) { SumThroughHost(call, iteration); };
    if (step.IsCollective()) return context_.nccl->Prepare(call, addresses_, 0);
    const bool is_product = call.opcode == ir::Opcode::kDot;
    std::unique_ptr<Library>& library = is_product ? context_.cublas : context_.cudnn;
    if (!library) library = (is_product ? OpenCublas : OpenCudnn)(stream(), context_.deterministic);
    return library->Prepare(call, addresses_, plan_.buffers[call.workspace].type.bytes());
  }

  CudaOperation PrepareKernel(const compiler::KernelLaunch& launch) {
    cudaKernel_t kernel = nullptr;
    CheckCuda(cudaLibraryGetKernel(&kernel, context_.module_of_source.at(plan_.kernel_sources[launch.source]).get(),
                                   compiler::kKernelName));
    return [this, kernel, &launch](int64_t iteration) {
      std::vector<std::byte*> pointers(launch.arguments.size());
      std::vector<void*> arguments(pointers.size());
      for (size_t i = 0; i < pointers.size(); ++i) {
        pointers[i] = addresses_(launch.arguments[i], iteration);
        arguments[i] = static_cast<void*>(&pointers[i]);
      }
      CheckCuda(cudaLaunchKernel(kernel, dim3(launch.blocks), dim3(compiler::kThreadsPerBlock), arguments.data(), 0,
                                 stream()));
    };
  }

  void SumThroughHost(const Call& call, int64_t iteration) {
    const compiler::View &from = call.operands[0], &to = call.results[0];
    staging_.resize(to.size() * ir::SizeOf(to.dtype));
    CheckCuda(cudaMemcpyAsync(staging_.data(), addresses_(from, iteration), staging_.size(), cudaMemcpyDeviceToHost,
                              stream()));
    CheckCuda(cudaStreamSynchronize(stream()));
    context_.communicator.Wait(context_.communicator.StartSum(staging_.data(), staging_.data(), to.size(), to.dtype));
    CheckCuda(
        cudaMemcpyAsync(addresses_(to, iteration), staging_.data(), staging_.size(), cudaMemcpyHostToDevice, stream()));
    CheckCuda(cudaStreamSynchronize(stream()));
  }

  // One stream captures the whole graph: before each launch it is told which nodes to follow.
  void Enqueue(const std::vector<Launch>& launches) {
    std::vector<std::vector<cudaGraphNode_t>> last_nodes;
    for (const Launch& launch : launches) {
      std::vector<cudaGraphNode_t> before;
      for (const int earlier : launch.after) before = ir::Joined(std::move(before), last_nodes[earlier]);
      std::ranges::sort(before);
      before.erase(std::ranges::unique(before).begin(), before.end());
      CheckCuda(cudaStreamUpdateCaptureDependencies(stream(), before.data(), nullptr, before.size(),
                                                    cudaStreamSetCaptureDependencies));
      operations_.at(launch.step)(launch.iteration);

      cudaStreamCaptureStatus status{};
      const cudaGraphNode_t* nodes = nullptr;
      const cudaGraphEdgeData* edges = nullptr;
      size_t count = 0;
      CheckCuda(cudaStreamGetCaptureInfo(stream(), &status, nullptr, nullptr, &nodes, &edges, &count));
      last_nodes.emplace_back(nodes, nodes + count);
    }
  }

  compiler::Plan plan_;
  Addresses addresses_;
  CudaContext& context_;
  std::vector<compiler::Segment> segments_;
  absl::flat_hash_map<const Step*, CudaOperation> operations_;
  std::vector<GraphExec> graphs_;
  std::vector<std::byte> staging_;
};

}  // namespace

std::unique_ptr<Executable> MakeCudaExecutable(compiler::Plan plan, Addresses addresses, CudaContext& context) {
  return std::make_unique<CudaExecutable>(std::move(plan), std::move(addresses), context);
}

}  // namespace weft::runtime
