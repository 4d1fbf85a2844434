#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include <chrono>
#include <deque>

#include "runtime/training/callbacks/registry.h"

namespace weft::runtime {
namespace {

using Clock = std::chrono::steady_clock;

double SecondsPerStep(Clock::duration taken, int64_t steps) {
  return std::chrono::duration<double>(taken).count() / static_cast<double>(steps);
}

std::string Bar(int64_t width, int64_t done, int64_t total) {
  return absl::StrFormat("[%-*s]", width, std::string(width * done / total, '#'));
}

// Redraws one line of a terminal, and erases it before the log continues.
class TerminalBar final : public Callback {
 public:
  TerminalBar(Job& job, std::ostream& terminal) : Callback(job), terminal_(terminal) {}

  bool FollowsLbfgs() const override { return true; }

  void OnPassBegin(const Pass& pass) override { starts_[pass.mode] = {Clock::now(), pass.step}; }

  void OnStepEnd(const Pass& pass) override {
    constexpr int64_t kWidth = 24;
    constexpr std::chrono::milliseconds kRedrawPeriod(100);
    const Clock::time_point now = Clock::now();
    if ((pass.step > 0 || pass.length == 1) && now - drawn_ < kRedrawPeriod) return;
    drawn_ = now;
    is_shown_ = true;
    const int64_t done = pass.step + 1;
    const double seconds = SecondsPerStep(now - starts_[pass.mode].time, done - starts_[pass.mode].step);
    const Batching batching = *job_.workload().BatchingOf(pass.mode);
    const auto samples = static_cast<double>(pass.lbfgs ? batching.samples : batching.batch_size);
    terminal_ << absl::StrFormat("%s%s %s %d/%d, loss %.4g, %.0f samples/s, %.0fs left", kEraseLine, Phase(pass),
                                 Bar(kWidth, done, pass.length), done, pass.length, Loss(pass), samples / seconds,
                                 seconds * static_cast<double>(pass.length - done))
              << std::flush;
  }

  void OnPassEnd(const Pass&, const PassResult&) override {
    if (std::exchange(is_shown_, false)) terminal_ << kEraseLine << std::flush;
  }

 private:
  struct Start {
    Clock::time_point time;
    int64_t step;
  };

  static constexpr const char* kEraseLine = "\r\x1b[K";

  // The running mean over the first rank's samples only, to avoid communication.
  double Loss(const Pass& pass) const {
    if (pass.lbfgs) return pass.lbfgs->objective;
    Engine& engine = job_.engine();
    const int64_t batch_size = job_.workload().BatchingOf(pass.mode)->batch_size,
                  samples = engine.samples_in_pass(pass.mode);
    const compiler::Mesh& mesh = engine.mesh();
    const int64_t own = samples / batch_size * mesh.ShareOf(batch_size) + mesh.ShareOf(samples % batch_size);
    return engine.backend().Read(compiler::variable::Total(pass.mode, 0))[0] / static_cast<double>(own);
  }

  std::string Phase(const Pass& pass) const {
    if (pass.mode != Mode::kTraining) return NameOf(pass.mode);
    if (pass.lbfgs) return absl::StrCat("L-BFGS epoch ", pass.epochs + 1);
    const int64_t epochs = job_.workload().limits().epochs;
    return absl::StrCat("epoch ", pass.epochs + 1, epochs == TrainingLimits::kNone ? "" : absl::StrCat("/", epochs));
  }

  std::ostream& terminal_;
  std::map<Mode, Start> starts_;
  Clock::time_point drawn_;
  bool is_shown_ = false;
};

// LBANN's bar, which goes into the log. A line that ends in a carriage return is overwritten by the next.
class ProgressBar final : public Callback {
 public:
  ProgressBar(Job& job, Settings::CallbackProgressBar settings) : Callback(job), settings_(std::move(settings)) {
    if (settings_.bar_width() == 0) settings_.set_bar_width(30);
    if (settings_.moving_average_length() == 0) settings_.set_moving_average_length(10);
  }

  bool FollowsLbfgs() const override { return true; }

  void OnPassBegin(const Pass& pass) override {
    if (pass.mode == Mode::kTraining) recent_ = {Clock::now()};
  }

  void Watch(const Pass& pass, Watched& watched) const override { watched.terms = watched.terms || Draws(pass); }

  void OnStepEnd(const Pass& pass) override {
    if (pass.mode != Mode::kTraining) return;
    const std::string terms = Draws(pass) ? Terms(pass) : "";  // Waits for the step, so read the clock after it.
    recent_.push_back(Clock::now());
    if (std::ssize(recent_) - 1 > settings_.moving_average_length()) recent_.pop_front();
    if (!Draws(pass)) return;

    const int64_t done = pass.step + 1, kept_every = settings_.newline_interval();
    const double seconds = SecondsPerStep(recent_.back() - recent_.front(), std::ssize(recent_) - 1);
    std::string line = absl::StrFormat("Step %d/%d    Objective: %s %s %d%% %.2f %s. ETA %.0f sec", done, pass.length,
                                       terms, Bar(settings_.bar_width(), done, pass.length), 100 * done / pass.length,
                                       seconds < 1 ? 1 / seconds : seconds, seconds < 1 ? "iters/sec" : "sec/iter",
                                       seconds * static_cast<double>(pass.length - done));
    if (const auto memory = settings_.print_mem_usage() ? job_.engine().backend().GpuMemory() : std::nullopt)
      absl::StrAppendFormat(&line, ". Mem: %.2f MiB", static_cast<double>(memory->used) / (1 << 20));
    ++lines_;
    const bool stays = done == pass.length || (kept_every > 0 && lines_ % kept_every == 0);
    // The blanks cover the end of a longer line.
    job_.log() << line << std::string(10, ' ') << (stays ? '\n' : '\r') << std::flush;
  }

  void VisitState(const StateVisitor& visit) override { visit("lines", lines_); }

 private:
  bool Draws(const Pass& pass) const {
    return pass.mode == Mode::kTraining && (pass.IsAt(settings_.interval()) || pass.step + 1 == pass.length);
  }

  std::string Terms(const Pass& pass) const {
    const std::vector<double> terms = pass.lbfgs ? std::vector{pass.lbfgs->objective} : job_.engine().MeanTerms();
    return absl::StrJoin(terms, ", ", [&](std::string* text, double term) {
      *text += settings_.scientific_notation() ? absl::StrFormat("%.4e", term) : absl::StrFormat("%.4f", term);
    });
  }

  Settings::CallbackProgressBar settings_;
  std::deque<Clock::time_point> recent_;
  int64_t lines_ = 0;
};

WEFT_CALLBACK(ProgressBar) {
  context.InRange(settings, "bar_width", {0, 10000, "from 0 to 10000"});
  context.InRange(settings, "moving_average_length", proto::kNotNegative);
  return FactoryOf<ProgressBar>(settings);
}

}  // namespace

std::unique_ptr<Callback> MakeTerminalBar(Job& job, std::ostream& terminal) {
  return std::make_unique<TerminalBar>(job, terminal);
}

}  // namespace weft::runtime
