#include <absl/strings/str_format.h>

#include <chrono>

#include "runtime/training/callbacks/callback.h"

namespace weft::runtime {
namespace {

// Redraws one line of a terminal, and erases it before the log continues.
class ProgressBar final : public Callback {
 public:
  ProgressBar(Job& job, std::ostream& terminal) : job_(job), terminal_(terminal) {}

  void OnPassBegin(Mode) override { start_ = Clock::now(); }

  void OnStepEnd(Mode mode, int64_t step) override {
    constexpr size_t kWidth = 24;
    constexpr std::chrono::milliseconds kRedrawPeriod(100);
    const Batching batching = *job_.workload().BatchingOf(mode);
    const int64_t done = step + 1;
    const Clock::time_point now = Clock::now();
    if (done == batching.steps()) {
      terminal_ << kEraseLine << std::flush;
    } else if (step == 0 || now - drawn_ >= kRedrawPeriod) {
      drawn_ = now;
      const double seconds_per_step = std::chrono::duration<double>(now - start_).count() / static_cast<double>(done);
      const std::string phase = mode == Mode::kTraining
                                    ? absl::StrFormat("epoch %d/%d", job_.epochs_finished + 1, job_.workload().epochs())
                                    : NameOf(mode);
      terminal_ << absl::StrFormat("%s%s [%-*s] %d/%d, %.0f samples/s, %.0fs left", kEraseLine, phase, kWidth,
                                   std::string(kWidth * done / batching.steps(), '#'), done, batching.steps(),
                                   static_cast<double>(batching.batch_size) / seconds_per_step,
                                   seconds_per_step * static_cast<double>(batching.steps() - done))
                << std::flush;
    }
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr const char* kEraseLine = "\r\x1b[K";

  Job& job_;
  std::ostream& terminal_;
  Clock::time_point start_, drawn_;
};

}  // namespace

std::unique_ptr<Callback> MakeProgressBar(Job& job, std::ostream& terminal) {
  return std::make_unique<ProgressBar>(job, terminal);
}

}  // namespace weft::runtime
