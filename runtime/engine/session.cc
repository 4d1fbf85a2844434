#include "weft/session.h"

#include <absl/strings/str_cat.h>

#include <ranges>

#include "base/dims.h"
#include "base/spelling.h"
#include "compiler/model/inference/resizing.h"
#include "runtime/engine/batch_moves.h"
#include "runtime/engine/engine.h"
#include "runtime/engine/health.h"
#include "runtime/engine/inheritance.h"
#include "runtime/engine/minimizer.h"
#include "runtime/engine/rate_group.h"
#include "runtime/engine/stored_weights.h"
#include "runtime/engine/weights_layout.h"
#include "runtime/formats/preprocessing_json.h"

namespace weft {

double PassResult::metric(const std::string& name) const {
  std::vector<std::string> names;
  for (const MetricValue& metric : std::views::reverse(metrics)) {
    if (metric.name == name) return metric.value;
    names.push_back(metric.name);
  }
  throw Error({}, "there is no metric " + Quoted(name)).Hint(SuggestName(name, names));
}

class Session::State {
 public:
  State(const Experiment& experiment, const DataDims& data, const RunOptions& options)
      : engine(experiment, data, options, std::make_shared<runtime::Communicator>(options.comm),
               /*follows_callbacks=*/false) {}

  // The result is valid until the next call.
  Batch Prepared(Batch batch) {
    if (Preprocesses() && (TakesDoubles() || !batch.wide_samples.empty() || !batch.wide_responses.empty())) {
      Preprocess(batch, doubles_, &Batch::wide_samples, &Batch::wide_responses);
    } else if (Preprocesses()) {
      Preprocess(batch, floats_, &Batch::samples, &Batch::responses);
    }
    if (batch.is_in_blocks || engine.share().IsRoundRobin() || batch.size < 1) return batch;
    return TakesDoubles() ? Dealt(batch, doubles_) : Dealt(batch, floats_);
  }

  void Step(Mode mode, const Batch& batch) {
    engine.Step(mode, Prepared(batch));
    CheckHealthIfAlone();
  }

  // With several ranks, checking each step would take a collective.
  void CheckHealthIfAlone() {
    if (engine.communicator().size() == 1 && engine.MayHaveFault()) CheckHealth();
  }

  void StepOnOwn(Mode mode, const OwnSamples& own) {
    // The ranks must agree on the type, whatever each was given.
    const auto step = [&](const auto& even) {
      if (even.size > 0) Step(mode, even.View());
    };
    TakesDoubles() || (preprocessing && preprocessing->NeedsDoubles())
        ? step(runtime::EvenOut<double>(own, engine.data(), engine.communicator()))
        : step(runtime::EvenOut<float>(own, engine.data(), engine.communicator()));
  }

  void CheckHealth() {
    runtime::CheckHealth(engine, [&](const runtime::Engine::Fault& fault) {
      const int64_t step = engine.steps_run(fault.mode) - 1 - fault.steps_since;
      return runtime::FaultyStep{absl::StrCat(runtime::NameOf(fault.mode), " step ", step), std::nullopt};
    });
  }

  LoadReport Load(const WeightsSet& weights) {
    std::optional<compiler::Preprocessing> next = preprocessing;
    if (const auto trained = runtime::ParsePreprocessing(weights.preprocessing)) {
      if (!next) next.emplace();
      runtime::Inherit(*trained, runtime::NamesThatFit(weights, engine.weights()), engine.summary(), *next);
      next->CheckFits(engine.data(), {});
      compiler::CheckResizedTraining(engine.experiment(), next->dims, engine.data(), engine.summary());
      // Keep the dims of fields that this session does not feed, so that saved weights still carry their statistics.
      const DataDims& own = engine.data();
      next->dims = {own.samples ? own.samples : trained->dims.samples,
                    own.labels ? own.labels : next->dims.labels,
                    own.responses ? own.responses : next->dims.responses,
                    own.integer_labels,
                    own.has_lengths,
                    own.sample_slice_points,
                    own.response_slice_points,
                    own.labels_are_factors};
    }
    LoadReport report = runtime::MatchWeights(
        weights, engine.weights(), [&](const compiler::WeightsInfo& info, const std::vector<double>& values) {
          engine.WriteWeights(info, values);
        });
    preprocessing = std::move(next);
    return report;
  }

  LbfgsResult Minimize(std::span<const Batch> batches) {
    engine.communicator().Agree([&] {
      const std::optional<compiler::LbfgsSettings> settings =
          compiler::LbfgsSettings::Read(DocumentOf(engine.experiment()));
      if (!settings) throw Error({}, "the experiment's trainer has no lbfgs");
      if (batches.empty()) throw Error({}, "L-BFGS needs at least one mini-batch");
      if (engine.samples_in_pass(Mode::kTraining) > 0)
        throw Error({}, "L-BFGS cannot begin within a training pass").Hint("finish the pass first");
      if (!minimizer) minimizer.emplace(engine, *settings);
    });
    minimizer->BeginAgain();
    const runtime::FullBatch all = {std::ssize(batches),
                                    [&](int64_t, int64_t index) { return Prepared(batches[index]); }};
    while (!minimizer->HasEnded()) minimizer->Iterate(all);
    return minimizer->result();
  }

  runtime::Engine engine;
  std::optional<runtime::Minimizer> minimizer;
  runtime::RateGroup rates = runtime::RateGroup::OfAll(engine);
  std::optional<compiler::Preprocessing> preprocessing;  // Set if loaded weights brought any.

 private:
  template <class Number>
  struct Copies {
    std::vector<Number> samples, responses;
    runtime::OwnedBatch<Number> dealt;
  };

  template <class Number>
  Batch Dealt(const Batch& batch, Copies<Number>& copies) {
    copies.dealt = runtime::Deal<Number>(batch, engine.summary().fields_read, engine.data(), engine.share(),
                                         engine.communicator());
    return copies.dealt.View();
  }

  bool TakesDoubles() const { return engine.summary().dtype == ir::DType::kF64; }
  bool Preprocesses() const {
    return preprocessing &&
           (!preprocessing->of_samples.empty() || preprocessing->of_features || preprocessing->of_responses);
  }

  // Points two fields of the batch at preprocessed copies. A field of the wrong size is left for the engine to refuse.
  template <class Number>
  void Preprocess(Batch& batch, Copies<Number>& copies, std::span<const Number> Batch::* samples,
                  std::span<const Number> Batch::* responses) {
    const SampleBlocks blocks = batch.is_in_blocks ? engine.share().blocks() : SampleBlocks();
    const int64_t count =
        batch.is_in_blocks ? engine.share().count(batch.size) : engine.communicator().mesh().ShareOf(batch.size);
    const std::optional<compiler::Preprocessing> narrowed =
        blocks.AreWhole() ? std::nullopt : preprocessing->ForBlocks(blocks);
    if (!blocks.AreWhole() && !narrowed) throw Error({}, "the weights' preprocessing needs whole samples, not blocks");
    const DataDims own = blocks.Within(engine.data());
    runtime::WithField(batch, "samples", [&](auto raw) { copies.samples.assign(raw.begin(), raw.end()); });
    runtime::WithField(batch, "responses", [&](auto raw) { copies.responses.assign(raw.begin(), raw.end()); });
    batch = {.size = batch.size,
             .labels = batch.labels,
             .lengths = batch.lengths,
             .wide_labels = batch.wide_labels,
             .is_in_blocks = batch.is_in_blocks};
    batch.*samples = copies.samples;
    batch.*responses = copies.responses;
    for (int64_t i = 0; i < count; ++i) {
      const auto row = [&](std::span<Number> all, const std::optional<std::vector<int64_t>>& dims) {
        const int64_t width = EntryCount(dims);
        return std::ssize(all) == count * width ? all.subspan(i * width, width) : std::span<Number>();
      };
      if (preprocessing->dims.has_lengths && std::ssize(batch.lengths) != count)
        throw Error({}, "the weights' standardization needs each sample's length");
      compiler::Preprocess(narrowed ? *narrowed : *preprocessing, row(copies.samples, own.samples),
                           row(copies.responses, own.responses),
                           preprocessing->dims.has_lengths ? batch.lengths[i] : 0);
    }
  }

  Copies<float> floats_;
  Copies<double> doubles_;
};

Session::Session(const Experiment& experiment, const DataDims& data, const RunOptions& options)
    : state_(std::make_unique<State>(experiment, data, options)) {}

Session::Session(Session&&) noexcept = default;
Session& Session::operator=(Session&&) noexcept = default;
Session::~Session() = default;

void Session::Step(Mode mode, const Batch& batch) { state_->Step(mode, batch); }

BatchPart Session::part(int64_t batch_size) const {
  const runtime::Engine& engine = state_->engine;
  const auto block_of = [&](const char* field) {
    const auto dims = compiler::DimsOfField(engine.data(), field);
    return engine.share().blocks().Of(field).value_or(dims ? WholeBlock(*dims) : Block());
  };
  return {engine.share().positions(std::max<int64_t>(batch_size, 0)), block_of("samples"), block_of("responses")};
}

void Session::StepOnOwn(Mode mode, const OwnSamples& own) { state_->StepOnOwn(mode, own); }

void Session::Accumulate(const Batch& batch) {
  state_->engine.Defer(state_->Prepared(batch));
  state_->CheckHealthIfAlone();
}

Tensor Session::gradient(const std::string& weights_name) const {
  state_->CheckHealth();
  return state_->engine.ReadPendingGradient(state_->engine.WeightsNamed(weights_name));
}

void Session::Update() {
  state_->engine.Update();
  state_->CheckHealthIfAlone();
}

PassResult Session::FinishPass(Mode mode) {
  state_->CheckHealth();
  return state_->engine.FinishPass(mode);
}

LbfgsResult Session::Minimize(std::span<const Batch> batches) { return state_->Minimize(batches); }

std::vector<std::string> Session::weights_names() const {
  std::vector<std::string> names;
  for (const compiler::WeightsInfo& info : state_->engine.weights()) names.push_back(info.name);
  return names;
}

Tensor Session::weights(const std::string& name) const {
  runtime::Engine& engine = state_->engine;
  if (engine.communicator().size() == 1) {
    state_->CheckHealth();
  } else if (engine.MayHaveFault())
    throw Error({}, "a step was not finite").Hint("FinishPass names it");
  return engine.ReadWeights(engine.WeightsNamed(name));
}

void Session::set_weights(const std::string& name, const Tensor& tensor) {
  const compiler::WeightsInfo& info = state_->engine.WeightsNamed(name);
  const std::vector<double> stored = runtime::ToStoredLayout(info, tensor, {});
  runtime::CheckUsable(name, tensor);
  state_->engine.WriteWeights(info, stored);
}

WeightsSet Session::all_weights() const {
  state_->CheckHealth();
  return {state_->engine.ReadAllWeights(), state_->preprocessing ? runtime::ToJson(*state_->preprocessing) : ""};
}

LoadReport Session::LoadWeights(const WeightsSet& weights) { return state_->Load(weights); }

void Session::set_learning_rate(double rate) { state_->rates.ResetTo(rate); }

}  // namespace weft
