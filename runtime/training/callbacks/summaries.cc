// The callbacks that write to the model's summary directory.

#include <absl/strings/str_cat.h>

#include <numeric>

#include "base/spelling.h"
#include "proto/document.h"
#include "runtime/training/callbacks/pictures.h"
#include "runtime/training/callbacks/registry.h"
#include "runtime/training/callbacks/summary_files.h"

namespace weft::runtime {
namespace {

// Summaries of every mode are indexed by the training step.
class SummaryCallback : public Callback {
 public:
  explicit SummaryCallback(Job& job) : Callback(job), files_(SummaryFiles::Of(job)) {}

  bool FollowsLbfgs() const override { return true; }

  void OnPassEnd(const Pass& pass, const PassResult&) override {
    if (pass.mode == Mode::kTraining) epochs_ = pass.earlier_epochs + pass.epochs;
  }
  void VisitState(const StateVisitor& visit) override { visit("epochs", epochs_); }

 protected:
  SummaryFiles& files() const { return files_; }
  int64_t steps() const { return job_.engine().training_steps(); }
  int64_t epochs() const { return epochs_; }

 private:
  SummaryFiles& files_;
  int64_t epochs_ = 0;
};

class PassSummaries final : public SummaryCallback {
 public:
  using SummaryCallback::SummaryCallback;

  void OnPassEnd(const Pass& pass, const PassResult& result) override {
    SummaryCallback::OnPassEnd(pass, result);
    files().AddPass(pass.mode, epochs(), steps(), result);
  }
};

class StepSummaries final : public SummaryCallback {
 public:
  StepSummaries(Job& job, Settings::CallbackSummary settings) : SummaryCallback(job), settings_(std::move(settings)) {}

  void Watch(const Pass& pass, Watched& watched) const override {
    watched.terms = watched.terms || pass.TrainsAt(settings_.batch_interval());
  }

  void OnStepEnd(const Pass& pass) override {
    Engine& engine = job_.engine();
    if (pass.lbfgs) {
      if (pass.IsAt(settings_.batch_interval())) files().AddScalar("step/loss", steps(), pass.lbfgs->objective);
    } else if (pass.TrainsAt(settings_.batch_interval())) {
      const std::vector<double> terms = engine.MeanTerms();
      files().AddScalar("step/loss", steps(), std::reduce(terms.begin(), terms.end()));
      if (const auto rate = engine.ReadKept(compiler::variable::kUsedRate))
        files().AddScalar("step/learning_rate", steps(), rate->at(0));
    }
    if (settings_.mat_interval() > 0 && pass.TrainsAt(settings_.mat_interval())) AddHistograms();
  }

  void OnPassEnd(const Pass& pass, const PassResult&) override {
    if (settings_.mat_interval() == 0 && pass.mode == Mode::kTraining) AddHistograms();
  }

 private:
  void AddHistograms() const {
    for (const compiler::WeightsInfo& weights : job_.engine().weights())
      files().AddHistogram("weights/" + weights.name, steps(), job_.engine().ReadWhole(weights.variable()));
  }

  Settings::CallbackSummary settings_;
};

class ImageSummaries final : public SummaryCallback {
 public:
  ImageSummaries(Job& job, Settings::CallbackSummarizeImages settings, ir::Dims dims)
      : SummaryCallback(job), settings_(std::move(settings)), dims_(std::move(dims)) {}

  void OnPassBegin(const Pass& pass) override {
    if (!Acts(pass)) return;
    order_ = job_.workload().data()[pass.mode]->Order(pass.readings);
    if (!pass.is_resumed) shown_ = 0;
  }

  void Watch(const Pass& pass, Watched& watched) const override {
    if (!Acts(pass)) return;
    watched.layers.insert(settings_.image_source_layer_name());
    if (!IsTracking()) watched.layers.insert(by_accuracy().accuracy_layer_name());
  }

  void OnStepEnd(const Pass& pass) override {
    if (!Acts(pass) || shown_ >= Wanted()) return;
    const Tensor images = Gather(settings_.image_source_layer_name());
    const Tensor hits = IsTracking() ? Tensor() : Gather(by_accuracy().accuracy_layer_name());
    const int64_t first = pass.step * job_.workload().BatchingOf(pass.mode)->batch_size, size = ir::ElementCount(dims_);
    for (int64_t i = 0; i < images.dims[0] && shown_ < Wanted(); ++i) {
      const int64_t sample = order_[first + i];
      if (!(IsTracking() ? IsTracked(sample, pass) : Matches(hits.values[i]))) continue;
      const std::string name = IsTracking() ? absl::StrCat("sample ", sample) : absl::StrCat("pick ", shown_);
      files().AddImage(settings_.image_source_layer_name() + "/" + name, steps(),
                       Picture(std::span(images.values).subspan(i * size, size)));
      ++shown_;
    }
  }

  void VisitState(const StateVisitor& visit) override {
    SummaryCallback::VisitState(visit);
    visit("shown", shown_);
  }

 private:
  using ByAccuracy = Settings::CallbackSummarizeImages::SelectionStrategy::CategoricalAccuracyStrategy;

  const ByAccuracy& by_accuracy() const { return settings_.selection_strategy().categorical_accuracy(); }
  bool IsTracking() const { return settings_.selection_strategy().has_track_sample_ids(); }
  bool Acts(const Pass& pass) const {
    return pass.mode == Mode::kValidation && !pass.is_extra &&
           epochs() % std::max<uint64_t>(1, settings_.epoch_interval()) == 0;
  }

  int64_t Wanted() const {
    constexpr uint64_t kDefault = 10, kMost = 10'000;
    const uint64_t given = IsTracking() ? settings_.selection_strategy().track_sample_ids().num_tracked_images()
                                        : by_accuracy().num_images_per_epoch();
    return static_cast<int64_t>(given == 0 ? kDefault : std::min(given, kMost));
  }

  bool IsTracked(int64_t sample, const Pass& pass) const {
    const std::vector<int64_t>& all = job_.workload().data()[pass.mode]->indices;
    return std::count(all.begin(), all.begin() + std::min(Wanted(), std::ssize(all)), sample) > 0;
  }

  bool Matches(double hit) const {
    return by_accuracy().match_type() == ByAccuracy::ALL ||
           (hit != 0) == (by_accuracy().match_type() == ByAccuracy::MATCH);
  }

  // An output with the samples' dims is assumed to have their image layout too.
  Image Picture(std::span<const double> values) const {
    const Dataset& data = *job_.workload().data().validation->dataset;
    const ImageLayout layout = data.facts.images.value_or(ImageLayout());
    if (!layout.is_transposed || !std::ranges::equal(dims_, *data.dims().samples))
      return PictureOf(values, dims_, /*has_blue_first=*/false);
    const int64_t height = dims_[1], width = dims_[2], plane = height * width;
    std::vector<double> rows(values.size());
    for (int64_t i = 0; i < std::ssize(rows); ++i)
      rows[i] = values[i / plane * plane + i % width * height + i % plane / width];
    return PictureOf(rows, dims_, layout.has_blue_first);
  }

  Tensor Gather(const std::string& layer) const {
    return job_.engine().GatherOutput(
        *std::ranges::find(job_.engine().summary().layers, layer, &compiler::LayerInfo::name), 0);
  }

  Settings::CallbackSummarizeImages settings_;
  ir::Dims dims_;
  std::vector<int64_t> order_;
  int64_t shown_ = 0;
};

WEFT_CALLBACK(Summary) {
  context.InRange(settings, "batch_interval", proto::kNotNegative);
  context.InRange(settings, "mat_interval", proto::kNotNegative);
  return FactoryOf<StepSummaries>(settings);
}

WEFT_CALLBACK(SummarizeImages) {
  const SourcePosition at = context.At(settings, "image_source_layer_name");
  const auto& strategy = settings.selection_strategy();
  if (strategy.has_categorical_accuracy()) {
    const SourcePosition named_at = context.At(strategy.categorical_accuracy(), "accuracy_layer_name");
    if (ir::ElementCount(context.Layer(strategy.categorical_accuracy().accuracy_layer_name(), named_at).outputs[0]) !=
        1)
      throw Error(named_at, "the accuracy layer must give one number for each sample");
  } else if (!strategy.has_track_sample_ids()) {
    throw Error(context.At(settings, "selection_strategy"), "summarize_images needs a selection_strategy");
  }
  // A flat reconstruction takes the dims of the samples.
  const ir::Dims& own = context.Layer(settings.image_source_layer_name(), at).outputs[0];
  const ir::Dims of_samples(context.workload.dims().samples->begin(), context.workload.dims().samples->end());
  for (const ir::Dims& dims : {own, of_samples}) {
    if (IsPicture(dims) && ir::ElementCount(dims) == ir::ElementCount(own))
      return FactoryOf<ImageSummaries>(settings, dims);
  }
  throw Error(at, absl::StrCat("summarize_images needs [H,W], [1,H,W] or [3,H,W], but layer ",
                               Quoted(settings.image_source_layer_name()), " gives ", ir::ToString(own)))
      .Hint("show a reshape of it");
}

}  // namespace

std::unique_ptr<Callback> MakePassSummaries(Job& job) { return std::make_unique<PassSummaries>(job); }

}  // namespace weft::runtime
