#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include <limits>

#include "base/spelling.h"
#include "proto/document.h"
#include "runtime/training/callbacks/registry.h"

namespace weft::runtime {
namespace {

// What both checks share: the modes that they watch, and what a failure means.
struct Verdicts {
  SourcePosition position;
  std::set<Mode> modes;
  bool is_fatal;

  Verdicts(const auto& settings, const CallbackContext& context)
      : position(context.document.sources.Of(settings)),
        modes(ReadModes(settings.execution_modes(), context.At(settings, "execution_modes"))),
        is_fatal(settings.error_on_failure()) {}

  void Fail(Job& job, const std::string& message) const {
    if (is_fatal) throw SharedError(Error(position, message));
    job.warnings() << position.ToString() << ": warning: " << message << "\n";
  }
};

class CheckMetric final : public Callback {
 public:
  CheckMetric(Job& job, Settings::CallbackCheckMetric settings, Verdicts verdicts)
      : Callback(job), settings_(std::move(settings)), verdicts_(std::move(verdicts)) {}

  bool FollowsLbfgs() const override { return true; }

  void OnPassEnd(const Pass& pass, const PassResult& result) override {
    const Mode mode = pass.mode;
    const double value = result.metric(settings_.metric());
    if (!verdicts_.modes.contains(mode) || (value >= settings_.lower_bound() && value <= settings_.upper_bound()))
      return;
    verdicts_.Fail(
        job_, absl::StrFormat("check_metric failed: the %s metric %s is %.9g, outside [%.9g, %.9g]", NameOf(mode),
                              Quoted(settings_.metric()), value, settings_.lower_bound(), settings_.upper_bound()));
  }

 private:
  Settings::CallbackCheckMetric settings_;
  Verdicts verdicts_;
};

// Compares every entry of every gradient with a five-point difference on one mini-batch, by LBANN's tolerances.
class CheckGradients final : public Callback {
 public:
  CheckGradients(Job& job, Settings::CallbackCheckGradients settings, Verdicts verdicts)
      : Callback(job), settings_(std::move(settings)), verdicts_(std::move(verdicts)) {}

  void OnTrainingEnd() override { CheckMode(Mode::kTraining); }

  void OnPassEnd(const Pass& pass, const PassResult&) override {
    if (pass.mode != Mode::kTraining) CheckMode(pass.mode);
  }

 private:
  double Objective(const Engine::LoadedPlan& plan) const {
    plan.executable->Run();
    return job_.engine().backend().Read(compiler::variable::Objective())[0];
  }

  void CheckMode(Mode mode) {
    if (!verdicts_.modes.contains(mode) || !job_.workload().data()[mode]) return;
    Engine& engine = job_.engine();
    job_.batches(mode).Start(0);
    const Batch batch = job_.batches(mode).Next();
    const Engine::LoadedPlan& with_gradients = engine.Prepare(Purpose::kGradients, mode, batch.size);
    const Engine::LoadedPlan& forward = engine.Prepare(Purpose::kObjective, mode, batch.size);
    engine.Feed(with_gradients, batch);

    const double objective = Objective(with_gradients);
    const bool is_double = engine.summary().dtype == ir::DType::kF64;
    const double rounding = is_double ? std::numeric_limits<double>::epsilon() : std::numeric_limits<float>::epsilon();
    const double epsilon = std::pow(rounding, 0.9), noise = epsilon * std::abs(objective);
    // LBANN's step grows with the objective until the tolerance is meaningless, so cap it where the tolerance is
    // smallest.
    const double usual = std::abs(objective) * std::sqrt(epsilon), best = std::pow(4.5 * noise, 0.2);
    // With such a step, or a negative objective, LBANN's check always passes, so its tolerance is untested there, as it
    // is in float64.
    const bool is_untried = is_double || objective < 0 || (settings_.step_size() <= 0 && usual > best);
    const double step = std::max(settings_.step_size() > 0 ? settings_.step_size() : std::min(usual, best),
                                 std::numeric_limits<double>::epsilon());
    const double tolerance = std::pow(noise / step + std::pow(step, 4) / 18, 0.9);
    job_.log() << absl::StrCat("Gradient check (", NameOf(mode), "): objective ", objective, ", step ", step,
                               ", tolerance ", tolerance, "\n");
    for (const compiler::WeightsInfo& weights : engine.weights()) {
      if (weights.IsTrained()) CheckWeights(weights, forward, step, tolerance, is_untried);
    }
  }

  void CheckWeights(const compiler::WeightsInfo& weights, const Engine::LoadedPlan& forward, double step,
                    double tolerance, bool is_step_untried) {
    Engine& engine = job_.engine();
    const std::vector<double> gradient = engine.ReadWhole({compiler::variable::Gradient(weights.name), weights.type});
    std::vector<double> values = engine.ReadWhole(weights.variable());
    std::string first_failure;
    size_t failures = 0;
    for (size_t entry = 0; entry < values.size(); ++entry) {
      const double original = values[entry];
      const auto estimate_with = [&](double length) {
        double sum = 0;
        for (const auto [steps, factor] : {std::array{2, -1}, {1, 8}, {-1, -8}, {-2, 1}}) {
          values[entry] = original + steps * length;
          engine.WriteWhole(weights.variable(), values);
          sum += factor * Objective(forward);
        }
        values[entry] = original;
        return sum / (12 * length);
      };
      const double estimate = estimate_with(step);
      double difference = std::abs(estimate - gradient[entry]);
      // Retry with half the step to estimate the truncation error, and with a long step, which avoids the rounding
      // error of an objective whose terms cancel.
      if (is_step_untried && difference > tolerance) {
        constexpr double kMargin = 8, kShareOfGradient = 1e-3, kLongStep = 3e-3;
        difference = std::min(difference - kMargin * std::abs(estimate - estimate_with(step / 2)),
                              std::abs(estimate_with(kLongStep) - gradient[entry])) -
                     kShareOfGradient * std::abs(estimate);
      }
      const std::string report =
          absl::StrCat("entry ", entry, " has the gradient ", gradient[entry], ", and differences give ", estimate);
      if (settings_.verbose()) job_.log() << "  " << weights.name << ": " << report << "\n";
      if ((!std::isfinite(difference) || difference > tolerance) && failures++ == 0) first_failure = report;
    }
    engine.WriteWhole(weights.variable(), values);
    if (failures == 0) return;
    verdicts_.Fail(
        job_, absl::StrCat("check_gradients failed for ", failures, " of the ", values.size(), " entries of weights ",
                           Quoted(weights.name), ": ", first_failure, " (tolerance ", tolerance, ")"));
  }

  Settings::CallbackCheckGradients settings_;
  Verdicts verdicts_;
};

WEFT_CALLBACK(CheckMetric) {
  const proto::SourceMap& sources = context.document.sources;
  context.RequireMetric(settings.metric(), sources.Of(settings, "metric"));
  if (!(settings.lower_bound() <= settings.upper_bound())) {
    throw Error(sources.Of(settings, "lower_bound"),
                absl::StrCat("check_metric has the lower_bound ", settings.lower_bound(),
                             ", which is not at or below its upper_bound ", settings.upper_bound()));
  }
  return FactoryOf<CheckMetric>(settings, Verdicts(settings, context));
}

WEFT_CALLBACK(CheckGradients) { return FactoryOf<CheckGradients>(settings, Verdicts(settings, context)); }

}  // namespace
}  // namespace weft::runtime
