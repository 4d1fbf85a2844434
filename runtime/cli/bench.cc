#include <absl/strings/str_format.h>
#include <nlohmann/json.hpp>

#include "base/division.h"
#include "base/spelling.h"
#include "runtime/cli/commands.h"
#include "runtime/cli/peak_rates.h"

namespace weft::runtime {

namespace {

// Slowest first.
std::vector<StepTime> Profile(Executable& executable) {
  std::vector<StepTime> profile = executable.Profile();
  std::ranges::sort(profile, std::greater(), &StepTime::seconds);
  return profile;
}

void PrintProfile(const std::vector<StepTime>& profile, const PeakRates& peak, std::ostream& out) {
  double total = 0;
  size_t width = 0;
  for (const StepTime& step : profile) total += step.seconds, width = std::max(width, step.what.size());
  out << absl::StrFormat("\nPeak: %.4g GB/s in a large sum, and %.4g GFLOP/s in a large product\n", peak.bytes / 1e9,
                         peak.flops / 1e9);
  out << absl::StrFormat("\n%10s %6s %8s %6s  %-*s  %s\n", "ms", "Share", "Of peak", "Runs", width, "Step", "Layers");
  for (const StepTime& step : profile) {
    out << absl::StrFormat("%10.4f %5.1f%% %7.0f%% %6d  %-*s  %s\n", 1000 * step.seconds, 100 * step.seconds / total,
                           100 * peak.ShareOf(step), step.runs, width, step.what, step.layers);
  }
}

}  // namespace

void BenchCommand(Job& job, std::chrono::steady_clock::time_point start, bool as_json, bool profiles) {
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
  ranks.Agree([&] {
    plan = &engine.Prepare(PurposeOf(mode), mode, batch.size);
    if (mode == Mode::kTraining) engine.PrepareAllPhases(batch.size, {});
  });
  engine.Feed(*plan, batch);

  const int64_t cycle = engine.averaging() ? engine.averaging()->cycle() : 1;
  int64_t bytes_per_step = 0;
  // Averaged over the ranks, so that all of them choose the same number of steps.
  const auto seconds_per_step = [&](int64_t steps) {
    const auto begin = std::chrono::steady_clock::now();
    int64_t bytes = 0;
    for (int64_t step = 0; step < steps; ++step) bytes += engine.Repeat(mode, batch.size).bytes_sent;
    bytes_per_step = bytes / steps;
    engine.backend().Synchronize();
    std::array seconds = {seconds_since(begin) / static_cast<double>(steps * ranks.size())};
    ranks.Sum(seconds);
    return seconds[0];
  };
  seconds_per_step(1);
  const double setup_seconds = seconds_since(start + engine.start_up_time());
  int64_t steps = 2;
  for (int round = 0; round < 2; ++round)
    steps = std::max<int64_t>(1, std::llround(kSecondsPerBlock / seconds_per_step(steps)));
  steps = RoundedUp(steps, cycle);
  std::array<double, kBlocks> blocks{};
  for (double& block : blocks) block = seconds_per_step(steps);
  std::ranges::sort(blocks);
  if (engine.TakeFault())
    job.warnings()
        << "warning: a step met a NaN or an infinity, so the later ones stored no weights, and were faster\n";
  const double milliseconds = 1000 * blocks[kBlocks / 2];

  const std::vector<StepTime> profile = profiles ? Profile(*plan->executable) : std::vector<StepTime>();
  const PeakRates peak = profile.empty() ? PeakRates{} : MeasurePeakRates(engine.backend());
  if (as_json) {
    nlohmann::json report = {{"ms_per_step", milliseconds},
                             {"setup_s", setup_seconds},
                             {"peak_bytes", plan->peak_bytes},
                             {"bytes_sent", bytes_per_step},
                             {"device", engine.backend().Description()}};
    for (const StepTime& step : profile) {
      report["profile"].push_back({{"step", step.what},
                                   {"layers", step.layers},
                                   {"runs", step.runs},
                                   {"ms", 1000 * step.seconds},
                                   {"bytes_moved", step.bytes},
                                   {"flops", step.flops},
                                   {"share_of_peak", peak.ShareOf(step)}});
    }
    job.log() << report.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) << "\n";
  } else {
    job.log() << absl::StrFormat(
        "%.4g ms per step of %d samples (median of %d blocks of %d steps), %.2f s set-up, %s\n", milliseconds,
        batch.size, kBlocks, steps, setup_seconds, FormatBytes(plan->peak_bytes));
    if (!profile.empty()) PrintProfile(profile, peak, job.log());
  }
}

}  // namespace weft::runtime
