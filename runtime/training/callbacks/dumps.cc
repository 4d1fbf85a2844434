// The callbacks that write outputs, weights and gradients to files.

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>

#include "base/spelling.h"
#include "runtime/engine/weights_layout.h"
#include "runtime/formats/checkpoint_store.h"
#include "runtime/formats/matrices.h"
#include "runtime/formats/npz.h"
#include "runtime/training/callbacks/hidden_layers.h"
#include "runtime/training/callbacks/pictures.h"
#include "runtime/training/callbacks/registry.h"
#include "runtime/training/output_files.h"

namespace weft::runtime {
namespace {

// The layers that the settings name, hidden ones included. It warns of those that do not exist or have no output.
std::vector<WiredLayer> NamedLayers(const auto& settings, const CallbackContext& context) {
  const std::vector<WiredLayer> all = WithHiddenLayers(context.summary);
  const std::vector<std::string> names = NamesOf(all);
  const SourcePosition position = context.At(settings, "layers");
  std::vector<WiredLayer> named;
  for (const std::string& name : proto::SplitList(settings.layers())) {
    if (!context.IsKnown(name, names, "layer", position)) continue;
    named.push_back(*std::ranges::find(all, name, &WiredLayer::name));
    if (named.back().outputs.empty()) context.Warn(position, "layer " + Quoted(name) + " has no output to write");
  }
  std::erase_if(named, [](const WiredLayer& layer) { return layer.outputs.empty(); });
  return named;
}

void Keep(const std::vector<WiredLayer>& layers, Watched& watched) {
  for (const WiredLayer& layer : layers) {
    if (!layer.outputs.empty()) watched.layers.insert(layer.outputs[0].layer->name);
  }
}

class DumpOutputs final : public Callback {
 public:
  DumpOutputs(Job& job, OutputFiles files, std::vector<WiredLayer> layers, std::set<Mode> modes, int64_t interval,
              std::string format)
      : Callback(job),
        files_(std::move(files)),
        layers_(std::move(layers)),
        modes_(std::move(modes)),
        interval_(interval),
        format_(std::move(format)) {
    if (std::ranges::any_of(modes_, [&](Mode mode) { return job.workload().data()[mode].has_value(); }))
      files_.PrepareFolder(job);
  }

  void Watch(const Pass& pass, Watched& watched) const override {
    if (IsDue(pass)) Keep(layers_, watched);
  }

  void OnStepEnd(const Pass& pass) override {
    if (!IsDue(pass)) return;
    const std::string state = absl::StrCat("sgd.", LongNameOf(pass.mode), ".epoch.", pass.epochs, ".step.", pass.steps);
    for (const WiredLayer& layer : layers_) {
      for (size_t i = 0; i < layer.outputs.size(); ++i) {
        const WiredLayer::Source& source = layer.outputs[i];
        const Tensor tensor = job_.engine().GatherOutput(*source.layer, source.output);
        const std::string key = absl::StrCat(InFileName(layer.name), "_output", i);
        files_.Write(job_, absl::StrCat(state, "_", key, ".", format_), [&] {
          if (format_ == "npy") return Npy(tensor, source.layer->dtype);
          if (format_ == "npz") return Npz(key, tensor, source.layer->dtype);
          return Delimited(tensor, format_ == "csv" ? ',' : '\t');
        });
      }
    }
  }

 private:
  bool IsDue(const Pass& pass) const { return modes_.contains(pass.mode) && pass.IsAt(interval_); }

  OutputFiles files_;
  std::vector<WiredLayer> layers_;
  std::set<Mode> modes_;
  int64_t interval_;
  std::string format_;
};

class DumpWeights final : public Callback {
 public:
  DumpWeights(Job& job, OutputFiles files, std::string model, int64_t interval, std::string format)
      : Callback(job),
        files_(std::move(files)),
        model_(std::move(model)),
        interval_(interval),
        format_(std::move(format)) {
    if (job.workload().data().training) files_.Prepare(job);
  }

  bool FollowsLbfgs() const override { return true; }

  void OnTrainingBegin() override {
    if (job_.workload().data().training) Dump({"training_begin"});
  }

  void OnPassEnd(const Pass& pass, const PassResult&) override {
    if (pass.mode == Mode::kTraining && pass.epochs % interval_ == 0) Dump({"epoch_end", pass.epochs, pass.steps});
  }

 private:
  void Dump(const Moment& moment) {
    const std::string directory = absl::StrCat(moment.DirectoryName(), "/", model_, "/");
    // The first rank writes all of the weights, so its part is the only one.
    const char* ending = format_ == "text" ? ".txt" : format_ == "binary" ? ".bin" : "_rank0.bin";
    for (const compiler::WeightsInfo& weights : job_.engine().weights()) {
      const std::vector<double> values = job_.engine().ReadWhole(weights.variable());
      files_.Write(job_, absl::StrCat(directory, InFileName(weights.name), ending),
                   [&] { return (format_ == "text" ? MatrixText : MatrixBinary)(MatrixOf(weights, values)); });
    }
    files_.Write(job_, kLatestMarker, [&] { return LatestMarkerText(moment); });
  }

  OutputFiles files_;
  std::string model_;
  int64_t interval_;
  std::string format_;
};

class DumpGradients final : public Callback {
 public:
  DumpGradients(Job& job, OutputFiles files, int index, int64_t interval)
      : Callback(job), files_(std::move(files)), index_(index), interval_(interval) {
    if (job.workload().data().training) files_.Prepare(job);
  }

  void Watch(const Pass& pass, Watched& watched) const override {
    if (pass.TrainsAt(interval_)) watched.gradients.insert(index_);
  }

  void OnStepEnd(const Pass& pass) override {
    if (!pass.TrainsAt(interval_)) return;
    for (const compiler::WeightsInfo& weights : job_.engine().weights()) {
      if (!weights.IsTrainedAfter(pass.steps_in_all())) continue;
      const std::string name = absl::StrCat("model", job_.trainer(), "-epoch", pass.epochs, "-step", pass.steps, "-",
                                            InFileName(weights.name), "-Gradient.txt");
      files_.Write(job_, name, [&] {
        const auto gradient = job_.engine().ReadKept(compiler::variable::KeptGradient(weights.name, index_));
        return MatrixText(MatrixOf(weights, gradient.value()));
      });
    }
  }

 private:
  OutputFiles files_;
  int index_;
  int64_t interval_;
};

class SaveImages final : public Callback {
 public:
  SaveImages(Job& job, OutputFiles files, std::vector<WiredLayer> layers, std::string format)
      : Callback(job), files_(std::move(files)), layers_(std::move(layers)), format_(std::move(format)) {
    files_.Prepare(job);
  }

  void Watch(const Pass& pass, Watched& watched) const override {
    if (Saves(pass) && pass.MayBeLastStep()) Keep(layers_, watched);
  }

  void OnPassEnd(const Pass& pass, const PassResult&) override {
    if (!Saves(pass)) return;
    const std::string when = pass.mode == Mode::kTest ? "test" : absl::StrCat("epoch", pass.epochs);
    for (const WiredLayer& layer : layers_) {
      files_.Write(job_, absl::StrCat(when, "-", InFileName(layer.name), ".", format_),
                   [&] { return EncodeImage(FirstSample(*layer.outputs[0].layer), absl::AsciiStrToLower(format_)); });
    }
  }

 private:
  static bool Saves(const Pass& pass) { return pass.mode == Mode::kTraining || pass.mode == Mode::kTest; }

  // The mini-batch's first sample, which lies on the first rank. As in LBANN, three channels are BGR.
  Image FirstSample(const compiler::LayerInfo& layer) const {
    std::vector<double> values = job_.engine().ReadKept(compiler::variable::Output(layer.name)).value();
    values.resize(ir::ElementCount(layer.outputs[0]));
    return PictureOf(values, layer.outputs[0], /*has_blue_first=*/true);
  }

  OutputFiles files_;
  std::vector<WiredLayer> layers_;
  std::string format_;
};

WEFT_CALLBACK(DumpOutputs) {
  const OutputFiles files(absl::StrCat(AsDirectory(settings.directory()), InFileName(context.trainer_name), "/",
                                       InFileName(context.ModelName()), "/"),
                          context.At(settings, "directory"));
  const bool takes_all = proto::SplitList(settings.layers()).empty();
  return FactoryOf<DumpOutputs>(files, takes_all ? WithHiddenLayers(context.summary) : NamedLayers(settings, context),
                                ReadModes(settings.execution_modes(), context.At(settings, "execution_modes")),
                                settings.batch_interval(),
                                context.OneOf(settings, "format", settings.format(), {"csv", "tsv", "npy", "npz"}));
}

WEFT_CALLBACK(DumpWeights) {
  const OutputFiles files(absl::StrCat(AsDirectory(settings.directory()), InFileName(context.trainer_name), "/"),
                          context.At(settings, "directory"));
  return FactoryOf<DumpWeights>(
      files, InFileName(context.ModelName()), std::max<int64_t>(1, settings.epoch_interval()),
      context.OneOf(settings, "format", settings.format(), {"text", "binary", "distributed_binary"}));
}

WEFT_CALLBACK(DumpGradients) {
  return FactoryOf<DumpGradients>(OutputFiles(settings.basename(), context.At(settings, "basename")), context.index,
                                  settings.interval());
}

WEFT_CALLBACK(SaveImages) {
  const std::string format =
      context.OneOf(settings, "image_format", absl::AsciiStrToLower(settings.image_format()), {"jpg", "jpeg", "png"});
  const std::vector<WiredLayer> layers = NamedLayers(settings, context);
  for (const WiredLayer& layer : layers) {
    const ir::Dims& dims = layer.outputs[0].layer->outputs[0];
    if (IsPicture(dims)) continue;
    throw Error(context.At(settings, "layers"),
                absl::StrCat("save_images needs [H,W], [1,H,W] or [3,H,W] with sides up to ", kLongestImageSide,
                             ", but layer ", Quoted(layer.name), " gives ", ir::ToString(dims)))
        .Hint("save a reshape of it");
  }
  return FactoryOf<SaveImages>(OutputFiles(settings.image_prefix(), context.At(settings, "image_prefix")), layers,
                               settings.image_format().empty() ? format : settings.image_format());
}

}  // namespace
}  // namespace weft::runtime
