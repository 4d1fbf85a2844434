// The callbacks that judge how well the model does.

#include <absl/strings/str_cat.h>

#include <numeric>

#include "base/spelling.h"
#include "proto/document.h"
#include "runtime/formats/matrices.h"
#include "runtime/training/callbacks/registry.h"
#include "runtime/training/output_files.h"

namespace weft::runtime {
namespace {

class EvaluateProgress final : public Callback {
 public:
  EvaluateProgress(Job& job, std::string model, Mode mode, int64_t interval, std::string metric)
      : Callback(job), model_(std::move(model)), mode_(mode), interval_(interval), metric_(std::move(metric)) {
    // Only the tournament plan needs compiling here; the training loop compiles the other modes' plans.
    if (mode == Mode::kTournament)
      job.engine().Prepare(PurposeOf(mode), mode, job.workload().BatchingOf(mode)->batch_size);
  }

  bool FollowsLbfgs() const override { return true; }

  void OnStepBegin(const Pass& pass) override {
    if (pass.steps == 0 || !pass.TrainsAt(interval_)) return;
    const std::string what = absl::StrCat("evaluate progress using (", LongNameOf(mode_), " data set) on model \"",
                                          model_, "\", step ", pass.steps, "): ");
    job_.log() << "Starting to " << what << " while (training) \n" << std::flush;
    const PassResult result = job_.run_extra_pass(mode_);
    job_.log() << absl::StrCat("Finished ", what, "during (training)",
                               metric_.empty() ? "" : absl::StrCat(" = ", result.metric(metric_)), "\n")
               << std::flush;
  }

 private:
  std::string model_;
  Mode mode_;
  int64_t interval_;
  std::string metric_;
};

class ConfusionMatrix final : public Callback {
 public:
  ConfusionMatrix(Job& job, OutputFiles files, std::string prediction, std::string label, int64_t classes)
      : Callback(job),
        files_(std::move(files)),
        prediction_(std::move(prediction)),
        label_(std::move(label)),
        classes_(classes) {
    files_.Prepare(job);
  }

  void OnPassBegin(const Pass& pass) override {
    if (!pass.is_resumed) counts_[pass.mode].clear();
    counts_[pass.mode].resize(classes_ * classes_);
  }

  void Watch(const Pass& pass, Watched& watched) const override {
    if (pass.mode != Mode::kTournament) watched.layers.insert({prediction_, label_});
  }

  void OnStepEnd(const Pass& pass) override {
    if (pass.mode == Mode::kTournament) return;
    const std::vector<int64_t> predicted = Classes(prediction_), actual = Classes(label_);
    for (size_t i = 0; i < predicted.size(); ++i) {
      if (predicted[i] >= 0 && actual[i] >= 0) ++counts_[pass.mode][predicted[i] * classes_ + actual[i]];
    }
  }

  void OnPassEnd(const Pass& pass, const PassResult&) override {
    if (pass.mode == Mode::kTournament) return;
    Tensor shares = {{classes_, classes_}, std::move(counts_[pass.mode])};
    job_.engine().communicator().Sum(shares.values, kSumOfCounts);
    const double total = std::max(1.0, std::reduce(shares.values.begin(), shares.values.end()));
    for (double& count : shares.values) count /= total;
    const char* phase = pass.mode == Mode::kTraining ? "train" : "validation";
    files_.Write(job_, pass.mode == Mode::kTest ? "test.csv" : absl::StrCat(phase, "-epoch", pass.epochs, ".csv"),
                 [&] { return Delimited(shares, ','); });
  }

  void VisitState(const StateVisitor& visit) override {
    const Communicator& ranks = job_.engine().communicator();
    for (const Mode mode : {Mode::kTraining, Mode::kValidation, Mode::kTest}) {
      ranks.Sum(counts_[mode], kSumOfCounts);
      visit(NameOf(mode), counts_[mode]);
      if (ranks.rank() != 0) std::ranges::fill(counts_[mode], 0);
    }
  }

 private:
  static constexpr const char* kSumOfCounts = "the allreduce of a confusion matrix";

  // For each of this rank's samples, the last position that is not zero, or -1.
  std::vector<int64_t> Classes(const std::string& layer) const {
    const std::vector<double> values = job_.engine().ReadKept(compiler::variable::Output(layer)).value();
    std::vector<int64_t> found(values.size() / classes_, -1);
    for (int64_t i = 0; i < std::ssize(values); ++i) {
      if (values[i] != 0) found[i / classes_] = i % classes_;
    }
    return found;
  }

  OutputFiles files_;
  std::string prediction_, label_;
  int64_t classes_;
  std::map<Mode, std::vector<double>> counts_;  // Of this rank's samples.
};

WEFT_CALLBACK(EvaluateProgress) {
  std::string metric = settings.metric();
  if (!metric.empty() &&
      !context.IsKnown(metric, NamesOf(context.summary.metrics), "metric", context.At(settings, "metric")))
    metric.clear();
  for (const Mode mode : {Mode::kTournament, Mode::kValidation, Mode::kTest}) {
    if (context.workload.data()[mode])
      return FactoryOf<EvaluateProgress>(context.ModelName(), mode, settings.batch_interval(), metric);
  }
  context.Warn(context.document.sources.Of(settings), "evaluate_progress has no tournament, validation or test data");
  return nullptr;
}

WEFT_CALLBACK(ConfusionMatrix) {
  const auto size_of = [&](const std::string& name, const char* field) {
    const compiler::LayerInfo& layer = context.Layer(name, context.At(settings, field));
    return layer.outputs.empty() ? 0 : ir::ElementCount(layer.outputs[0]);
  };
  const int64_t classes = size_of(settings.prediction(), "prediction"), labels = size_of(settings.label(), "label");
  if (classes != labels || classes == 0) {
    throw Error(
        context.At(settings, "label"),
        absl::StrCat("confusion_matrix needs two one-hot layers of one size, but ", Quoted(settings.prediction()),
                     " has ", classes, " entries and ", Quoted(settings.label()), " has ", labels));
  }
  return FactoryOf<ConfusionMatrix>(OutputFiles(settings.prefix(), context.At(settings, "prefix")),
                                    settings.prediction(), settings.label(), classes);
}

}  // namespace
}  // namespace weft::runtime
