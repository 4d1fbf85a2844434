#include "compiler/model/structure/callback_effects.h"

#include <absl/strings/str_cat.h>

#include <set>

#include "compiler/ir/ops.h"
#include "proto/document.h"

namespace weft::compiler {
namespace {

using namespace ir;

// What is in both groups of one callback is always free. Of several callbacks, the last one decides.
void Merge(Turns turns, std::optional<Turns>& into) {
  if (into && into->callback > turns.callback) return;
  if (into && into->callback == turns.callback) {
    turns.begin = std::min(turns.begin, into->begin);
    turns.end = std::max(turns.end, into->end);
  }
  into = turns;
}

int64_t PeriodOf(const lbann_data::Callback::CallbackAlternateUpdates& settings, const proto::SourceMap& sources) {
  constexpr int64_t kLongest = int64_t{1} << 52;  // Steps are compared in f64, and no run has more.
  const int64_t first = settings.iters_1(), second = settings.iters_2();
  if (first < 0 || second < 0 || (first == 0 && second == 0)) {
    throw Error(sources.Of(settings, first > 0 ? "iters_2" : "iters_1"),
                absl::StrCat("alternate_updates needs iters_1 and iters_2 of 0 or more, and not both 0, but they are ",
                             first, " and ", second));
  }
  return std::min(first, kLongest) + std::min(second, kLongest);
}

// In f64, where the square of any f32 gradient is finite.
Value SquaredNorm(Value x) { return SumAll(Cast(x, DType::kF64) * Cast(x, DType::kF64)); }

template <class Settings>
struct EffectOf : StepEffect {
  EffectOf(const Settings& settings, int index, const proto::SourceMap& sources)
      : settings(settings), index(index), sources(sources) {}

  std::set<int> Listed(const LayerGraph& graph, const char* field, const std::string& list) const {
    std::set<int> found;
    for (const std::string& name : proto::SplitList(list))
      found.insert(graph.Find(name, sources.Of(settings, field), absl::StrCat("one of the ", field)));
    return found;
  }

  std::vector<size_t> Trained(const std::vector<WeightsInfo>& weights) const {
    std::vector<size_t> selected =
        SelectWeights(weights, proto::SplitList(settings.weights()), sources.Of(settings, "weights"));
    std::erase_if(selected, [&](size_t i) { return !weights[i].IsTrained(); });
    return selected;
  }

  const Settings& settings;
  int index;
  const proto::SourceMap& sources;
};

using Callback = lbann_data::Callback;

struct TakeTurns final : EffectOf<Callback::CallbackAlternateUpdates> {
  using EffectOf::EffectOf;

  void MarkLayers(const LayerGraph& graph, std::vector<LayerEffects>& layers) const override {
    const int64_t period = PeriodOf(settings, sources), change = std::min(settings.iters_1(), period);
    for (const int layer : Listed(graph, "layers_1", settings.layers_1()))
      Merge({index, period, 0, change}, layers[layer].turns);
    for (const int layer : Listed(graph, "layers_2", settings.layers_2()))
      Merge({index, period, change, period}, layers[layer].turns);
  }
};

struct MixOutputs final : EffectOf<Callback::CallbackMixup> {
  using EffectOf::EffectOf;

  void MarkLayers(const LayerGraph& graph, std::vector<LayerEffects>& layers) const override {
    for (const int layer : Listed(graph, "layers", settings.layers())) layers[layer].mixups.push_back(index);
  }
};

struct PerturbDropout final : EffectOf<Callback::CallbackPerturbDropout> {
  using EffectOf::EffectOf;

  void MarkLayers(const LayerGraph& graph, std::vector<LayerEffects>& layers) const override {
    for (size_t i = 0; i < layers.size(); ++i) {
      const LayerNode& node = graph.nodes()[i];
      if (node.message->has_dropout() && Selects(settings.layers(), node.name)) layers[i].is_perturbed = true;
    }
  }
};

struct PerturbAdam final : EffectOf<Callback::CallbackPerturbAdam> {
  using EffectOf::EffectOf;

  void MarkWeights(std::vector<WeightsInfo>& weights) const override {
    for (WeightsInfo& info : weights) info.is_perturbed = info.is_perturbed || Selects(settings.weights(), info.name);
  }
};

struct ClipGradients final : EffectOf<Callback::CallbackClipGradientNorm> {
  ClipGradients(const Callback::CallbackClipGradientNorm& settings, int index, const proto::SourceMap& sources)
      : EffectOf(settings, index, sources) {
    if (!(settings.value() > 0)) {
      throw Error(sources.Of(settings, "value"),
                  absl::StrCat("clip_gradient_norm needs a positive value, but it is ", settings.value()));
    }
  }

  void Change(const PendingUpdate& update) const override {
    const std::vector<size_t> selected = Trained(update.weights);
    Value all_squares;
    for (const size_t i : selected) all_squares = AddPresent(all_squares, SquaredNorm(update.gradients[i]));
    for (const size_t i : selected) {
      Value& gradient = update.gradients[i];
      const Value norm = Sqrt(settings.global_norm() ? all_squares : SquaredNorm(gradient));
      gradient = gradient * Cast(Select(norm > settings.value(), settings.value() / norm, 1), gradient.dtype());
    }
  }
};

template <class Settings>
struct ScaleRates final : EffectOf<Settings> {
  using EffectOf<Settings>::EffectOf;

  void Change(const PendingUpdate& update) const override {
    for (const size_t i : this->Trained(update.weights))
      update.rates[i] =
          update.rates[i] * update.program.Read(variable::RateFactor(this->index, update.rates[i].dtype()));
  }
};

struct AdaptRates final : EffectOf<Callback::CallbackOptimizerwiseAdaptiveLearningRate> {
  using EffectOf::EffectOf;

  void Change(const PendingUpdate& update) const override {
    for (const size_t i : Trained(update.weights)) {
      const Value size = SquaredNorm(update.program.Read(update.weights[i].variable())),
                  slope = SquaredNorm(update.gradients[i]);
      const Value adapted = update.rates[i] * Cast(settings.scale() * Sqrt(size / slope), update.rates[i].dtype());
      update.rates[i] = Select(Min(size, slope) > 0, adapted, update.rates[i]);
    }
  }
};

std::unique_ptr<const StepEffect> MakeEffect(const Callback& callback, int index, const proto::SourceMap& sources) {
  switch (callback.callback_type_case()) {
    case Callback::kAlternateUpdates:
      return std::make_unique<TakeTurns>(callback.alternate_updates(), index, sources);
    case Callback::kMixup:
      return std::make_unique<MixOutputs>(callback.mixup(), index, sources);
    case Callback::kPerturbDropout:
      return std::make_unique<PerturbDropout>(callback.perturb_dropout(), index, sources);
    case Callback::kPerturbAdam:
      return std::make_unique<PerturbAdam>(callback.perturb_adam(), index, sources);
    case Callback::kClipGradientNorm:
      return std::make_unique<ClipGradients>(callback.clip_gradient_norm(), index, sources);
    case Callback::kPolyLearningRate:
      return std::make_unique<ScaleRates<Callback::CallbackPolyLearningRate>>(callback.poly_learning_rate(), index,
                                                                              sources);
    case Callback::kCosineDecayLearningRate:
      return std::make_unique<ScaleRates<Callback::CallbackCosineDecayLearningRate>>(
          callback.cosine_decay_learning_rate(), index, sources);
    case Callback::kOptimizerwiseAdaptiveLearningRate:
      return std::make_unique<AdaptRates>(callback.optimizerwise_adaptive_learning_rate(), index, sources);
    default:
      return std::make_unique<StepEffect>();
  }
}

}  // namespace

CallbackList ListCallbacks(const proto::Document& document, bool follows_callbacks) {
  CallbackList callbacks;
  for (const auto* list : {&document.root.model().callback(), &document.root.trainer().callback()}) {
    for (const lbann_data::Callback& callback : *list) {
      if (follows_callbacks || callback.has_clip_gradient_norm()) callbacks.push_back(&callback);
    }
  }
  return callbacks;
}

StepEffects EffectsOf(const CallbackList& callbacks, const proto::SourceMap& sources) {
  StepEffects effects;
  for (int index = 0; index < std::ssize(callbacks); ++index)
    effects.push_back(MakeEffect(*callbacks[index], index, sources));
  return effects;
}

std::vector<LayerEffects> EffectsOnLayers(const StepEffects& effects, const LayerGraph& graph) {
  std::vector<LayerEffects> layers(graph.nodes().size());
  for (const auto& effect : effects) effect->MarkLayers(graph, layers);
  return layers;
}

void MarkWeights(const StepEffects& effects, const std::vector<LayerEffects>& layers, ModelSummary& summary) {
  for (size_t layer = 0; layer < layers.size(); ++layer) {
    if (!layers[layer].turns) continue;
    for (const size_t index : summary.layers[layer].weights) {
      Merge(*layers[layer].turns, summary.weights[index].turns);
      summary.weights[index].frozen = false;
    }
  }
  for (const auto& effect : effects) effect->MarkWeights(summary.weights);
}

Value IsFree(const Turns& turns, Value steps) {
  const Value count = Cast(steps, DType::kF64);
  const auto period = static_cast<double>(turns.period);
  const Value place = count - period * Floor(count / period);
  return turns.begin > 0 ? place >= static_cast<double>(turns.begin) : place < static_cast<double>(turns.end);
}

Value MixSamples(Value x, int callback, int64_t batch_size, ProgramBuilder& program) {
  // A partner may be on any rank, so each rank puts its samples into the whole mini-batch, and the ranks add those up.
  const Value all = ScatterAdd(x, Iota(program.builder(), {DType::kI32, {kBatch}}, 0), 0, batch_size);
  const Value partners = Gather(all, Cast(program.Read(variable::MixupPartners(callback)), DType::kI32), 0);
  const Value share = Broadcast(Cast(program.Read(variable::MixupShares(callback)), x.dtype()), x.dims(), {0});
  return (1 - share) * x + share * partners;
}

}  // namespace weft::compiler
