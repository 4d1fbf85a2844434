#include <absl/strings/str_format.h>
#include <nlohmann/json.hpp>

#include "runtime/cli/commands.h"

namespace weft::runtime {

void BenchCommand(Job& job, std::chrono::steady_clock::time_point start, bool as_json) {
  constexpr int kBlocks = 5;
  constexpr double kSecondsPerBlock = 0.25;
  const auto seconds_since = [](auto then) {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - then).count();
  };
  Engine& engine = job.engine();
  const Communicator& ranks = engine.communicator();
  const Mode mode = job.workload().FirstMode();
  job.batches(mode).Start(0);
  const Batch batch = job.batches(mode).Next();
  const Engine::LoadedPlan* plan = nullptr;
  ranks.Agree([&] { plan = &engine.Prepare(PurposeOf(mode), mode, batch.size); });
  engine.Feed(*plan, batch);

  // Averaged over the ranks, so that all of them choose the same number of steps.
  const auto seconds_per_step = [&](int64_t steps) {
    const auto begin = std::chrono::steady_clock::now();
    for (int64_t step = 0; step < steps; ++step) plan->executable->Run();
    engine.backend().Synchronize();
    std::array seconds = {seconds_since(begin) / static_cast<double>(steps * ranks.size())};
    ranks.Sum(seconds);
    return seconds[0];
  };
  seconds_per_step(1);
  const double setup_seconds = seconds_since(start);
  int64_t steps = 2;
  for (int round = 0; round < 2; ++round)
    steps = std::max<int64_t>(1, std::llround(kSecondsPerBlock / seconds_per_step(steps)));
  std::array<double, kBlocks> blocks{};
  for (double& block : blocks) block = seconds_per_step(steps);
  std::ranges::sort(blocks);
  const double milliseconds = 1000 * blocks[kBlocks / 2];

  if (as_json) {
    job.log() << nlohmann::json{{"ms_per_step", milliseconds},
                                {"setup_s", setup_seconds},
                                {"peak_bytes", plan->peak_bytes},
                                {"device", engine.backend().Description()}}
              << "\n";
  } else {
    job.log() << absl::StrFormat(
        "%.4g ms per step of %d samples (median of %d blocks of %d steps), %.2f s set-up, %s\n", milliseconds,
        batch.size, kBlocks, steps, setup_seconds, FormatBytes(plan->peak_bytes));
  }
}

}  // namespace weft::runtime
