// The callbacks that store a model's weights for other runs.

#include "runtime/training/callbacks/saved_models.h"

#include <absl/strings/str_cat.h>

#include "base/spelling.h"
#include "compiler/model/structure/losses.h"
#include "proto/document.h"
#include "runtime/engine/device_state.h"
#include "runtime/engine/weights_layout.h"
#include "runtime/formats/checkpoint_manifest.h"
#include "runtime/formats/matrices.h"
#include "runtime/formats/preprocessing_json.h"
#include "runtime/training/callbacks/registry.h"
#include "runtime/training/destinations.h"

namespace weft::runtime {
namespace {

// A trainer's directory, in which each saved model has its own.
class ModelFolders {
 public:
  ModelFolders(const auto& settings, const CallbackContext& context)
      : directory_(absl::StrCat(AsDirectory(settings.dir()), InFileName(context.trainer_name), "/")),
        model_(InFileName(context.ModelName())),
        files_(directory_, context.At(settings, "dir")) {}

  void Prepare(Job& job, const std::string& ending = "") const {
    job.workload().Trains() ? files_.PrepareFolder(job, model_ + ending) : files_.Prepare(job);
    files_.RefuseReplacingByInitialWeights(job, absl::StrCat(model_, ending, "/", kWeightsFile));
  }

  // The name suffixes of the models that earlier runs saved beside the final one.
  std::vector<std::string> EndingsOnDisk() const {
    std::vector<std::string> endings;
    std::error_code absent;
    for (const auto& entry : std::filesystem::directory_iterator(directory_, absent)) {
      const std::string name = entry.path().filename();
      if (name.starts_with(model_ + ".")) endings.push_back(name.substr(model_.size()));
    }
    return endings;
  }

  void Save(Job& job, const std::string& ending = "") const {
    Engine& engine = job.engine();
    const std::string folder = model_ + ending + "/";
    // A run that only tests must not overwrite the saved model that it loaded.
    if (!job.workload().Trains() && engine.communicator().Any(!InputInside(directory_ + folder, job.document()).empty(),
                                                              "the allreduce before a model is saved"))
      return;
    WriteWeightsFile(job, files_, folder + kWeightsFile);
    for (const compiler::WeightsInfo& weights : engine.weights()) {
      const std::vector<double> values = ToStoredLayout(weights, engine.ReadWeights(weights), {});
      files_.Write(job, folder + SavedMatrixName(weights), [&] { return MatrixBinary(MatrixOf(weights, values)); });
    }
    files_.Write(job, folder + kExperimentFile, [&] { return engine.experiment().ToText(); });
    job.warnings() << "weft: saved the model in " << Quoted(directory_ + folder) << "\n";
  }

  void Remove(Job& job, const std::string& ending) const {
    std::error_code ignored;
    if (job.engine().communicator().rank() == 0) std::filesystem::remove_all(directory_ + model_ + ending, ignored);
  }

 private:
  std::string directory_, model_;
  OutputFiles files_;
};

class SaveModel final : public Callback {
 public:
  SaveModel(Job& job, ModelFolders folders) : Callback(job), folders_(std::move(folders)) { folders_.Prepare(job); }

  void OnTrainingEnd() override { folders_.Save(job_); }

 private:
  ModelFolders folders_;
};

// LBANN ranks the trainers' models by their test. A lone trainer also ranks its own epochs by their validation.
class SaveTopModels final : public Callback {
 public:
  SaveTopModels(Job& job, ModelFolders folders, Settings::CallbackSaveTopKModels settings)
      : Callback(job), folders_(std::move(folders)), settings_(std::move(settings)) {
    folders_.Prepare(job);
    for (const std::string& ending : folders_.EndingsOnDisk()) folders_.Prepare(job, ending);
  }

  bool FollowsLbfgs() const override { return true; }

  void OnPassEnd(const Pass& pass, const PassResult& result) override {
    if (pass.mode == Mode::kTraining) epochs_ = pass.earlier_epochs + pass.epochs;
    if (pass.mode == Mode::kValidation && !pass.is_extra && job_.trainers().count() == 1)
      RankEpoch(result.metric(settings_.metric()));
  }

  void OnRunEnd(const TrainingResult& result) override {
    const PassResult* last = result.test                 ? &*result.test
                             : result.validation.empty() ? nullptr
                                                         : &result.validation.back();
    const double own = last == nullptr ? NAN : last->metric(settings_.metric());
    const std::vector<double> scores = job_.trainers().Gather(own, "the allreduce of save_topk_models' scores");
    int place = 0;
    for (int other = 0; other < std::ssize(scores); ++other)
      place += Beats(scores[other], own) || (scores[other] == own && other < job_.trainer()) ? 1 : 0;
    if (!std::isnan(own) && place < settings_.k()) folders_.Save(job_);
  }

  void VisitState(const StateVisitor& visit) override {
    visit("epochs", epochs_);
    visit("best_scores/" + settings_.metric(), best_scores_);
    visit("best_epochs/" + settings_.metric(), best_epochs_);
    // The run that wrote the checkpoint may have had the opposite ascending_ordering.
    if (!best_scores_.empty() && Beats(best_scores_.back(), best_scores_.front())) {
      std::ranges::reverse(best_scores_);
      std::ranges::reverse(best_epochs_);
    }
  }

 private:
  bool Beats(double score, double other) const {
    return settings_.ascending_ordering() ? score < other : score > other;
  }
  static std::string Ending(double epochs) { return absl::StrCat(".epoch.", static_cast<int64_t>(epochs)); }

  void RankEpoch(double score) {
    const auto place =
        std::ranges::find_if(best_scores_, [&](double other) { return Beats(score, other); }) - best_scores_.begin();
    if (std::isnan(score) || place >= settings_.k()) return;
    best_scores_.insert(best_scores_.begin() + place, score);
    best_epochs_.insert(best_epochs_.begin() + place, static_cast<double>(epochs_));
    folders_.Save(job_, Ending(best_epochs_[place]));
    for (; std::ssize(best_scores_) > settings_.k(); best_scores_.pop_back(), best_epochs_.pop_back())
      folders_.Remove(job_, Ending(best_epochs_.back()));
  }

  ModelFolders folders_;
  Settings::CallbackSaveTopKModels settings_;
  int64_t epochs_ = 0;
  std::vector<double> best_scores_, best_epochs_;  // The best first.
};

WEFT_CALLBACK(SaveModel) { return FactoryOf<SaveModel>(ModelFolders(settings, context)); }

WEFT_CALLBACK(SaveTopKModels) {
  if (settings.dir().empty()) throw Error(context.At(settings, "dir"), "save_topk_models needs a dir");
  if (settings.k() < 1)
    throw Error(context.At(settings, "k"), absl::StrCat("k must be 1 or more, but it is ", settings.k()));
  context.RequireMetric(settings.metric(), context.At(settings, "metric"));
  if (!context.workload.data().validation && !context.workload.data().test)
    throw Error(context.At(settings, "metric"), "save_topk_models has no validation or test data to rank by");
  Settings::CallbackSaveTopKModels settled = settings;
  if (!settings.has_ascending_ordering())
    settled.set_ascending_ordering(compiler::IsLoss(context.document.root.model(), settings.metric()));
  return FactoryOf<SaveTopModels>(ModelFolders(settings, context), settled);
}

}  // namespace

void WriteWeightsFile(Job& job, const OutputFiles& files, const std::string& rest) {
  std::string content;
  const auto append = [&](std::string_view piece) {
    if (job.engine().communicator().rank() == 0) content += piece;
  };
  WriteSafetensors(WeightsTensors(job.engine()), append, ToJson(job.workload().data().preprocessing));
  files.Write(job, rest, [&] { return std::move(content); });
}

}  // namespace weft::runtime
