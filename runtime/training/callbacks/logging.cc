#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include <chrono>
#include <numeric>

#include "base/spelling.h"
#include "proto/document.h"
#include "runtime/training/callbacks/registry.h"

namespace weft::runtime {
namespace {

// Users' scripts parse these lines, so they match LBANN's to the letter.

std::string PhaseOf(const Pass& pass) {
  return absl::StrCat(NameOf(pass.mode), pass.mode == Mode::kTraining ? absl::StrCat(" epoch ", pass.epochs - 1) : "");
}

std::string LinePrefix(const Job& job, const std::string& model, const Pass& pass) {
  return absl::StrCat(model, " (instance ", job.trainer(), ") ", PhaseOf(pass), " ");
}

class Print final : public Callback {
 public:
  Print(Job& job, std::string model, bool only_global, int64_t epoch_interval)
      : Callback(job),
        model_(std::move(model)),
        only_global_(only_global),
        epoch_interval_(std::max<int64_t>(1, epoch_interval)) {}

  bool FollowsLbfgs() const override { return true; }

  void OnPassBegin(const Pass& pass) override {
    if (pass.mode != Mode::kTraining || pass.lbfgs || job_.trainer() != 0 || !Logs(pass.epochs + 1)) return;
    const std::string rule(92, '-');
    job_.log() << rule << "\n[" << pass.epochs
               << "] Epoch : stats formated [tr/v/te/to] iter/epoch = " << PerMode(&Batching::steps, 0)
               << "\n            Global MB = " << PerMode(&Batching::batch_size, 4)
               << "  Global last MB = " << PerMode(&Batching::last_size, 4) << "\n"
               << rule << "\n"
               << std::flush;
  }

  void OnPassEnd(const Pass& pass, const PassResult& result) override {
    if (pass.lbfgs && pass.lbfgs->ending != LbfgsEnding::kUnfinished) last_of_lbfgs_ = pass.epochs;
    if (pass.mode != Mode::kTest && !pass.is_extra && !Logs(pass.epochs)) return;
    if (job_.global_statistics) {
      job_.global_statistics->Add(model_, PhaseOf(pass), result);
      if (only_global_) return;
    }
    const std::string prefix = LinePrefix(job_, model_, pass);
    job_.log() << absl::StrCat(prefix, "objective function : ", result.objective, "\n");
    for (const auto& [name, unit, value] : result.metrics)
      job_.log() << absl::StrCat(prefix, name, " : ", value, unit, "\n");
    if (pass.lbfgs) {
      job_.log() << absl::StrCat(prefix, "L-BFGS : ", Counted(pass.lbfgs->iterations, "iteration"), ", ",
                                 Counted(pass.lbfgs->evaluations, "evaluation"), ", largest gradient ",
                                 pass.lbfgs->largest_gradient, "\n");
    }
    job_.log().flush();
  }

 private:
  // Counted from 1.
  bool Logs(int64_t epoch) const {
    return epoch % epoch_interval_ == 0 || epoch == job_.workload().limits().epochs || epoch == last_of_lbfgs_;
  }

  std::string PerMode(auto figure, int width) const {
    const auto append = [&](std::string* text, Mode mode) {
      const std::optional<Batching> batching = job_.workload().BatchingOf(mode);
      absl::StrAppendFormat(text, "%*d", width, batching ? std::invoke(figure, *batching) : 0);
    };
    return absl::StrCat("[", absl::StrJoin(kAllModes, "/", append), "]");
  }

  std::string model_;
  bool only_global_;
  int64_t epoch_interval_;
  std::optional<int64_t> last_of_lbfgs_;
};

// The host runs at most two steps ahead of a GPU, so its times between steps follow the GPU's.
class Timer final : public Callback {
 public:
  Timer(Job& job, std::string model, int64_t skip_steps)
      : Callback(job), model_(std::move(model)), steps_to_skip_(skip_steps) {}

  bool FollowsLbfgs() const override { return true; }

  void OnPassBegin(const Pass& pass) override {
    Times& times = running_[pass.mode];
    if (!pass.is_resumed) times.steps.clear();
    const Seconds before_restart(std::reduce(times.steps.begin(), times.steps.end()));
    times.step_start = Clock::now();
    times.start = times.step_start - std::chrono::duration_cast<Clock::duration>(before_restart);
  }

  void OnStepEnd(const Pass& pass) override {
    Times& times = running_[pass.mode];
    const Clock::time_point now = Clock::now();
    if (pass.mode != Mode::kTraining || pass.steps >= steps_to_skip_)
      times.steps.push_back(Seconds(now - times.step_start).count());
    times.step_start = now;
  }

  void OnPassEnd(const Pass& pass, const PassResult&) override {
    Times& times = running_[pass.mode];
    const Clock::duration taken = Clock::now() - times.start;
    if (pass.is_extra) running_[Mode::kTraining].step_start += taken;
    const std::string prefix = LinePrefix(job_, model_, pass);
    job_.log() << absl::StrCat(prefix, "run time : ", Seconds(taken).count(), "s\n", prefix,
                               "mini-batch time statistics : ", Statistics(std::move(times.steps)), "\n")
               << std::flush;
  }

  // The ranks' times differ, but only the first one's are stored and shown.
  void VisitState(const StateVisitor& visit) override {
    for (const Mode mode : kAllModes) visit(NameOf(mode), running_[mode].steps);
  }

 private:
  using Clock = std::chrono::steady_clock;
  using Seconds = std::chrono::duration<double>;

  struct Times {
    Clock::time_point start, step_start;
    std::vector<double> steps;
  };

  static std::string Statistics(std::vector<double> times) {
    if (times.empty()) return "N/A mean, nans median, N/A max, N/A min, N/A stdev";
    std::ranges::sort(times);
    const auto count = static_cast<double>(times.size());
    const double mean = std::reduce(times.begin(), times.end()) / count;
    double squares = 0;
    for (const double time : times) squares += (time - mean) * (time - mean);
    return absl::StrCat(mean, "s mean, ", (times[times.size() / 2] + times[(times.size() - 1) / 2]) / 2, "s median, ",
                        times.back(), "s max, ", times.front(), "s min, ",
                        count > 1 ? absl::StrCat(std::sqrt(squares / (count - 1)), "s") : "N/A", " stdev");
  }

  std::string model_;
  int64_t steps_to_skip_;
  std::map<Mode, Times> running_;
};

class AveragingLog final : public Callback {
 public:
  using Callback::Callback;

  void OnPassBegin(const Pass& pass) override {
    if (pass.mode == Mode::kTraining && !pass.is_resumed) logged_ = {0, 0};
  }

  void OnStepEnd(const Pass& pass) override {
    Engine& engine = job_.engine();
    if (pass.mode != Mode::kTraining || !engine.RanksMayMeet()) return;
    std::vector<double> now = engine.backend().Read(compiler::variable::Total(pass.mode, 0));
    engine.communicator().Sum(now, "the allreduce of the loss");
    now.push_back(static_cast<double>(engine.samples_in_pass(pass.mode)));
    job_.log() << absl::StrCat(ModelName(job_.document()), " (instance ", job_.trainer(), ") step ",
                               pass.steps_in_all() + 1,
                               " averaged loss : ", (now[0] - logged_[0]) / (now[1] - logged_[1]), "\n");
    logged_ = now;
  }

  void VisitState(const StateVisitor& visit) override { visit("logged", logged_); }

 private:
  // The epoch's loss total and sample count when the last line was logged.
  std::vector<double> logged_ = {0, 0};
};

class ConvergenceLog final : public Callback {
 public:
  using Callback::Callback;

  bool FollowsLbfgs() const override { return true; }

  // Warn after the first step already, since a pass can take hours.
  void OnStepEnd(const Pass& pass) override {
    if (!std::exchange(has_stepped_, true)) Warn(job_.engine().ReadConvergence(pass.mode));
  }

  void OnPassEnd(const Pass& pass, const PassResult& result) override {
    for (const Convergence& solve : result.convergence) {
      job_.log() << absl::StrCat(LinePrefix(job_, ModelName(job_.document()), pass), solve.layer, " ", Direction(solve),
                                 " residual : ", solve.residual, " after ", Counted(solve.cycles, "cycle"), "\n");
    }
    Warn(result.convergence);
  }

 private:
  static const char* Direction(const Convergence& solve) { return solve.is_adjoint ? "adjoint" : "forward"; }

  static const char* Advice(const Convergence& solve) {
    constexpr double kFloat32Floor = 1e-6;
    if (!std::isfinite(solve.residual))
      return "try max_levels: 1; if the loss is still not finite, the cause lies in the model or the data";
    if (solve.residual < kFloat32Floor) return "raise abs_tol: in float32, such a residual may be all rounding";
    return "raise max_iters or fine_nrelax, or lower max_levels; if that residual is small enough, raise abs_tol";
  }

  void Warn(const std::vector<Convergence>& solves) {
    for (const Convergence& solve : solves) {
      if (!solve.MissedTolerance() || !warned_.emplace(solve.layer, solve.is_adjoint).second) continue;
      const auto& layer = *std::ranges::find(job_.engine().summary().layers, solve.layer, &compiler::LayerInfo::name);
      job_.warnings() << absl::StrCat(DocumentOf(job_.engine().experiment()).sources.Of(*layer.message).ToString(),
                                      ": warning: ", layer.type, " ", Quoted(layer.name), " misses its abs_tol of ",
                                      solve.tolerance, ": the ", Direction(solve), " residual is ", solve.residual,
                                      " after ", Counted(solve.cycles, "cycle"), "\n  hint: in parallel_in_time",
                                      solve.is_adjoint ? ".adjoint" : "", ", ", Advice(solve), "\n");
    }
  }

  bool has_stepped_ = false;
  std::set<std::pair<std::string, bool>> warned_;
};

class GpuMemoryUsage final : public Callback {
 public:
  using Callback::Callback;

  bool FollowsLbfgs() const override { return true; }

  void OnPassBegin(const Pass& pass) override {
    if (pass.mode != Mode::kTraining) return;
    const std::optional<Backend::Memory> memory = job_.engine().backend().GpuMemory();
    if (!memory) return;
    constexpr double kGiB = 1 << 30;
    const Communicator& ranks = job_.engine().communicator();
    std::vector<double> used(ranks.size());
    used[ranks.rank()] = static_cast<double>(memory->used) / kGiB;
    ranks.Sum(used);
    std::ranges::sort(used);
    job_.log() << absl::StrFormat(
        "Model %d GPU memory usage statistics : %.3g GiB mean, %.3g GiB median, %.3g GiB max, %.3g GiB min "
        "(%.3g GiB total)\n",
        job_.trainer(), std::reduce(used.begin(), used.end()) / ranks.size(), used[(used.size() - 1) / 2], used.back(),
        used.front(), static_cast<double>(memory->total) / kGiB);
  }
};

WEFT_CALLBACK(Print) {
  context.InRange(settings, "epoch_interval", proto::kNotNegative);
  return FactoryOf<Print>(context.ModelName(), settings.print_global_stat_only(), settings.epoch_interval());
}

WEFT_CALLBACK(Timer) { return FactoryOf<Timer>(context.ModelName(), settings.skip_steps()); }

WEFT_CALLBACK(GPUMemoryUsage) { return FactoryOf<GpuMemoryUsage>(); }

}  // namespace

std::unique_ptr<Callback> MakeConvergenceLog(Job& job) { return std::make_unique<ConvergenceLog>(job); }
std::unique_ptr<Callback> MakeAveragingLog(Job& job) { return std::make_unique<AveragingLog>(job); }

}  // namespace weft::runtime
