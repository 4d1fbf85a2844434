#pragma once

#include <memory>
#include <span>

#include "compiler/plan/plan.h"
#include "runtime/backends/rejections.h"
#include "runtime/comm/communicator.h"

namespace weft::runtime {

using compiler::Variable;

// What one of a plan's steps adds to the time of the whole.
struct StepTime {
  std::string what, layers;
  int64_t runs;
  double seconds;
  int64_t bytes = 0, flops = 0;  // Of one run.
};

// Loading found that the device's library cannot do a plan's fused attention.
class NoFusedAttention : public Error {
 public:
  NoFusedAttention() : Error({}, "the GPU has no fused attention") {}
};

// A plan that is ready to run. It must not outlive its backend.
class Executable {
 public:
  virtual ~Executable() = default;
  // May return before the device is done. Collective, if the plan has collectives.
  virtual void Run() = 0;
  // Times each step by itself, which leaves the variables with meaningless values. Collective, as `Run` is.
  virtual std::vector<StepTime> Profile() { return {}; }
};

// A device, and the variables that live on it. Variables are told apart by name and size, and all calls take effect in
// the order in which they were made.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual std::string Description() const = 0;
  virtual compiler::Target target() const = 0;
  // The number of host threads of this rank.
  virtual int threads() const { return 1; }
  virtual std::unique_ptr<Executable> Load(compiler::Plan plan) = 0;
  // Collective. The candidates that loading has rejected on any rank since the last call. From then on all ranks leave
  // them out, and `target` may differ.
  virtual std::vector<Rejection> ShareRejections() { return {}; }
  // What `Load` would allocate, if that is known.
  virtual int64_t BytesToLoad(const compiler::Plan& /*plan*/) const { return 0; }

  virtual void Write(const Variable& variable, std::span<const double> values) = 0;
  virtual std::vector<double> Read(const Variable& variable) = 0;
  // An integer scalar as it was a short while ago, without waiting for the device.
  virtual int64_t Peek(const Variable& variable) { return static_cast<int64_t>(Read(variable)[0]); }
  // The first entries of an f32 variable, from or to memory of the host or of the device.
  virtual void WriteFront(const Variable& variable, std::span<const float> values);
  virtual void ReadFront(const Variable& variable, std::span<float> values);
  // Writes an f32 or f64 input without waiting for earlier steps. `values` is free for reuse after `AwaitFeeds`, and is
  // converted if it has the other type.
  void Feed(const Variable& variable, std::span<const float> values);
  void Feed(const Variable& variable, std::span<const double> values);
  virtual void AwaitFeeds() {}
  // How many threads may read samples without slowing the steps.
  virtual int FeedingThreads() const { return 1; }
  // Host memory from which `Feed` is fastest.
  virtual std::shared_ptr<std::byte> AllocateForFeeding(int64_t bytes);
  virtual void Synchronize() {}

  // GPU memory in bytes, counting all processes.
  struct Memory {
    int64_t used, total;
  };
  virtual std::optional<Memory> GpuMemory() const { return std::nullopt; }

 private:
  virtual void FeedBytes(const Variable& variable, std::span<const std::byte> bytes) = 0;
};

// Whether the GPU backend trusts cached verification results, or verifies each candidate again.
enum class Verification { kCached, kFresh };

// Collective; throws on all ranks or on none.
std::unique_ptr<Backend> MakeBackend(const RunOptions& options, const Communicator& communicator,
                                     Verification verification = Verification::kCached);

// Why CUDA cannot be used, or nothing if it can.
std::optional<std::string> WhyNoCuda();
// The target for the first GPU, if one is usable.
std::optional<compiler::Target> LocalGpu();

// A line for each backend and for MPI, with the versions of their libraries.
std::string DescribeBackends();

}  // namespace weft::runtime
