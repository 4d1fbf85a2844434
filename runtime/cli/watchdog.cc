#include "runtime/cli/watchdog.h"

#include <absl/strings/str_cat.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <condition_variable>
#include <mutex>
#include <utility>

#include "runtime/cli/signals.h"
#include "runtime/comm/waiting.h"
#include "weft/error.h"

namespace weft::runtime {
namespace {

using Seconds = std::chrono::duration<double>;

// The watchdog counts ticks instead of reading a clock, so that time spent suspended by a scheduler is ignored.
constexpr Seconds kTick(0.1);
// When one rank stalls, all others time out. Higher ranks wait longer, so that only a few print the error.
constexpr double kSecondsPerDoubling = 1;

// Compiling a large model's kernels is one long wait, which a limit that is meant for steps would cut short.
constexpr double kLeastSecondsForTuning = 600;
// Lets a kernel's own time limit, with its better message, fire first. That limit cannot end a blocked launch.
constexpr double kExtraSecondsForKernel = 2;
// A scheduler's stop signal leaves little time, so after one a kernel counts as hung once it runs this long.
constexpr double kSecondsForKernelAfterSignal = 3;

double LimitOf(const Waiting::Report& wait, double seconds, int rank) {
  switch (wait.kind) {
    case Waiting::kForRanks:
      return seconds + kSecondsPerDoubling * static_cast<double>(std::bit_width(static_cast<unsigned>(rank)));
    case Waiting::kForTuning:
      return std::max(seconds, kLeastSecondsForTuning);
    case Waiting::kForKernel:
      return seconds + kExtraSecondsForKernel;
    default:
      return seconds;
  }
}

// Writes directly to the descriptor, since the stalled thread may hold the stream's lock.
void Say(const std::string& text) {
  [[maybe_unused]] const ssize_t ignored = write(STDERR_FILENO, text.data(), text.size());
}

Error Complaint(const Process& process, const Waiting::Report& wait, double seconds) {
  return Error({}, absl::StrCat("rank ", process.rank(), " has waited for more than ", seconds, " s ",
                                wait.kind == Waiting::kForRanks ? "in " : "for ", wait.what,
                                wait.mode == nullptr ? ", during set-up"
                                                     : absl::StrCat(", at ", wait.mode, " step ", wait.step)))
      .Hint(Waiting::GiveUp(wait));
}

[[noreturn]] void Bark(const Process& process, const Waiting::Report& wait, double seconds) {
  const bool is_collective = wait.kind == Waiting::kForRanks;
  const Error error = Complaint(process, wait, seconds)
                          .Hint(absl::StrCat(is_collective ? "another rank has stalled or died. " : "",
                                             "--watchdog=SECONDS sets this limit"));
  Say(absl::StrCat(error.what(), "\n"));
  // The stalled rank delays its abort, so that a waiting rank can report which collective it is in.
  if (!is_collective && process.size() > 1) std::this_thread::sleep_for(Seconds(2 * kSecondsPerDoubling));
  process.Abort();
}

// The training loop handles a stop signal between steps. This handles the waits that would keep it from getting there.
void AnswerStopSignal(const Process& process, const Waiting::Report& wait, double waited) {
  if (wait.kind == Waiting::kForKernel && waited > kSecondsForKernelAfterSignal) {
    Say(absl::StrCat(Complaint(process, wait, kSecondsForKernelAfterSignal).what(), "\n"));
    process.Abort(kStoppedStatus);
  }
  if (wait.kind == Waiting::kForTuning && wait.mode == nullptr) {
    Say("weft: stopped before the first step, while tuning. What is tuned so far is kept\n");
    process.Abort(kStoppedStatus);
  }
}

}  // namespace

Watchdog::Watchdog(const Process& process, double seconds)
    : thread_([&process, seconds](const std::stop_token& stop) {
        std::mutex mutex;
        std::condition_variable_any never;
        std::unique_lock lock(mutex);
        uint64_t serial = 0;
        for (double waited = 0; !never.wait_for(lock, stop, kTick, [&] { return stop.stop_requested(); });) {
          const Waiting::Report wait = Waiting::Current();
          const bool is_same = std::exchange(serial, wait.serial) == wait.serial;
          waited = is_same && !wait.what.empty() ? waited + kTick.count() : 0;
          if (HasStopSignal()) AnswerStopSignal(process, wait, waited);
          if (seconds > 0 && waited > LimitOf(wait, seconds, process.rank())) Bark(process, wait, seconds);
        }
      }) {}

}  // namespace weft::runtime
