#include "runtime/training/loop/progress.h"

#include <absl/strings/str_cat.h>

#include <utility>

namespace weft::runtime {
namespace {

// A list for the objective and one for each metric, so that a metric which is new lacks only its own past.
void VisitResults(const StateVisitor& visit, const std::vector<compiler::MetricInfo>& metrics,
                  std::vector<PassResult>& results) {
  std::vector<double> values(results.size());
  std::ranges::transform(results, values.begin(), &PassResult::objective);
  visit("objective", values);
  PassResult blank;
  for (const auto& [name, unit] : metrics) blank.metrics.push_back({name, unit, NAN});
  results.resize(values.size(), blank);
  for (size_t epoch = 0; epoch < results.size(); ++epoch) results[epoch].objective = values[epoch];

  for (size_t i = 0; i < metrics.size(); ++i) {
    for (size_t epoch = 0; epoch < results.size(); ++epoch) values[epoch] = results[epoch].metrics[i].value;
    visit(absl::StrCat("metric/", i, "/", metrics[i].name), values);
    for (size_t epoch = 0; epoch < results.size(); ++epoch) results[epoch].metrics[i].value = values.at(epoch);
  }
}

}  // namespace

void Progress::BeginRound() {
  for (Pass* pass : {&training, &validation}) {
    pass->earlier_epochs += std::exchange(pass->epochs, 0);
    pass->earlier_steps += std::exchange(pass->steps, 0);
  }
  seconds = 0;
}

void Progress::VisitState(const StateVisitor& visit, const std::vector<compiler::MetricInfo>& metrics) {
  for (Pass* pass : {&training, &validation, &test}) {
    const StateVisitor within = visit.Within(NameOf(pass->mode));
    within("epochs", pass->epochs);
    within("steps", pass->steps);
    within("earlier_epochs", pass->earlier_epochs);
    within("earlier_steps", pass->earlier_steps);
    within("readings", pass->readings);
    within("samples_taken", pass->samples_taken);
  }
  visit("validation_is_due", validation_is_due);
  visit("tournaments", tournaments);
  visit("seconds", seconds);
  visit("lbfgs/epochs", lbfgs_epochs);
  visit("lbfgs/steps", lbfgs_steps);
  VisitResults(visit.Within("training"), metrics, result.training);
  VisitResults(visit.Within("validation"), metrics, result.validation);
}

Moment Progress::MomentBefore(const Pass& next) const {
  constexpr std::array kAtFirstStep = {"epoch_begin", "validation_begin", "training_end"};
  constexpr std::array kAtOthers = {"training_batch_begin", "validation_batch_begin", "testing_batch_begin"};
  const bool begins = next.step == 0 || next.step == next.length;
  return {(begins ? kAtFirstStep : kAtOthers).at(static_cast<int>(next.mode)),
          training.earlier_epochs + training.epochs, training.steps_in_all(),
          next.mode == Mode::kTraining || begins ? 0 : next.step, tournaments};
}

}  // namespace weft::runtime
