#include "runtime/engine/health.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <cmath>
#include <ranges>

#include "base/spelling.h"
#include "compiler/model/layers/registry.h"
#include "proto/document.h"

namespace weft::runtime {
namespace {

namespace variable = compiler::variable;

constexpr const char* kLowerRate = "if the objective had been growing, lower the learning rate, or clip the gradients";

// Traces a NaN or an infinity through the tensors that `Engine::Examine` kept. Its methods are collective.
class Diagnosis {
 public:
  explicit Diagnosis(Engine& engine)
      : engine_(engine), summary_(engine.summary()), document_(DocumentOf(engine.experiment())) {}

  // Searches in the order in which a step computes. `preface` begins the message.
  Error FindOrigin(const std::string& preface) const {
    std::optional<Finding> finding = InForwardPass();
    if (!finding) finding = InBackwardPass();
    if (!finding) finding = InGradients();
    if (!finding) finding = InStatistics();
    if (!finding) return Unexplained(preface);
    const compiler::LayerInfo& layer = summary_.layers[finding->layer];
    return Error(document_.sources.Of(*layer.message),
                 absl::StrCat(preface, compiler::DescribeLayer(*layer.message, layer.name), " ", finding->predicate))
        .Hint(finding->hint);
  }

  Error Unexplained(const std::string& preface) const {
    return Error(document_.sources.Of(document_.root.model()),
                 preface + "the objective or an update has a NaN or an infinity")
        .Hint(engine_.kfac() ? "one of KFAC's factors may have no inverse: raise the dampings"
                             : absl::StrCat(kLowerRate, "; the callback check_nan looks at every layer in every step"));
  }

 private:
  struct Finding {
    int layer;
    std::string predicate, hint;
  };

  // "a NaN", "an infinity", or empty.
  std::string FaultIn(const std::string& name) const {
    std::array<double, 2> counts{};
    for (const double value : engine_.ReadKept(name).value_or(std::vector<double>())) {
      if (!std::isfinite(value)) ++counts[std::isnan(value) ? 0 : 1];
    }
    engine_.communicator().Sum(counts, "the allreduce that traces a NaN");
    return counts[0] > 0 ? "a NaN" : counts[1] > 0 ? "an infinity" : "";
  }

  std::string FaultInOutputs(const compiler::LayerInfo& layer) const {
    std::string fault;
    for (size_t i = 0; i < layer.outputs.size() && fault.empty(); ++i) fault = FaultIn(variable::Output(layer.name, i));
    return fault;
  }

  // For each layer, whether it depends on data or on trained weights. A constant mask may hold infinities on purpose.
  std::vector<bool> FindVarying() const {
    std::vector<bool> varies(summary_.layers.size());
    for (const int index : summary_.order) {
      const compiler::LayerInfo& layer = summary_.layers[index];
      varies[index] = layer.message->has_input() ||
                      std::ranges::any_of(layer.weights, [&](size_t i) { return summary_.weights[i].IsTrained(); }) ||
                      std::ranges::any_of(layer.parents, [&](int parent) -> bool { return varies[parent]; });
    }
    return varies;
  }

  // Only a non-finite value that propagates all the way to the objective counts.
  std::optional<Finding> InForwardPass() const {
    const std::vector<bool> varies = FindVarying();
    std::vector<bool> is_suspect(summary_.layers.size());
    const int terms = document_.root.model().objective_function().layer_term_size();
    for (const int layer : summary_.evaluated | std::views::take(terms)) is_suspect[layer] = true;
    std::optional<Finding> first;
    for (const int index : std::views::reverse(summary_.order)) {
      const compiler::LayerInfo& layer = summary_.layers[index];
      const std::string fault = is_suspect[index] ? FaultInOutputs(layer) : "";
      if (fault.empty()) continue;
      first = {index, "gives " + fault, HintInForwardPass(layer)};
      for (const int parent : layer.parents) is_suspect[parent] = varies[parent] || !varies[index];
    }
    return first;
  }

  std::string HintInForwardPass(const compiler::LayerInfo& layer) const {
    for (const size_t i : layer.weights) {
      const compiler::WeightsInfo& weights = summary_.weights[i];
      if (std::isnan(weights.initializer->constant_initializer().value()) &&
          std::isnan(engine_.ReadWeights(weights).values[0]))
        return absl::StrCat("its weights ", Quoted(weights.name), " are NaN until they are loaded, as by load_model");
    }
    return HintFor(*layer.message);
  }

  static std::string HintFor(const lbann_data::Layer& layer) {
    if (layer.has_input()) return "it is in the data";
    if (layer.embedding().strict())
      return absl::StrCat("its indices must be whole numbers below ", layer.embedding().num_embeddings());
    if (layer.has_cross_entropy()) return "it takes probabilities above 0, so a softmax must come before it";
    return absl::StrCat(kLowerRate, "; otherwise keep this layer's input within its domain");
  }

  std::optional<Finding> InBackwardPass() const {
    for (const int index : std::views::reverse(summary_.order)) {
      const compiler::LayerInfo& layer = summary_.layers[index];
      for (size_t i = 0; i < layer.parents.size(); ++i) {
        if (const std::string fault = FaultIn(variable::ErrorSignal(layer.name, i)); !fault.empty())
          return Finding{index, absl::StrCat("has ", fault, " in the gradient of its input"), HintFor(*layer.message)};
      }
    }
    return std::nullopt;
  }

  // If all gradients are finite, blames the largest for overflowing the optimizer.
  std::optional<Finding> InGradients() const {
    std::optional<Finding> largest;
    double size = 0;
    for (const int index : std::views::reverse(summary_.order)) {
      for (const size_t i : summary_.layers[index].weights) {
        const std::string name = variable::Gradient(summary_.weights[i].name);
        const std::string whose = "the gradient of its weights " + Quoted(summary_.weights[i].name);
        if (const std::string fault = FaultIn(name); !fault.empty())
          return Finding{index, absl::StrCat("has ", fault, " in ", whose), kLowerRate};
        for (const double value : engine_.ReadKept(name).value_or(std::vector<double>())) {
          if (std::abs(value) <= size) continue;
          size = std::abs(value);
          largest = {index, absl::StrCat("has ", size, " in ", whose, ", and the update overflows"), kLowerRate};
        }
      }
    }
    constexpr double kHuge = 1e10;
    return size > kHuge ? largest : std::nullopt;
  }

  // An examined step stores no running statistics, so look for inputs large enough to overflow a variance.
  std::optional<Finding> InStatistics() const {
    for (const int index : summary_.order) {
      const compiler::LayerInfo& layer = summary_.layers[index];
      if (!layer.message->has_batch_normalization() && !layer.message->has_entrywise_batch_normalization()) continue;
      const std::string input = variable::Output(summary_.layers[layer.parents[0]].name);
      for (const double value : engine_.ReadKept(input).value_or(std::vector<double>())) {
        constexpr double kLargestRoot = 1e18;
        if (std::abs(value) > kLargestRoot)
          return Finding{index, absl::StrCat("gets ", value, ", and its variance overflows"), "scale its input down"};
      }
    }
    return std::nullopt;
  }

  Engine& engine_;
  const compiler::ModelSummary& summary_;
  const proto::Document& document_;
};

}  // namespace

void CheckHealth(Engine& engine, absl::FunctionRef<FaultyStep(const Engine::Fault&)> recall) {
  const std::optional<Engine::Fault> fault = engine.TakeFault();
  if (!fault) return;
  engine.FinishPass(fault->mode);
  throw TraceFault(engine, *fault, recall(*fault));
}

SharedError TraceFault(Engine& engine, const Engine::Fault& fault, const FaultyStep& step) {
  const std::string preface = absl::StrCat(step.name, " is not finite: ");
  try {
    engine.Examine(fault, step.batch);
  } catch (const SharedError& obstacle) {
    return SharedError(Diagnosis(engine).Unexplained(preface).Note({}, "tracing it failed: " + obstacle.message()));
  }
  return SharedError(Diagnosis(engine).FindOrigin(preface));
}

}  // namespace weft::runtime
