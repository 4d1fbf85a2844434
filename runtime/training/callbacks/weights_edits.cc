// The callbacks that overwrite weights between steps.

#include <absl/strings/str_cat.h>

#include "base/spelling.h"
#include "compiler/ir/ops.h"
#include "runtime/engine/weights_layout.h"
#include "runtime/training/callbacks/registry.h"

namespace weft::runtime {
namespace {

class SetWeightsValue final : public Callback {
 public:
  SetWeightsValue(Job& job, compiler::WeightsInfo weights, double value, uint64_t step)
      : Callback(job), weights_(std::move(weights)), value_(value), step_(step) {}

  void OnStepBegin(const Pass& pass) override {
    if (pass.mode == Mode::kTraining && std::cmp_equal(pass.steps, step_))
      job_.engine().WriteWeights(weights_, std::vector(ir::ElementCount(weights_.type.dims), value_));
  }

 private:
  compiler::WeightsInfo weights_;
  double value_;
  uint64_t step_;
};

// The copies are compiled as a separate program, so that the weights stay on the device.
class ReplaceWeights final : public Callback {
 public:
  ReplaceWeights(Job& job, compiler::Program copies, int64_t interval)
      : Callback(job), copies_(job.engine().Load(std::move(copies))), interval_(interval) {}

  void OnStepEnd(const Pass& pass) override {
    if (pass.mode == Mode::kTraining && (pass.steps + 1) % interval_ == 0) copies_->Run();
  }

 private:
  std::unique_ptr<Executable> copies_;
  int64_t interval_;
};

// Puts the number of all other weights' entries into the first entry of one weights object.
class ComputeModelSize final : public Callback {
 public:
  ComputeModelSize(Job& job, const Variable& output, int64_t interval) : Callback(job), interval_(interval) {
    const int64_t entries = ir::ElementCount(output.type.dims);
    for (const compiler::WeightsInfo& weights : job.engine().weights()) size_ += ir::ElementCount(weights.type.dims);
    size_ -= entries;
    compiler::ProgramBuilder program;
    const ir::Value place = ir::Reshape(ir::Iota(program.builder(), {ir::DType::kI64, {entries}}, 0), output.type.dims);
    program.Write(output, ir::Select(place > 0, program.Read(output), static_cast<double>(size_)));
    store_ = job.engine().Load(program.Finish());
  }

  void OnStepBegin(const Pass& pass) override {
    if (pass.steps == 0 || !pass.TrainsAt(interval_)) return;
    job_.log() << absl::StrCat("Trainer [ ", job_.trainer(), " ], Step ", pass.steps, " Model size  ", size_, "\n");
    store_->Run();
  }

 private:
  int64_t interval_;
  int64_t size_ = 0;
  std::unique_ptr<Executable> store_;
};

void EmitCopies(const compiler::LayerInfo& source, const compiler::LayerInfo& destination,
                const SourcePosition& position, const CallbackContext& context, compiler::ProgramBuilder& program) {
  if (source.weights.size() < destination.weights.size()) {
    throw Error(position, absl::StrCat("layer ", Quoted(destination.name), " has ",
                                       Counted(destination.weights.size(), "weights object"), " to replace, but ",
                                       Quoted(source.name), " has ", source.weights.size()));
  }
  for (size_t i = 0; i < destination.weights.size(); ++i) {
    const compiler::WeightsInfo &from = context.summary.weights[source.weights[i]],
                                &to = context.summary.weights[destination.weights[i]];
    const bool fits = from.is_matrix && to.is_matrix
                          ? from.type.dims == to.type.dims
                          : ir::ElementCount(from.type.dims) == ir::ElementCount(to.type.dims);
    if (!fits) {
      throw Error(position,
                  absl::StrCat("weights ", Quoted(from.name), " of shape ", ir::ToString(UserDims(from)),
                               " cannot replace ", Quoted(to.name), " of shape ", ir::ToString(UserDims(to))));
    }
    program.Write(to.variable(), ir::Cast(ir::Reshape(program.Current(from.variable()), to.type.dims), to.type.dtype));
  }
}

WEFT_CALLBACK(SetWeightsValue) {
  return FactoryOf<SetWeightsValue>(context.Weights(settings.weights(), context.At(settings, "weights")),
                                    settings.value(), settings.step());
}

WEFT_CALLBACK(ReplaceWeights) {
  const std::vector<std::string> sources = proto::SplitList(settings.source_layers()),
                                 destinations = proto::SplitList(settings.destination_layers());
  const SourcePosition position = context.At(settings, "destination_layers");
  if (sources.size() != destinations.size()) {
    throw Error(position, absl::StrCat("replace_weights has ", Counted(sources.size(), "source layer"), ", but ",
                                       Counted(destinations.size(), "destination layer")));
  }
  compiler::ProgramBuilder program;
  for (size_t i = 0; i < sources.size(); ++i) {
    const compiler::LayerInfo& source = context.Layer(sources[i], context.At(settings, "source_layers"));
    EmitCopies(source, context.Layer(destinations[i], position), position, context, program);
  }
  const compiler::Program copies = program.Finish();
  if (copies.writes.empty()) return nullptr;
  return FactoryOf<ReplaceWeights>(copies, std::max<int64_t>(1, settings.batch_interval()));
}

WEFT_CALLBACK(ComputeModelSize) {
  return FactoryOf<ComputeModelSize>(
      context.Weights(settings.output_name(), context.At(settings, "output_name")).variable(),
      settings.batch_interval());
}

}  // namespace
}  // namespace weft::runtime
