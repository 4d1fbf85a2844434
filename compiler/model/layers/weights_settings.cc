#include "compiler/model/layers/weights_settings.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <fnmatch.h>

#include <cmath>

#include "base/spelling.h"
#include "compiler/model/layers/initializers.h"
#include "proto/document.h"
#include "proto/ranges.h"

namespace weft::compiler {
namespace {

namespace pb = lbann_data;
using Patterns = google::protobuf::RepeatedPtrField<std::string>;

std::string KindOf(const LayerInfo& layer, const WeightsInfo& weights) {
  const pb::Layer& message = *layer.message;
  if (message.has_embedding() || message.has_dist_embedding()) return "embedding";
  if (layer.type.ends_with("_normalization") || layer.type.ends_with("_norm") || layer.type.ends_with("_scale_bias"))
    return "normalization";
  if (message.has_weights_layer() || message.has_external()) return "other";
  return weights.is_matrix || weights.fans ? "matrix" : "bias";
}

// One layer's use of weights that can learn.
struct Use {
  size_t weights;
  std::string name, layer, kind;
};

std::vector<Use> UsesIn(const ModelSummary& summary) {
  std::vector<Use> uses;
  for (const LayerInfo& layer : summary.layers) {
    for (const size_t i : layer.weights) {
      const WeightsInfo& weights = summary.weights[i];
      if (weights.optimizer != nullptr || weights.own_rate)
        uses.push_back({i, weights.name, layer.name, KindOf(layer, weights)});
    }
  }
  return uses;
}

// A name may itself have brackets.
bool Matches(const std::string& pattern, const std::string& name) {
  return pattern == name || fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
}

bool Admits(const Patterns& patterns, const std::string& name) {
  return patterns.empty() || std::ranges::any_of(patterns, [&](const auto& pattern) { return Matches(pattern, name); });
}

// A pattern that matches nothing is most likely misspelt, whatever the others match.
void CheckPatterns(const Patterns& patterns, const std::vector<Use>& uses, std::string Use::* subject, const char* noun,
                   const SourcePosition& position) {
  std::vector<std::string> names;
  names.reserve(uses.size());
  for (const Use& use : uses) names.push_back(use.*subject);
  for (const std::string& pattern : patterns) {
    if (std::ranges::any_of(names, [&](const std::string& name) { return Matches(pattern, name); })) continue;
    throw Error(position, absl::StrCat(Quoted(pattern), " matches no ", noun)).Hint(SuggestName(pattern, names));
  }
}

void CheckSettings(const pb::WeightsGroup& group, const proto::SourceMap& sources) {
  const std::vector<std::string> kinds = {"matrix", "bias", "normalization", "embedding", "other"};
  for (const std::string& kind : group.kinds()) {
    if (std::ranges::count(kinds, kind) > 0) continue;
    throw Error(sources.Of(group, "kinds"), "there is no kind of weights " + Quoted(kind))
        .Hint("the kinds are " + absl::StrJoin(kinds, ", "));
  }
  for (const char* field : {"learn_rate", "rate_factor", "weight_decay"})
    proto::InRange(group, field, proto::kNotNegative, sources);
  if (group.has_learn_rate() && group.has_rate_factor())
    throw Error(sources.Of(group, "rate_factor"), "a weights_group has both learn_rate and rate_factor");
  if ((group.has_learn_rate() && group.learn_rate() == 0) || (group.has_rate_factor() && group.rate_factor() == 0))
    throw Error(sources.Of(group), "the weights_group has a rate of 0").Hint("to keep its weights, set freeze");
  if (!group.has_learn_rate() && !group.has_rate_factor() && !group.has_weight_decay() && !group.has_freeze()) {
    throw Error(sources.Of(group), "the weights_group changes nothing")
        .Hint("give it a learn_rate, rate_factor, weight_decay or freeze");
  }
}

}  // namespace

void ApplyWeightsGroups(const proto::Document& document, bool is_complete, ModelSummary& summary) {
  const auto& groups = document.root.model().weights_group();
  if (groups.empty()) return;
  const proto::SourceMap& sources = document.sources;
  const std::vector<Use> uses = UsesIn(summary);
  std::vector<bool> is_frozen(summary.weights.size());
  for (const pb::WeightsGroup& group : groups) {
    CheckSettings(group, sources);
    bool has_members = false;
    for (const auto& [index, name, layer, kind] : uses) {
      if (!Admits(group.names(), name) || !Admits(group.layers(), layer) || !Admits(group.kinds(), kind)) continue;
      has_members = true;
      WeightsInfo& weights = summary.weights[index];
      if (group.has_learn_rate()) weights.learn_rate = group.learn_rate(), weights.rate_factor = 1;
      if (group.has_rate_factor()) weights.learn_rate.reset(), weights.rate_factor = group.rate_factor();
      if (group.has_weight_decay()) weights.weight_decay = group.weight_decay();
      if (group.has_freeze()) is_frozen[index] = group.freeze();
    }
    if (!is_complete || uses.empty()) continue;
    CheckPatterns(group.names(), uses, &Use::name, "weights that have an optimizer", sources.Of(group, "names"));
    CheckPatterns(group.layers(), uses, &Use::layer, "layer whose weights have an optimizer",
                  sources.Of(group, "layers"));
    if (!has_members) throw Error(sources.Of(group), "no weights that have an optimizer belong to the weights_group");
  }
  for (size_t i = 0; i < is_frozen.size(); ++i) {
    WeightsInfo& weights = summary.weights[i];
    weights.frozen = weights.frozen || is_frozen[i];
    if (weights.own_rate) weights.own_rate = weights.learn_rate.value_or(weights.rate_factor * *weights.own_rate);
  }
}

// A file does not tell whether a module or its user chose He's initializer, so it counts as the default either way.
void ApplyPytorchInitialization(const proto::Document& document, ModelSummary& summary) {
  if (!document.root.model().pytorch_initialization()) return;
  for (const LayerInfo& layer : summary.layers) {
    if (layer.weights.empty()) continue;
    WeightsInfo& matrix = summary.weights[layer.weights[0]];
    if (!matrix.initializer->has_he_normal_initializer()) continue;
    // PyTorch takes the second axis of a kernel for its inputs, even that of a transposed convolution.
    matrix.initializer =
        Symmetric(1 / std::sqrt(layer.message->has_deconvolution() ? matrix.fans->out : matrix.fans->in));
    if (layer.weights.size() != 2) continue;
    Initializer& bias = summary.weights[layer.weights[1]].initializer;
    if (bias->has_constant_initializer() && bias->constant_initializer().value() == 0) bias = matrix.initializer;
  }
}

}  // namespace weft::compiler
