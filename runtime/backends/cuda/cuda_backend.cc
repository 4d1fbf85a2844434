#include <absl/strings/str_cat.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <set>

#include "runtime/backends/cuda/executable.h"
#include "runtime/backends/devices.h"
#include "runtime/comm/waiting.h"

namespace weft::runtime {
namespace {

constexpr const char* kGpuIsLost = "a kernel has hung or failed, and the GPU is lost to this process";

int SelectDevice(const RunOptions& options, const Communicator& communicator) {
  int count = 0;
  CheckCuda(cudaGetDeviceCount(&count));
  const int device = options.gpu.value_or(communicator.place_on_node() % count);
  if (device < 0 || device >= count)
    throw Error({}, absl::StrCat("there is no GPU ", device, "; the last one is ", count - 1));
  CheckCuda(cudaSetDevice(device));
  return device;
}

cudaDeviceProp PropertiesOf(int device) {
  cudaDeviceProp properties{};
  CheckCuda(cudaGetDeviceProperties(&properties, device));
  return properties;
}

compiler::Target TargetOf(const cudaDeviceProp& properties, Precision precision) {
  return {compiler::Backend::kCuda, properties.major * 10 + properties.minor, precision,
          properties.multiProcessorCount};
}

// The cache, scoped by everything besides the step that affects a candidate's correctness and speed.
DiskCache CacheFor(const cudaDeviceProp& properties, const RunOptions& options) {
  return DiskCache().Within(absl::StrCat(properties.name, ", ", properties.multiProcessorCount, " SMs, precision ",
                                         static_cast<int>(options.precision.value_or(Precision::kFp32)),
                                         options.deterministic ? ", deterministic, " : ", ", LoadedCudaVersions(),
                                         "\n"));
}

// Double buffering for one input, so that a mini-batch is uploaded while the previous step runs.
struct Inbox {
  std::array<std::shared_ptr<std::byte>, 2> buffers;
  std::array<Event, 2> emptied = {NewEvent(), NewEvent()};
  Event filled = NewEvent();
  size_t turn = 0;
};

// A copy of a variable that is transferred to the host asynchronously, without stalling the steps.
struct Glimpse {
  Stream stream = NewStream();
  std::shared_ptr<std::byte> landing = AllocatePinned(sizeof(int64_t));
  int64_t latest = 0;
  bool is_under_way = false;
};

class CudaBackend final : public MemoryBackend {
 public:
  CudaBackend(int device, int threads, const RunOptions& options, const Communicator& communicator,
              Verification verification)
      : properties_(PropertiesOf(device)),
        context_{device,
                 threads,
                 options,
                 communicator,
                 CacheFor(properties_, options),
                 Kernels(properties_.major * 10 + properties_.minor, threads),
                 Records(CacheFor(properties_, options), verification == Verification::kCached)} {
    if (const std::optional<std::string> why = WhyNoKernelsFor(target().compute_capability))
      throw Error({}, absl::StrCat("weft cannot use the ", properties_.name, ": ", *why))
          .Hint("--device=cpu runs without it");
    compiler::CheckPrecision(target());
  }

  // NCCL refuses two ranks on one GPU, unless NCCL_HOSTID makes it take them for different hosts.
  void ConnectRanks() {
    const Communicator& communicator = context_.communicator;
    const char* host = std::getenv("NCCL_HOSTID");
    const std::vector<std::string> gpus = communicator.AllGather(
        std::string(properties_.uuid.bytes, sizeof properties_.uuid) + (host == nullptr ? "" : host));
    if (gpus.size() > 1 && std::set(gpus.begin(), gpus.end()).size() == gpus.size())
      context_.nccl = OpenNccl(stream(), communicator);
  }

  std::string Description() const override {
    const char* collectives = context_.nccl ? ", NCCL" : ", MPI through host memory because ranks share a GPU";
    return absl::StrCat("cuda (", properties_.name, context_.communicator.size() > 1 ? collectives : "", ")");
  }

  compiler::Target target() const override {
    compiler::Target target = TargetOf(properties_, context_.precision());
    target.has_fused_attention =
        !context_.options.plain_kernels && !context_.rejections.BansForAllLayers(kFusedAttention);
    return target;
  }

  int threads() const override { return context_.threads; }

  std::unique_ptr<Executable> Load(compiler::Plan plan) override {
    CheckCuda(cudaSetDevice(context_.device));
    Addresses addresses = Place(plan);
    return MakeCudaExecutable(std::move(plan), std::move(addresses), context_);
  }

  std::vector<Rejection> ShareRejections() override { return context_.rejections.Share(context_.communicator); }

  int64_t Peek(const Variable& variable) override {
    CheckCuda(cudaSetDevice(context_.device));
    const std::byte* address = AddressOf(variable);
    Glimpse& glimpse = glimpses_[address];
    const cudaError_t status = cudaStreamQuery(glimpse.stream.get());
    if (status == cudaErrorNotReady) return glimpse.latest;
    CheckCuda(status);
    if (std::exchange(glimpse.is_under_way, true)) std::memcpy(&glimpse.latest, glimpse.landing.get(), sizeof(int64_t));
    CheckCuda(
        cudaMemcpyAsync(glimpse.landing.get(), address, sizeof(int64_t), cudaMemcpyDeviceToHost, glimpse.stream.get()));
    return glimpse.latest;
  }

  void AwaitFeeds() override { Await(copy_stream_.get()); }

  int FeedingThreads() const override {
    constexpr int kMost = 6;
    return std::clamp(context_.threads - 1, 1, kMost);
  }

  std::shared_ptr<std::byte> AllocateForFeeding(int64_t bytes) override {
    return AllocatePinned(std::max<int64_t>(1, bytes));
  }

  void Synchronize() override { Await(stream()); }

  std::optional<Memory> GpuMemory() const override {
    size_t free = 0, total = 0;
    CheckCuda(cudaSetDevice(context_.device));
    CheckCuda(cudaMemGetInfo(&free, &total));
    return Memory{static_cast<int64_t>(total - free), static_cast<int64_t>(total)};
  }

 private:
  void FeedBytes(const Variable& variable, std::span<const std::byte> values) override {
    CheckCuda(cudaSetDevice(context_.device));
    std::byte* destination = AddressOf(variable);
    Inbox& inbox = inboxes_[destination];
    const size_t turn = inbox.turn ^= 1;
    const size_t bytes = values.size_bytes();
    if (!inbox.buffers[turn]) inbox.buffers[turn] = AllocateOnDevice(static_cast<int64_t>(bytes));
    CheckCuda(cudaStreamWaitEvent(copy_stream_.get(), inbox.emptied[turn].get()));
    CheckCuda(
        cudaMemcpyAsync(inbox.buffers[turn].get(), values.data(), bytes, cudaMemcpyHostToDevice, copy_stream_.get()));
    CheckCuda(cudaEventRecord(inbox.filled.get(), copy_stream_.get()));
    CheckCuda(cudaStreamWaitEvent(stream(), inbox.filled.get()));
    CheckCuda(cudaMemcpyAsync(destination, inbox.buffers[turn].get(), bytes, cudaMemcpyDeviceToDevice, stream()));
    CheckCuda(cudaEventRecord(inbox.emptied[turn].get(), stream()));
  }

  cudaStream_t stream() const { return context_.stream(); }

  void Await(cudaStream_t busy) const {
    if (IsGpuAbandoned()) throw Error({}, kGpuIsLost);
    const Waiting waiting(context_.nccl ? "a step on the GPU, with its NCCL collectives" : "a step on the GPU",
                          context_.nccl ? Waiting::kForRanks : Waiting::kForItself);
    CheckCuda(cudaStreamSynchronize(busy));
  }

  std::shared_ptr<std::byte> Allocate(int64_t bytes) override {
    CheckCuda(cudaSetDevice(context_.device));
    std::shared_ptr<std::byte> memory = AllocateOnDevice(bytes);
    CheckCuda(cudaMemsetAsync(memory.get(), 0, bytes, stream()));
    return memory;
  }

  void Upload(std::span<const std::byte> from, std::byte* to) override {
    Synchronize();  // Wait here, where the watchdog can see it, not inside the copy.
    CopyAndWait(to, from.data(), std::ssize(from), stream());
  }

  void Download(const std::byte* from, std::span<std::byte> to) override {
    Synchronize();
    CopyAndWait(to.data(), from, std::ssize(to), stream());
  }

  cudaDeviceProp properties_;
  CudaContext context_;
  Stream copy_stream_ = NewStream();
  absl::flat_hash_map<std::byte*, Inbox> inboxes_;
  absl::flat_hash_map<const std::byte*, Glimpse> glimpses_;
};

}  // namespace

std::optional<std::string> WhyNoCuda() {
  int driver = 0, count = 0;
  if (IsGpuAbandoned()) return kGpuIsLost;
  if (cudaDriverGetVersion(&driver) != cudaSuccess || driver == 0) return "there is no NVIDIA driver";
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaErrorInsufficientDriver) {
    return absl::StrCat(
        "the driver is for CUDA ", driver / 1000, ".", driver % 1000 / 10, ", but this weft was built against CUDA ",
        CUDART_VERSION / 1000,
        driver / 1000 == 12 ? "; update the driver, or build weft against CUDA 12" : "; update the driver");
  }
  if (status != cudaSuccess) return cudaGetErrorString(status);
  return count > 0 ? std::nullopt : std::optional<std::string>("there is no GPU");
}

std::optional<compiler::Target> LocalGpu() {
  if (WhyNoCuda()) return std::nullopt;
  return TargetOf(PropertiesOf(0), Precision::kFp32);
}

std::unique_ptr<Backend> MakeCudaBackend(const RunOptions& options, int threads, const Communicator& communicator,
                                         Verification verification) {
  std::unique_ptr<CudaBackend> backend;
  communicator.Agree([&] {
    backend = std::make_unique<CudaBackend>(SelectDevice(options, communicator), threads, options, communicator,
                                            verification);
  });
  backend->ConnectRanks();
  return backend;
}

}  // namespace weft::runtime
