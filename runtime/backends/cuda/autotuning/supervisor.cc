#include "runtime/backends/cuda/autotuning/supervisor.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <chrono>
#include <thread>

#include "runtime/comm/waiting.h"

namespace weft::runtime {
namespace {

// Returns `cudaErrorNotReady` after the time limit. It sums its sleeps instead of reading a clock, so that time spent
// suspended by a scheduler is ignored.
cudaError_t AwaitWithin(cudaStream_t stream, double seconds) {
  constexpr int kEagerPolls = 64;
  constexpr double kShortestNap = 20e-6, kLongestNap = 0.02;
  double waited = 0;
  for (int polls = 0;; ++polls) {
    const cudaError_t status = cudaStreamQuery(stream);
    if (status != cudaErrorNotReady || (seconds > 0 && waited > seconds)) return status;
    if (polls < kEagerPolls) continue;
    const double nap = std::clamp(waited / 8, kShortestNap, kLongestNap);
    std::this_thread::sleep_for(std::chrono::duration<double>(nap));
    waited += nap;
  }
}

}  // namespace

std::string Supervisor::Blame(const std::string& crash) const {
  if (!suspect_) return "please report this, with the output of `weft selftest`";
  context_.records.Of(suspect_->key)
      .verdicts.insert_or_assign(suspect_->candidate, Verdict{Verdict::Kind::kCrashes, crash});
  return context_.records.Save(suspect_->key)
             ? "run the same command again: weft now leaves it out"
             : "if WEFT_CACHE_DIR named a writable folder, the next run would leave it out. Or use --plain_kernels";
}

void Supervisor::Run(absl::FunctionRef<void()> enqueue) const {
  const auto blame_for_hang = [this] { return Blame("it did not finish"); };
  std::exception_ptr refusal;
  cudaError_t status = cudaSuccess;
  {
    const Waiting waiting(what_.c_str(), Waiting::kForKernel, blame_for_hang);
    try {
      enqueue();
    } catch (const Error&) {
      refusal = std::current_exception();
      cudaGetLastError();
    }
    status = AwaitWithin(context_.stream(), context_.options.kernel_time_limit);
  }
  if (status == cudaSuccess) {
    if (refusal) std::rethrow_exception(refusal);
    return;
  }
  AbandonGpu();
  if (status == cudaErrorNotReady) {
    throw GpuLost(Error({}, absl::StrCat(what_, " did not finish within ", context_.options.kernel_time_limit, " s"))
                      .Hint(blame_for_hang()));
  }
  const std::string cause = cudaGetErrorString(status);
  throw GpuLost(Error({}, absl::StrCat(what_, " failed on the GPU: ", cause)).Hint(Blame(cause)));
}

double Supervisor::SecondsOnce(absl::FunctionRef<void()> enqueue) const {
  const Event start = NewEvent(cudaEventDefault), stop = NewEvent(cudaEventDefault);
  Run([&] {
    CheckCuda(cudaEventRecord(start.get(), context_.stream()));
    enqueue();
    CheckCuda(cudaEventRecord(stop.get(), context_.stream()));
  });
  float milliseconds = 0;
  CheckCuda(cudaEventElapsedTime(&milliseconds, start.get(), stop.get()));
  return milliseconds / 1e3;
}

// Times a CUDA graph replay, because launching short kernels one by one would measure the host. The first run is
// direct, since it may load kernels, which is not allowed during capture.
double Supervisor::Seconds(absl::FunctionRef<void()> enqueue) const {
  constexpr double kLong = 200e-6, kVeryLong = 2e-3;
  double best = SecondsOnce(enqueue);
  const int repeats = best < kLong ? 8 : 1, trials = best < kVeryLong ? 3 : 2;
  const GraphExec graph = Capture(context_.stream(), [&] {
    for (int i = 0; i < repeats; ++i) enqueue();
  });
  for (int trial = 0; trial < trials; ++trial)
    best = std::min(best, SecondsOnce([&] { CheckCuda(cudaGraphLaunch(graph.get(), context_.stream())); }) / repeats);
  return best;
}

}  // namespace weft::runtime
