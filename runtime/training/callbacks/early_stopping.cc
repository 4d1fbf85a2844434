#include <absl/strings/str_cat.h>

#include "base/counter_random.h"
#include "base/spelling.h"
#include "compiler/model/structure/losses.h"
#include "proto/document.h"
#include "runtime/training/callbacks/registry.h"

namespace weft::runtime {
namespace {

// Tells models with other weights apart, such as after a change of the experiment. It is never 0.
int64_t SignatureOf(const std::vector<compiler::WeightsInfo>& weights) {
  uint64_t signature = 0;
  for (const compiler::WeightsInfo& each : weights) signature += MixName(0, each.name + ir::ToString(each.type.dims));
  return static_cast<int64_t>(signature >> 12 | 1);
}

class EarlyStopping final : public Callback {
 public:
  EarlyStopping(Job& job, Settings::CallbackEarlyStopping settings)
      : Callback(job), settings_(std::move(settings)), sign_(settings_.maximize() ? -1 : 1) {
    if (settings_.restore_best()) job.engine().CarryBestWeights();
  }

  bool FollowsLbfgs() const override { return true; }

  void OnPassEnd(const Pass& pass, const PassResult& result) override {
    if (pass.mode == Mode::kTraining) epochs_ = pass.earlier_epochs + pass.epochs;
    if (pass.mode != Mode::kValidation || pass.is_extra) return;
    const double score = settings_.metric().empty() ? result.objective : result.metric(settings_.metric());
    if (sign_ * score < best_ - settings_.min_delta()) {
      job_.log() << absl::StrCat("Model ", job_.trainer(), " early stopping: score is improving ", sign_ * best_,
                                 " >> ", score, "\n");
      best_ = sign_ * score;
      waited_ = 0;
      KeepWeights();
    } else if (waited_++ >= settings_.patience()) {
      job_.log() << absl::StrCat("Model ", job_.trainer(), " terminating training due to early stopping: ", score,
                                 " score and ", sign_ * best_, " last score\n");
      job_.stops_early = true;
    }
  }

  void ChooseFinalWeights() override {
    if (!settings_.restore_best() || kept_model_ != SignatureOf(job_.engine().weights())) return;
    job_.engine().ReturnToBestWeights();
    job_.log() << absl::StrCat("Model ", job_.trainer(), " early stopping: ending with the weights of epoch ",
                               best_epoch_, "\n");
  }

  void VisitState(const StateVisitor& visit) override {
    // Another score starts afresh.
    const std::string score = absl::StrCat(settings_.maximize() ? "highest_" : "", settings_.metric());
    const StateVisitor of_score = score.empty() ? visit : visit.Within(score);
    visit("epochs", epochs_);
    of_score("best", best_);
    of_score("waited", waited_);
    if (settings_.restore_best()) of_score("best_epoch", best_epoch_), of_score("kept_model", kept_model_);
    double has_stopped = job_.stops_early ? 1 : 0;
    of_score.Setting("has_stopped", static_cast<double>(settings_.patience()), has_stopped);
    job_.stops_early = has_stopped != 0;
  }

 private:
  void KeepWeights() {
    if (!settings_.restore_best()) return;
    job_.engine().KeepBestWeights();
    best_epoch_ = epochs_ - 1;
    kept_model_ = SignatureOf(job_.engine().weights());
  }

  Settings::CallbackEarlyStopping settings_;
  double sign_;
  double best_ = std::numeric_limits<double>::max();  // Times `sign_`.
  int64_t waited_ = 0, epochs_ = 0, best_epoch_ = 0, kept_model_ = 0;
};

WEFT_CALLBACK(EarlyStopping) {
  context.InRange(settings, "patience", proto::kNotNegative);
  context.InRange(settings, "min_delta", proto::kNotNegative);
  if (context.workload.Trains() && !context.workload.data().validation) {
    throw Error(context.document.sources.Of(settings), "early_stopping has no validation data to watch")
        .Hint("give the train reader a validation_fraction, or remove the callback");
  }
  if (settings.metric().empty()) return FactoryOf<EarlyStopping>(settings);
  context.RequireMetric(settings.metric(), context.At(settings, "metric"));
  if (!settings.has_maximize() && !compiler::IsLoss(context.document.root.model(), settings.metric())) {
    throw Error(context.At(settings, "metric"), absl::StrCat("early_stopping cannot tell whether more or less of ",
                                                             Quoted(settings.metric()), " is better"))
        .Hint("set maximize to true or false");
  }
  return FactoryOf<EarlyStopping>(settings);
}

}  // namespace
}  // namespace weft::runtime
