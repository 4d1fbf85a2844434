#include "runtime/engine/engine.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include "base/counter_random.h"
#include "base/dims.h"
#include "compiler/model/compile.h"
#include "compiler/model/training/optimizers.h"
#include "compiler/model/training/replicas.h"
#include "proto/document.h"
#include "runtime/engine/initializers.h"
#include "runtime/engine/memory_check.h"
#include "runtime/engine/shards.h"

namespace weft::runtime {

namespace {

namespace variable = compiler::variable;

void CheckIntegerLabels(const DataDims& data) {
  if (!data.integer_labels || (data.labels && data.labels->size() == 1 && data.labels->front() <= kMostIntegerLabels))
    return;
  throw Error(
      {}, absl::StrCat("integer labels need one dim, which is the number of classes and at most ", kMostIntegerLabels));
}

template <class Number>
void CheckLabels(std::span<const Number> labels, int64_t classes, const BatchShare& share, int64_t batch_size) {
  for (int64_t i = 0; i < std::ssize(labels); ++i) {
    if (labels[i] >= 0 && labels[i] < static_cast<Number>(classes) && labels[i] == std::floor(labels[i])) continue;
    throw Error(
        {}, absl::StrFormat("sample %d of the mini-batch has the label %.9g, but labels are whole numbers from 0 to %d",
                            share.positions(batch_size)[i], labels[i], classes - 1));
  }
}

}  // namespace

uint64_t SeedOf(const Experiment& experiment, int trainer) {
  constexpr uint64_t kDefaultSeed = 42;
  const lbann_data::Trainer& settings = DocumentOf(experiment).root.trainer();
  const uint64_t seed = settings.random_seed() == 0 ? kDefaultSeed : settings.random_seed();
  return trainer == 0 || settings.random_init_trainers_identically() ? seed : Mix(seed, trainer);
}

Device DeviceFor(const Experiment& experiment, Device requested) {
  return requested == Device::kAuto && DocumentOf(experiment).root.model().disable_cuda() ? Device::kCpu : requested;
}

const char* NameOf(Mode mode) {
  constexpr std::array kNames = {"training", "validation", "test", "tournament"};
  return kNames[static_cast<int>(mode)];
}

Engine::Engine(Experiment experiment, DataDims data, RunOptions options,
               std::shared_ptr<const Communicator> communicator, bool follows_callbacks, int trainer,
               std::ostream* warnings)
    : experiment_(std::move(experiment)),
      data_(std::move(data)),
      communicator_(std::move(communicator)),
      follows_callbacks_(follows_callbacks),
      seed_(SeedOf(experiment_, trainer)),
      warnings_(communicator_->rank() == 0 ? warnings : nullptr) {
  communicator_->Agree([&] {
    CheckIntegerLabels(data_);
    options.precision = compiler::PrecisionFor(experiment_, options.precision);
    summary_ = compiler::Summarize(experiment_, data_, follows_callbacks_, communicator_->mesh());
    share_ = BatchShare(summary_, data_);
    averaging_ = compiler::Averaging::Read(DocumentOf(experiment_), mesh());
    kfac_ = compiler::KfacSettings::Read(DocumentOf(experiment_));
  });
  options.device = DeviceFor(experiment_, options.device);
  const auto start = std::chrono::steady_clock::now();
  backend_ = MakeBackend(options, *communicator_);
  start_up_time_ = std::chrono::steady_clock::now() - start;
  communicator_->Agree([&] {
    memory_limit_ = MemoryLimitOf(options.memory_limit, *backend_, mesh());
    InitializeState();
  });
}

void Engine::InitializeState() {
  const proto::SourceMap& sources = DocumentOf(experiment_).sources;
  const compiler::Mesh& mesh = summary_.mesh;
  CheckWeightsFit(weights(), mesh, *backend_);
  std::vector<double> rates;
  for (const compiler::WeightsInfo& info : weights()) {
    WriteOwnWeights(info, InitialValues(info, seed_, sources, backend_->threads(), mesh));
    rates.push_back(compiler::InitialLearningRate(info, sources));
  }
  SetLearningRates(rates);
  first_rates_ = ReadLearningRates();
  if (averaging_ && !weights().empty())
    take_mean_ = backend_->Load(
        compiler::CompileProgram(compiler::MeanOfReplicas(weights(), mesh.ranks), mesh, 1, backend_->target()));
  for (const Mode mode : kAllModes)
    backend_->Write(variable::Mark(mode), std::vector{static_cast<double>(static_cast<int>(mode))});
  backend_->Write(compiler::Alarm(), std::vector{0.0});
  // 52 bits, so that adding the step count stays exact in a double.
  backend_->Write(variable::Seed(), std::vector{static_cast<double>(MixName(seed_, "layers") >> 12)});
}

void Engine::UpdateMean() {
  if (std::exchange(mean_is_stale_, false) && take_mean_) take_mean_->Run();
}

void Engine::Run(const LoadedPlan& plan, Mode mode) {
  if (mode != Mode::kTraining) UpdateMean();
  if (mode == Mode::kTraining && kfac_ && kfac_phase().updates_factors)
    backend_->Write(variable::KfacNumbers(), kfac_->NumbersAt(kfac_steps_));
  plan.executable->Run();
  ++steps_run_[mode];
  if (mode != Mode::kTraining) return;
  ++training_steps_, ++kfac_steps_;
  has_trained_in_pass_ = true;
  mean_is_stale_ = true;
}

const Engine::LoadedPlan& Engine::Repeat(Mode mode, int64_t batch_size) {
  const LoadedPlan& plan = Prepare(PurposeOf(mode), mode, batch_size);
  AgreeOnKernels();
  Run(plan, mode);
  return plan;
}

void Engine::Feed(const LoadedPlan& plan, const Batch& batch) {
  AgreeOnKernels();
  UpdateMean();
  StartFeeding(plan, batch);
  backend_->AwaitFeeds();
}

void Engine::StartFeeding(const LoadedPlan& plan, const Batch& batch) {
  for (const Variable& input : plan.inputs) {
    const std::string field = input.name.substr(variable::Input("").size());
    WithField(batch, field, [&](auto values) {
      if (std::ssize(values) != ir::ElementCount(input.type.dims)) {
        throw Error({}, absl::StrCat("rank ", communicator_->rank(), "'s part of a mini-batch of ", batch.size,
                                     " needs ", field, " of shape ", ir::ToString(input.type.dims), ", but got ",
                                     values.size(), " values"));
      }
      if (field == "labels" && data_.integer_labels) CheckLabels(values, data_.labels->front(), share_, batch.size);
      if (!values.empty()) backend_->Feed(input, values);
    });
  }
}

void Engine::Step(Mode mode, const Batch& batch, const Watched& watched) {
  if (mode == Mode::kTraining && pending_samples_ > 0)
    throw Error({}, "a training step cannot run while accumulated gradients wait").Hint("update the weights first");
  last_plan_ = &Prepare(PurposeOf(mode), mode, batch.size, watched);
  AgreeOnKernels();
  last_batch_size_ = batch.size;
  StartFeeding(*last_plan_, batch);
  Run(*last_plan_, mode);
  backend_->AwaitFeeds();
  samples_in_pass_[mode] += batch.size;
}

void Engine::Accumulate(const Batch& batch) {
  const LoadedPlan& plan = Prepare(Purpose::kAccumulate, Mode::kTraining, batch.size);
  Feed(plan, batch);
  plan.executable->Run();
  samples_in_pass_[Mode::kTraining] += batch.size;
}

}  // namespace weft::runtime
