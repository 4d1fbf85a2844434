#include "runtime/backends/cpu/lanes.h"

#include <omp.h>

#include <atomic>
#include <chrono>

namespace weft::runtime {

LaneLoop::LaneLoop(const compiler::Loop& loop, const Addresses& addresses) : loop_(loop) {
  const ThreadCount alone(1);
  for (int index = 0; index < loop.lanes.count; ++index) {
    Lane& lane = lanes_.emplace_back(addresses);
    for (const int buffer : loop.lanes.buffers) lane.addresses.of_buffer[buffer] += index * loop.lanes.bytes;
    lane.operations.reserve(loop.body.size());
    for (const compiler::Step& step : loop.body)
      lane.operations.push_back(PrepareStep(step, lane.addresses, lane.scratch));
  }
}

void LaneLoop::Run(std::span<double> seconds) {
  using Clock = std::chrono::steady_clock;
  // Each iteration writes results of its own, so none depends on the thread that takes it.
  std::atomic<int64_t> next = 0;
#pragma omp parallel num_threads(loop_.lanes.count)
  {
    const ThreadCount alone(1);
    const std::vector<CpuOperation>& operations = lanes_[omp_get_thread_num()].operations;
    for (int64_t iteration = next++; iteration < loop_.count; iteration = next++) {
      for (size_t step = 0; step < operations.size(); ++step) {
        const Clock::time_point start = seconds.empty() ? Clock::time_point() : Clock::now();
        operations[step](iteration);
        if (!seconds.empty())
          std::atomic_ref(seconds[step]) +=
              std::chrono::duration<double>(Clock::now() - start).count() / loop_.lanes.count;
      }
    }
  }
}

}  // namespace weft::runtime
