#include <absl/strings/str_cat.h>

#include "proto/document.h"
#include "proto/ranges.h"
#include "runtime/training/callbacks/callback.h"

namespace weft::runtime {
namespace {

// The new rate, given the old one and the number of epochs finished.
using EpochRule = std::function<float(float rate, int64_t epochs)>;

// As in LBANN, all schedules act on one rate, which then replaces that of every selected optimizer.
class EpochSchedule final : public Callback {
 public:
  EpochSchedule(Job& job, std::vector<size_t> selected, EpochRule rule)
      : job_(job), selected_(std::move(selected)), rule_(std::move(rule)) {
    std::erase_if(selected_, [&](size_t i) { return job.engine().weights()[i].optimizer == nullptr; });
    if (!job.scheduled_rate && !selected_.empty()) job.scheduled_rate = job.engine().learning_rates()[selected_[0]];
  }

  void OnPassEnd(Mode mode, const PassResult&) override {
    if (mode != Mode::kTraining || selected_.empty()) return;
    const float rate = rule_(*job_.scheduled_rate, job_.epochs_finished);
    if (std::exchange(*job_.scheduled_rate, rate) != rate) {
      job_.log() << absl::StrCat("Model 0: changing global learning rate to ", rate, " at epoch ", job_.epochs_finished,
                                 "\n");
    }
    std::vector<double> rates = job_.engine().learning_rates();
    for (const size_t i : selected_) rates[i] = rate;
    job_.engine().SetLearningRates(std::move(rates));
  }

 private:
  Job& job_;
  std::vector<size_t> selected_;
  EpochRule rule_;
};

std::vector<size_t> Selected(const auto& settings, const CallbackContext& context) {
  return compiler::SelectWeights(context.summary.weights, compiler::SplitNames(settings.weights()),
                                 context.document.sources.Of(settings, "weights"));
}

}  // namespace

CallbackFactory Read(const lbann_data::Callback::CallbackStepLearningRate& settings, const CallbackContext& context) {
  if (settings.step() < 1) {
    throw Error(context.document.sources.Of(settings, "step"),
                absl::StrCat("step_learning_rate needs a step of at least 1 epoch, but it is ", settings.step()));
  }
  const auto factor = static_cast<float>(proto::InRange(settings, "amt", proto::kFinite, context.document.sources));
  const EpochRule rule = [period = settings.step(), factor](float rate, int64_t epochs) {
    return epochs % period == 0 ? rate * factor : rate;
  };
  return FactoryOf<EpochSchedule>(Selected(settings, context), rule);
}

}  // namespace weft::runtime
