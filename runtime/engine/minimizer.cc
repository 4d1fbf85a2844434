#include "runtime/engine/minimizer.h"

#include <absl/strings/str_cat.h>

#include "runtime/engine/health.h"

namespace weft::runtime {
namespace {

namespace variable = compiler::variable;
using compiler::WeightsInfo;

bool AreFinite(double objective, const std::vector<double>& gradient) {
  return std::isfinite(objective) && std::isfinite(LargestMagnitude(gradient));
}

}  // namespace

const char* NameOf(LbfgsEnding ending) {
  constexpr std::array kNames = {"unfinished",         "max_iterations",   "max_evaluations",
                                 "gradient_tolerance", "change_tolerance", "no_progress"};
  return kNames[static_cast<int>(ending)];
}

Minimizer::Minimizer(Engine& engine, compiler::LbfgsSettings settings)
    : engine_(engine), settings_(std::move(settings)), solver_(settings_.history_size) {
  settings_.CheckWeights(engine.weights());
  for (const WeightsInfo& weights : engine.weights()) {
    if (weights.FollowsGradients()) trained_.push_back(&weights);
  }
}

LbfgsResult Minimizer::result() const {
  using enum LbfgsEnding;
  const LbfgsEnding ending = standing_.largest_gradient <= settings_.gradient_tolerance ? kGradientTolerance
                             : standing_.last_change <= settings_.change_tolerance      ? kChangeTolerance
                             : standing_.is_stuck                                       ? kNoProgress
                             : standing_.iterations >= settings_.max_iterations         ? kMaxIterations
                             : standing_.evaluations >= settings_.max_evaluations       ? kMaxEvaluations
                                                                                        : kUnfinished;
  return {ending, standing_.iterations, standing_.evaluations, solver_.point.value, standing_.largest_gradient};
}

void Minimizer::BeginAgain() {
  standing_ = {};
  is_evaluated_ = false;
}

bool Minimizer::Iterate(const FullBatch& batches) {
  if (const int64_t draw = standing_.iterations / settings_.redraw_interval; !is_evaluated_ || draw != standing_.draw)
    Arrive(batches, draw);
  if (HasEnded()) return false;

  const Point& point = solver_.point;
  const double before = point.value;
  std::vector<PassResult> trials;
  const std::optional<double> distance = solver_.Step([&](Point& trial) { trials.push_back(Evaluate(batches, trial)); },
                                                      settings_.max_evaluations - standing_.evaluations);
  standing_.evaluations += std::ssize(trials);
  // The device holds the last trial, which is usually the one that was taken.
  if (!distance || trials.size() > 1) WriteWeights(point.x);
  if (!distance) {
    standing_.is_stuck = standing_.evaluations < settings_.max_evaluations;
    return false;
  }
  pass_result_ = *std::ranges::find(trials, point.value, &PassResult::objective);
  standing_.largest_gradient = LargestMagnitude(point.gradient);
  standing_.last_change = std::min(before - point.value, *distance);
  ++standing_.iterations;
  engine_.CountTrainingStep();
  return true;
}

// Evaluates the present weights. The solver's copy of them has more digits, so it stays unless they have been changed.
void Minimizer::Arrive(const FullBatch& batches, int64_t draw) {
  Point& point = solver_.point;
  std::vector<double> weights = ReadAll(&WeightsInfo::variable);
  const auto is_kept_as = [](double exact, double kept) { return kept == exact || kept == static_cast<float>(exact); };
  if (!std::ranges::equal(point.x, weights, is_kept_as)) {
    point.x = std::move(weights);
    solver_.history.clear();
  }
  if (std::exchange(standing_.draw, draw) != draw)
    ++standing_.evaluations;  // One that a restart repeats is not counted.
  pass_result_ = Evaluate(batches, point);
  if (!AreFinite(point.value, point.gradient)) throw TraceBadStart(batches);
  standing_.largest_gradient = LargestMagnitude(point.gradient);
  is_evaluated_ = true;
}

PassResult Minimizer::Evaluate(const FullBatch& batches, Point& point) {
  WriteWeights(point.x);
  PassResult result = Sum(batches, 0, batches.count, point.gradient);
  point.value = result.objective;
  return result;
}

// The means over the mini-batches from `begin` to before `end`.
PassResult Minimizer::Sum(const FullBatch& batches, int64_t begin, int64_t end, std::vector<double>& gradient) {
  Backend& backend = engine_.backend();
  // Layers draw by the step counter, so each evaluation of a draw starts it at the same number.
  const std::vector<double> steps = backend.Read(variable::Step());
  backend.Write(variable::Step(), std::vector{steps[0] + static_cast<double>(standing_.draw * batches.count + begin)});
  backend.Write(variable::SummedBatches(), std::vector{0.0});
  try {
    for (int64_t index = begin; index < end; ++index) engine_.Accumulate(batches.at(standing_.draw, index));
  } catch (const Error&) {
    // A lone session that was given a bad mini-batch may go on. Otherwise the job ends.
    if (engine_.communicator().size() > 1) throw;
    backend.Write(variable::Step(), steps);
    engine_.FinishPass(Mode::kTraining);
    throw;
  }
  backend.Write(variable::Step(), steps);

  const auto samples = static_cast<double>(engine_.samples_in_pass(Mode::kTraining));
  PassResult result = engine_.FinishPass(Mode::kTraining);
  gradient = ReadAll(&WeightsInfo::gradient_sum);
  for (double& entry : gradient) entry /= samples;
  // Ranks that differed in the last bit could end a line search at different times, and then wait for ever.
  gradient.push_back(result.objective);
  engine_.communicator().Broadcast(std::as_writable_bytes(std::span(gradient)), 0,
                                   "the broadcast of L-BFGS's gradient");
  result.objective = gradient.back();
  gradient.pop_back();
  return result;
}

SharedError Minimizer::TraceBadStart(const FullBatch& batches) {
  int64_t index = 0;
  for (std::vector<double> gradient; index + 1 < batches.count; ++index) {
    const double objective = Sum(batches, index, index + 1, gradient).objective;
    if (!AreFinite(objective, gradient)) break;
  }
  const int64_t steps_ahead = standing_.draw * batches.count + index + 1;
  return TraceFault(
      engine_, {Mode::kTraining, -steps_ahead},
      {absl::StrCat("the start of L-BFGS iteration ", standing_.iterations), batches.at(standing_.draw, index)});
}

std::vector<double> Minimizer::ReadAll(Variable (WeightsInfo::*variable)() const) {
  std::vector<double> all;
  all.reserve(solver_.point.x.size() + 1);
  for (const WeightsInfo* weights : trained_) {
    const std::vector<double> values = engine_.ReadWhole((weights->*variable)());
    all.insert(all.end(), values.begin(), values.end());
  }
  return all;
}

void Minimizer::WriteWeights(std::span<const double> x) {
  for (const WeightsInfo* weights : trained_) {
    const auto size = static_cast<size_t>(ir::ElementCount(weights->type.dims));
    engine_.WriteWhole(weights->variable(), x.first(size));
    x = x.subspan(size);
  }
}

void Minimizer::VisitState(const StateVisitor& visit) {
  visit("iterations", standing_.iterations);
  visit("evaluations", standing_.evaluations);
  visit("draw", standing_.draw);
  visit("largest_gradient", standing_.largest_gradient);
  visit("last_change", standing_.last_change);
  visit("is_stuck", standing_.is_stuck);
  visit("objective", solver_.point.value);
  visit("weights", solver_.point.x);
  size_t count = solver_.history.size();
  visit("history_size", count);
  solver_.history.resize(count, {{}, {}});
  for (size_t i = 0; i < count; ++i) {
    LbfgsSolver::Correction& past = solver_.history[i];
    visit(absl::StrCat("step/", i), past.step);
    visit(absl::StrCat("change/", i), past.change);
    past = {std::move(past.step), std::move(past.change)};
  }
}

}  // namespace weft::runtime
