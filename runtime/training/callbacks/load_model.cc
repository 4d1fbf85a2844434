#include "base/file_names.h"
#include "base/spelling.h"
#include "compiler/model/structure/callback_effects.h"
#include "runtime/engine/stored_weights.h"
#include "runtime/engine/weights_layout.h"
#include "runtime/formats/data_file.h"
#include "runtime/formats/durable_files.h"
#include "runtime/training/callbacks/registry.h"

namespace weft::runtime {
namespace {

using compiler::WeightsInfo;

class LoadModel final : public Callback {
 public:
  LoadModel(Job& job, const Settings::CallbackLoadModel& settings, std::string model, const SourcePosition& position)
      : Callback(job), model_(std::move(model)), position_(position) {
    if (job.resumes) return;  // The checkpoint's weights are newer.
    try {
      for (const std::string& path : proto::PathsOf(settings)) Load(path, RulesOf(settings));
    } catch (const Error& error) {
      throw Retold(error, position, error.position().file.empty() ? "" : Quoted(error.position().file) + ": ");
    }
    for (const WeightsInfo& weights : job.engine().weights()) {
      if (!found_.contains(weights.name) && !IsListedConstant(weights))
        job.log() << "load_model: weights " << Quoted(weights.name) << " are missing, and keep their values\n";
    }
    if (std::ranges::none_of(found_, [](const auto& entry) { return entry.second; }) &&
        !job.engine().weights().empty()) {
      throw Error(position, "load_model has found none of the model's weights")
          .Hint(unused_.empty()
                    ? ""
                    : "rename the stored tensors, such as " + Quoted(unused_[0]) + ", or name the weights like them");
    }
    const bool is_alone = std::ranges::count_if(compiler::ListCallbacks(job.document()), LoadsWeights) == 1;
    if (is_alone && !job.workload().Trains() && job.workload().data().test) RefusePartOfAModel();
  }

  // Each rank read the files itself, so check that all loaded the same values.
  void OnTrainingBegin() override {
    const std::vector<std::string> sums = job_.engine().communicator().AllGather(std::to_string(sum_.crc32));
    if (std::ranges::count(sums, sums[0]) == std::ssize(sums)) return;
    throw SharedError(Error(position_, "load_model has found different weights on different ranks")
                          .Hint("give every node the same files, which no job is writing"));
  }

 private:
  void Load(const std::string& path, const std::vector<RenameRule>& rules) {
    Engine& engine = job_.engine();
    WeightsSet set =
        ReadStoredWeights({path, InFileName(job_.TrainerName()), model_}, engine.weights(), job_.warnings());
    if (!rules.empty()) set = set.Renamed(rules);
    const LoadReport report =
        MatchWeights(set, engine.weights(), [&](const WeightsInfo& weights, const std::vector<double>& values) {
          engine.WriteWeights(weights, values);
          job_.log() << "load_model: weights " << Quoted(weights.name) << " loaded from " << Quoted(path) << "\n";
          sum_.Add({reinterpret_cast<const char*>(values.data()), values.size() * sizeof(double)});
          found_[weights.name] = true;
        });
    for (const std::string& name : report.wrong_shape) {
      if (engine.WeightsNamed(name).frozen) {
        throw Error(position_, "the weights " + Quoted(name) + " are frozen, but their tensor has another shape")
            .Hint("let their layer train, or make it as large as the stored one");
      }
      job_.log() << "load_model: weights " << Quoted(name) << " have the wrong shape in " << Quoted(path) << ", "
                 << DescribeDims(set.tensors.at(name).dims) << " for "
                 << DescribeDims(UserDims(engine.WeightsNamed(name))) << ", and keep their values\n";
      found_.try_emplace(name, false);
    }
    for (const std::string& name : report.unused)
      job_.log() << "load_model: the tensor " << Quoted(name) << " in " << Quoted(path) << " is not used\n";
    unused_.insert(unused_.end(), report.unused.begin(), report.unused.end());
  }

  // A run that only tests must load the whole model, or it would report the score of a different one.
  void RefusePartOfAModel() const {
    const Engine& engine = job_.engine();
    for (const WeightsInfo& weights : engine.weights()) {
      const bool is_loaded = found_.contains(weights.name) && found_.at(weights.name);
      if (is_loaded || IsFixed(weights, engine.summary())) continue;
      throw Error(position_,
                  "the run only tests, but load_model has nothing that fits the weights " + Quoted(weights.name))
          .Hint(SuggestName(weights.name, unused_));
    }
    if (unused_.empty()) return;
    throw Error(position_, "the run only tests, but the model has no weights for the tensor " + Quoted(unused_[0]))
        .Hint("if it is not needed, leave it out with rename { from: NAME skip: true }");
  }

  std::string model_;
  SourcePosition position_;
  std::map<std::string, bool> found_;  // The weights that have a stored tensor, and whether one was loaded.
  std::vector<std::string> unused_;
  FileSum sum_;  // A checksum of all loaded values.
};

WEFT_CALLBACK(LoadModel) {
  return FactoryOf<LoadModel>(settings, InFileName(context.ModelName()), context.At(settings, "dirs"));
}

}  // namespace
}  // namespace weft::runtime
