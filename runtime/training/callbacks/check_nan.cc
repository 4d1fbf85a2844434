#include <absl/strings/str_cat.h>

#include <ranges>

#include "base/spelling.h"
#include "proto/document.h"
#include "runtime/engine/weights_layout.h"
#include "runtime/training/callbacks/registry.h"
#include "runtime/training/output_files.h"

namespace weft::runtime {
namespace {

namespace variable = compiler::variable;

// The step counts what is not finite, so the host reads one number. Only after a failure does it look at the tensors.
class CheckNan final : public Callback {
 public:
  CheckNan(Job& job, int index, SourcePosition position)
      : Callback(job), engine_(job.engine()), index_(index), position_(std::move(position)) {}

  void Watch(const Pass& pass, Watched& watched) const override {
    if (pass.mode != Mode::kTraining) return;
    watched.finiteness = true;
    watched.gradients.insert(index_);
  }

  void OnStepEnd(const Pass& pass) override {
    if (pass.mode == Mode::kTraining && engine_.backend().Read(variable::NotFinite())[0] > 0) Investigate(pass);
  }

 private:
  struct Suspect {
    std::string description, file;
    std::vector<double> values;  // This rank's part.
    int64_t height;              // 0 for a column per sample.
    ir::DType dtype;
  };

  // In the order in which the step computes them, so that the first bad one is the cause.
  std::vector<Suspect> Suspects(const Pass& pass) const {
    std::vector<Suspect> suspects;
    const compiler::ModelSummary& summary = engine_.summary();
    const auto add_of_layer = [&](const compiler::LayerInfo& layer, const std::string& name, const char* what,
                                  const std::string& file) {
      if (auto values = engine_.ReadKept(name)) {
        suspects.push_back({absl::StrCat(what, " of layer ", Quoted(layer.name)), InFileName(layer.name) + file,
                            std::move(*values), 0, layer.dtype});
      }
    };
    for (const int index : summary.order) {
      const compiler::LayerInfo& layer = summary.layers[index];
      for (size_t i = 0; i < layer.outputs.size(); ++i)
        add_of_layer(layer, variable::Output(layer.name, i), "the output", absl::StrCat("-Activations", i));
    }
    for (const int index : std::views::reverse(summary.order)) {
      const compiler::LayerInfo& layer = summary.layers[index];
      for (size_t i = 0; i < layer.parents.size(); ++i)
        add_of_layer(layer, variable::ErrorSignal(layer.name, i), "the error signal", absl::StrCat("-ErrorSignal", i));
    }
    const auto add_of_weights = [&](const compiler::WeightsInfo& weights, const std::vector<double>& values,
                                    const char* what, const char* file) {
      suspects.push_back({absl::StrCat(what, " of weights ", Quoted(weights.name)), InFileName(weights.name) + file,
                          values, MatrixOf(weights, values).height, weights.type.dtype});
    };
    for (const compiler::WeightsInfo& weights : summary.weights) {
      if (weights.IsTrainedAfter(pass.steps_in_all()))
        add_of_weights(weights, *engine_.ReadKept(variable::KeptGradient(weights.name, index_)), "the gradient",
                       "-Gradient");
    }
    for (const compiler::WeightsInfo& weights : summary.weights) {
      add_of_weights(weights, *engine_.ReadKept(variable::WeightsBeforeUpdate(weights.name)), "the value", "-Weights");
      add_of_weights(weights, *engine_.ReadKept(variable::WeightsAfterUpdate(weights.name)), "the updated value",
                     "-UpdatedWeights");
    }
    return suspects;
  }

  void Investigate(const Pass& pass) const {
    const Communicator& ranks = engine_.communicator();
    const std::vector<Suspect> suspects = Suspects(pass);
    std::vector<double> own;  // For each suspect, its NaNs and then its infinities.
    for (const Suspect& suspect : suspects) {
      own.push_back(static_cast<double>(std::ranges::count_if(suspect.values, [](double x) { return std::isnan(x); })));
      own.push_back(static_cast<double>(std::ranges::count_if(suspect.values, [](double x) { return std::isinf(x); })));
    }
    std::vector<double> all = own;
    ranks.Sum(all);
    const auto first =
        static_cast<size_t>(std::ranges::find_if(all, [](double count) { return count > 0; }) - all.begin());
    if (first == all.size()) return;  // Another check_nan saw it, at a different point in the step.

    const auto prefix = [&](const auto& rank) {
      return absl::StrCat("model", job_.trainer(), "-rank", rank, "-epoch", pass.epochs, "-step", pass.steps, "-");
    };
    Error failure = Error(
        position_, absl::StrCat("check_nan failed in training step ", pass.steps, ": ", suspects[first / 2].description,
                                " has ", first % 2 == 0 ? "a NaN" : "an infinity"));
    try {
      ranks.Agree([&] {
        if (own[first] > 0) WriteAll(suspects, OutputFiles(prefix(ranks.rank()), {}), pass);
      });
    } catch (const Error& unwritten) {
      throw SharedError(std::move(failure).Note({}, unwritten.message()));
    }
    throw SharedError(std::move(failure).Note({}, absl::StrCat("the step's tensors are in ", prefix("*"), "*.txt")));
  }

  void WriteAll(const std::vector<Suspect>& suspects, const OutputFiles& files, const Pass& pass) const {
    const int64_t samples = engine_.mesh().ShareOf(job_.workload().BatchingOf(pass.mode)->SizeOf(pass.step));
    for (const Suspect& suspect : suspects) {
      const int64_t height =
          suspect.height > 0 ? suspect.height : std::ssize(suspect.values) / std::max<int64_t>(1, samples);
      files.WriteHere(suspect.file + ".txt", MatrixText({suspect.values, height, suspect.dtype}));
    }
  }

  Engine& engine_;
  int index_;
  SourcePosition position_;
};

WEFT_CALLBACK(CheckNaN) { return FactoryOf<CheckNan>(context.index, context.document.sources.Of(settings)); }

}  // namespace
}  // namespace weft::runtime
