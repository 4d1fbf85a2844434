#include "runtime/cli/run_outputs.h"

#include <absl/strings/str_cat.h>
#include <nlohmann/json.hpp>

#include "base/spelling.h"
#include "compiler/model/structure/callback_effects.h"
#include "proto/document.h"
#include "runtime/engine/minimizer.h"
#include "runtime/formats/checkpoint_manifest.h"
#include "runtime/training/callbacks/saved_models.h"
#include "runtime/training/checkpoints/checkpoint_settings.h"
#include "runtime/training/destinations.h"

namespace weft::runtime {
namespace {

constexpr const char* kFinishedRuns = "weft-runs";
constexpr const char* kWaitForOutputs = "the allgather that follows the work on a run's outputs";

using OrderedJson = nlohmann::ordered_json;

OrderedJson ToJson(const PassResult& pass) {
  OrderedJson metrics = OrderedJson::array();
  for (const auto& [name, unit, value] : pass.metrics)
    metrics.push_back({{"name", name}, {"unit", unit}, {"value", value}});
  return {{"objective", pass.objective}, {"metrics", metrics}};
}

std::string ResultsText(const TrainingResult& result) {
  OrderedJson all = {{"format_version", 1},
                     {"training", OrderedJson::array()},
                     {"validation", OrderedJson::array()},
                     {"test", nullptr}};
  for (const PassResult& pass : result.training) all["training"].push_back(ToJson(pass));
  for (const PassResult& pass : result.validation) all["validation"].push_back(ToJson(pass));
  if (result.test) all["test"] = ToJson(*result.test);
  if (const std::optional<LbfgsResult>& lbfgs = result.lbfgs) {
    all["lbfgs"] = {{"ending", NameOf(lbfgs->ending)},
                    {"iterations", lbfgs->iterations},
                    {"evaluations", lbfgs->evaluations},
                    {"objective", lbfgs->objective},
                    {"largest_gradient", lbfgs->largest_gradient}};
  }
  return all.dump(-1, ' ', false, OrderedJson::error_handler_t::replace) + "\n";
}

bool WouldDropWeights(Job& job) {
  const auto saves = [](const lbann_data::Callback* callback) {
    return callback->has_save_model() || callback->has_save_topk_models() || callback->has_dump_weights() ||
           callback->has_export_onnx();
  };
  return job.workload().Trains() && std::ranges::any_of(job.engine().weights(), &compiler::WeightsInfo::IsTrained) &&
         std::ranges::none_of(compiler::ListCallbacks(job.document()), saves) &&
         !ReadCheckpointSettings(job.document()).HasInterval();
}

}  // namespace

RunOutputs::RunOutputs(Job& job, const TrainOptions& options)
    : job_(job), options_(options), suffix_(job.trainer() == 0 ? "" : absl::StrCat(".", job.trainer())) {
  const Communicator& world = job.trainers().world();
  world.Agree([&] {
    needs_fresh_folder_ = options.weights.empty() && options.keeps_weights && WouldDropWeights(job);
    if (job.trainers().own()->rank() != 0) return;
    const auto of_trainer = [&](const std::string& path) { return path.empty() ? path : path + suffix_; };
    // Check the stop file only if it exists or clashes with an output: its folder need not be writable otherwise.
    const std::string stop_file =
        Exists(options.stop_file) || options.stop_file == options.weights || options.stop_file == options.results
            ? options.stop_file
            : "";
    CheckFiles({{of_trainer(options.weights), {"--save_weights"}},
                {of_trainer(options.results), {"--results"}},
                {stop_file, {"--stop_file"}}},
               job.document());
    try {
      if (needs_fresh_folder_) CheckFolder({kFinishedRuns, {}});
    } catch (const Error& error) {
      throw Error(error).Hint("the trained weights would go there; pass --save_weights=FILE, or --no_save");
    }
  });
  needs_fresh_folder_ = world.Any(needs_fresh_folder_, kWaitForOutputs);
}

std::string RunOutputs::FreshWeightsFile() const {
  const auto claim = []() -> std::string {
    // Creating a folder is atomic, so jobs that end together get one each.
    std::error_code failure;
    std::filesystem::create_directories(kFinishedRuns, failure);
    for (int number = 1;; ++number) {
      const std::filesystem::path next = absl::StrCat(kFinishedRuns, "/", number);
      if (std::filesystem::create_directory(next, failure)) return next / kWeightsFile;
      if (failure && failure != std::errc::file_exists)
        throw Error({}, absl::StrCat("cannot make the folder ", Quoted(next), ": ", failure.message()));
    }
  };
  return job_.trainers().world().FromFirstRank(claim, kWaitForOutputs);
}

void RunOutputs::SaveWeights() const {
  const std::string file = needs_fresh_folder_ ? FreshWeightsFile() : options_.weights;
  if (file.empty()) return;
  const OutputFiles files(file, {needs_fresh_folder_ ? "" : "--save_weights"});
  job_.trainers().world().Agree([&] { files.RefuseReplacingByInitialWeights(job_, suffix_); });
  job_.trainers().Agree([&] { WriteWeightsFile(job_, files, suffix_); });
  if (needs_fresh_folder_) job_.warnings() << "weft: saved the weights in " << Quoted(file + suffix_) << "\n";
}

void RunOutputs::SaveResults(const TrainingResult& result) const {
  if (options_.results.empty()) return;
  job_.trainers().Agree(
      [&] { OutputFiles(options_.results, {"--results"}).Write(job_, suffix_, [&] { return ResultsText(result); }); });
}

}  // namespace weft::runtime
