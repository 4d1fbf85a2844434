#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include <chrono>
#include <numeric>

#include "proto/document.h"
#include "runtime/training/callbacks/callback.h"

namespace weft::runtime {
namespace {

// Users' scripts parse these lines, so they match LBANN's to the letter.

std::string ModelName(const CallbackContext& context) {
  const std::string& name = context.document.root.model().name();
  return name.empty() ? "model0" : name;
}

std::string LinePrefix(const std::string& model, Mode mode, const Job& job) {
  return absl::StrCat(model, " (instance 0) ", NameOf(mode),
                      mode == Mode::kTraining ? absl::StrCat(" epoch ", job.epochs_finished - 1) : "", " ");
}

class Print final : public Callback {
 public:
  Print(Job& job, std::string model) : job_(job), model_(std::move(model)) {}

  void OnPassBegin(Mode mode) override {
    if (mode != Mode::kTraining) return;
    const std::string rule(92, '-');
    job_.log() << rule << "\n[" << job_.epochs_finished
               << "] Epoch : stats formated [tr/v/te/to] iter/epoch = " << PerMode(&Batching::steps, 0)
               << "\n            Global MB = " << PerMode(&Batching::batch_size, 4)
               << "  Global last MB = " << PerMode(&Batching::last_size, 4) << "\n"
               << rule << "\n"
               << std::flush;
  }

  void OnPassEnd(Mode mode, const PassResult& result) override {
    const std::string prefix = LinePrefix(model_, mode, job_);
    job_.log() << absl::StrCat(prefix, "objective function : ", result.objective, "\n");
    for (const auto& [name, unit, value] : result.metrics)
      job_.log() << absl::StrCat(prefix, name, " : ", value, unit, "\n");
    job_.log().flush();
  }

 private:
  // The last of the four is for tournaments.
  std::string PerMode(auto figure, int width) const {
    std::string text = "[";
    for (const Mode mode : kAllModes) {
      const std::optional<Batching> batching = job_.workload().BatchingOf(mode);
      absl::StrAppendFormat(&text, "%*d/", width, batching ? std::invoke(figure, *batching) : 0);
    }
    return absl::StrFormat("%s%*d]", text, width, 0);
  }

  Job& job_;
  std::string model_;
};

// The host runs at most two steps ahead of a GPU, so its times between steps follow the GPU's.
class Timer final : public Callback {
 public:
  Timer(Job& job, std::string model, int64_t skip_steps)
      : job_(job), model_(std::move(model)), steps_to_skip_(skip_steps) {}

  void OnPassBegin(Mode) override {
    start_ = step_start_ = Clock::now();
    times_.clear();
  }

  void OnStepEnd(Mode mode, int64_t) override {
    const Clock::time_point now = Clock::now();
    if (mode != Mode::kTraining || steps_to_skip_-- <= 0) times_.push_back(Seconds(now - step_start_).count());
    step_start_ = now;
  }

  void OnPassEnd(Mode mode, const PassResult&) override {
    const std::string prefix = LinePrefix(model_, mode, job_);
    job_.log() << absl::StrCat(prefix, "run time : ", Seconds(Clock::now() - start_).count(), "s\n", prefix,
                               "mini-batch time statistics : ", Statistics(), "\n")
               << std::flush;
  }

 private:
  using Clock = std::chrono::steady_clock;
  using Seconds = std::chrono::duration<double>;

  std::string Statistics() {
    if (times_.empty()) return "N/A mean, nans median, N/A max, N/A min, N/A stdev";
    std::ranges::sort(times_);
    const auto count = static_cast<double>(times_.size());
    const double mean = std::reduce(times_.begin(), times_.end()) / count;
    double squares = 0;
    for (const double time : times_) squares += (time - mean) * (time - mean);
    return absl::StrCat(mean, "s mean, ", (times_[times_.size() / 2] + times_[(times_.size() - 1) / 2]) / 2,
                        "s median, ", times_.back(), "s max, ", times_.front(), "s min, ",
                        count > 1 ? absl::StrCat(std::sqrt(squares / (count - 1)), "s") : "N/A", " stdev");
  }

  Job& job_;
  std::string model_;
  int64_t steps_to_skip_;
  Clock::time_point start_, step_start_;
  std::vector<double> times_;
};

}  // namespace

CallbackFactory Read(const lbann_data::Callback::CallbackPrint&, const CallbackContext& context) {
  return FactoryOf<Print>(ModelName(context));
}

CallbackFactory Read(const lbann_data::Callback::CallbackTimer& settings, const CallbackContext& context) {
  return FactoryOf<Timer>(ModelName(context), settings.skip_steps());
}

}  // namespace weft::runtime
