// The callbacks that write the model in another tool's format.

#include "compiler/model/drawing.h"
#include "runtime/engine/onnx_export.h"
#include "runtime/engine/weights_layout.h"
#include "runtime/formats/preprocessing_json.h"
#include "runtime/training/callbacks/registry.h"
#include "runtime/training/output_files.h"

namespace weft::runtime {
namespace {

class OnnxExport final : public Callback {
 public:
  // Exports once with zero weights, so that a model which ONNX cannot express fails before training.
  OnnxExport(Job& job, OutputFiles model, std::optional<OutputFiles> text)
      : Callback(job),
        model_file_(std::move(model)),
        text_file_(std::move(text)),
        weights_{{}, ToJson(job.workload().data().preprocessing)},
        model_(job.engine().experiment(), weights_,
               {.in_double = job.workload().data().preprocessing.NeedsDoubles() ||
                             job.engine().summary().dtype == ir::DType::kF64}) {
    for (const compiler::WeightsInfo& info : job.engine().weights()) {
      const auto dims = UserDims(info);
      weights_.tensors[info.name] = {{dims.begin(), dims.end()}, std::vector<double>(ir::ElementCount(info.type.dims))};
    }
    ToOnnx(model_, weights_);
    weights_.tensors.clear();
    model_file_.PrepareFile(job);
    model_file_.RefuseReplacingByInitialWeights(job);
    if (text_file_) text_file_->PrepareFile(job);
  }

  void OnTrainingEnd() override {
    weights_.tensors = job_.engine().ReadAllWeights();
    std::string text;
    model_file_.Write(job_, "", [&] { return ToOnnx(model_, weights_, text_file_ ? &text : nullptr); });
    if (text_file_) text_file_->Write(job_, "", [&] { return text; });
  }

 private:
  OutputFiles model_file_;
  std::optional<OutputFiles> text_file_;
  WeightsSet weights_;
  TrainedModel model_;
};

class ModelGraphDump final : public Callback {
 public:
  ModelGraphDump(Job& job, OutputFiles file, bool prints) : Callback(job), file_(std::move(file)), prints_(prints) {
    file_.PrepareFile(job);
  }

  void OnTrainingBegin() override {
    const auto draw = [&] { return DrawModel(job_.engine().summary()); };
    file_.Write(job_, "", draw);
    if (prints_) job_.log() << draw();
  }

 private:
  OutputFiles file_;
  bool prints_;
};

// Trainers after the first prefix the file name with their own name.
OutputFiles FileOfTrainer(std::filesystem::path path, const char* otherwise, const SourcePosition& position,
                          const CallbackContext& context) {
  if (path.empty()) path = otherwise;
  if (context.trainer > 0) path.replace_filename(InFileName(context.trainer_name) + "." + path.filename().string());
  return {path, position};
}

WEFT_CALLBACK(ExportOnnx) {
  std::optional<OutputFiles> text;
  if (!settings.debug_string_filename().empty())
    text = FileOfTrainer(settings.debug_string_filename(), "", context.At(settings, "debug_string_filename"), context);
  return FactoryOf<OnnxExport>(
      FileOfTrainer(settings.output_filename(), "lbann.onnx", context.At(settings, "output_filename"), context), text);
}

WEFT_CALLBACK(DumpModelGraph) {
  return FactoryOf<ModelGraphDump>(
      FileOfTrainer(settings.basename(), "model.dot", context.At(settings, "basename"), context), settings.print());
}

}  // namespace
}  // namespace weft::runtime
