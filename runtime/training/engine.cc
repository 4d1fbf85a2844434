#include "runtime/training/engine.h"

#include <absl/strings/str_cat.h>

#include "compiler/compile.h"
#include "compiler/counter_random.h"
#include "compiler/training/optimizers.h"
#include "proto/document.h"
#include "runtime/training/initializers.h"

namespace weft::runtime {

namespace variable = compiler::variable;

uint64_t SeedOf(const Experiment& experiment) {
  constexpr uint64_t kDefaultSeed = 42;
  const int64_t seed = experiment.document().root.trainer().random_seed();
  return seed == 0 ? kDefaultSeed : seed;
}

Device DeviceFor(const Experiment& experiment, Device requested) {
  return requested == Device::kAuto && experiment.document().root.model().disable_cuda() ? Device::kCpu : requested;
}

Engine::Engine(Experiment experiment, DataDims data, RunOptions options,
               std::shared_ptr<const Communicator> communicator)
    : experiment_(std::move(experiment)), data_(std::move(data)), communicator_(std::move(communicator)) {
  communicator_->Agree([&] { summary_ = compiler::Summarize(experiment_, data_); });
  options.device = DeviceFor(experiment_, options.device);
  backend_ = MakeBackend(options, *communicator_);
  communicator_->Agree([&] { InitializeState(); });
}

void Engine::InitializeState() {
  const proto::SourceMap& sources = experiment_.document().sources;
  const uint64_t seed = SeedOf(experiment_);
  std::vector<double> rates;
  for (const compiler::WeightsInfo& info : weights()) {
    backend_->Write(info.variable(), InitialValues(info, seed, sources));
    rates.push_back(info.optimizer == nullptr ? 0 : compiler::InitialLearningRate(*info.optimizer, sources));
  }
  SetLearningRates(std::move(rates));
  // 52 bits, so that adding the step count stays exact in a double.
  backend_->Write(variable::Seed(), std::vector{static_cast<double>(compiler::MixName(seed, "layers") >> 12)});
}

const Engine::LoadedPlan& Engine::Prepare(Purpose purpose, Mode mode, int64_t batch_size) {
  const auto key = std::tuple(purpose, mode, batch_size);
  if (const auto known = plans_.find(key); known != plans_.end()) return known->second;
  if (batch_size < 1)
    throw Error({}, absl::StrCat("a mini-batch needs at least 1 sample, but its size is ", batch_size));
  compiler::Plan plan =
      compiler::Compile(experiment_, {data_, mode, purpose, batch_size, communicator_->mesh()}, backend_->target());
  LoadedPlan loaded = {nullptr, plan.program.ConcreteReads(), plan.PeakBytes()};
  std::erase_if(loaded.inputs, [](const Variable& read) { return !read.name.starts_with(variable::Input("")); });
  loaded.executable = backend_->Load(std::move(plan));
  return plans_[key] = std::move(loaded);
}

void Engine::Feed(const LoadedPlan& plan, const Batch& batch) {
  for (const Variable& input : plan.inputs) {
    const std::string field = input.name.substr(variable::Input("").size());
    const std::span<const float> values = field == "samples"  ? batch.samples
                                          : field == "labels" ? batch.labels
                                                              : batch.responses;
    if (std::ssize(values) != ir::ElementCount(input.type.dims)) {
      throw Error(
          {}, absl::StrCat("rank ", communicator_->rank(), "'s part of a mini-batch of ", batch.size, " needs ", field,
                           " of shape ", ir::ToString(input.type.dims), ", but got ", values.size(), " values"));
    }
    if (!values.empty()) backend_->Feed(input, values);
  }
}

void Engine::Step(Mode mode, const Batch& batch) {
  const LoadedPlan& plan = Prepare(PurposeOf(mode), mode, batch.size);
  Feed(plan, batch);
  plan.executable->Run();
  samples_in_pass_[mode] += batch.size;
}

PassResult Engine::FinishPass(Mode mode) {
  std::vector<double> totals;
  for (size_t i = 0; i <= summary_.metrics.size(); ++i) {
    totals.push_back(backend_->Read(variable::Total(mode, i))[0]);
    backend_->Write(variable::Total(mode, i), std::vector{0.0});
  }
  communicator_->Sum(totals);
  const auto samples = static_cast<double>(std::exchange(samples_in_pass_[mode], 0));
  PassResult result = {totals[0] / samples, {}};
  for (const auto& [name, unit] : summary_.metrics) {
    result.metrics.push_back({name, unit, totals[result.metrics.size() + 1] / samples * (unit == "%" ? 100 : 1)});
  }
  return result;
}

const compiler::WeightsInfo& Engine::WeightsNamed(const std::string& name) const {
  return weights()[compiler::SelectWeights(weights(), {name}, {})[0]];
}

Tensor Engine::ReadWeights(const compiler::WeightsInfo& weights) {
  return ToUserLayout(weights, backend_->Read(weights.variable()));
}

void Engine::SetLearningRates(std::vector<double> rates) {
  learning_rates_ = std::move(rates);
  backend_->Write(variable::LearningRates(learning_rates_.size()), learning_rates_);
}

}  // namespace weft::runtime
