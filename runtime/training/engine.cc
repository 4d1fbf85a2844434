#include "runtime/training/engine.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include <numeric>

#include "compiler/compile.h"
#include "compiler/counter_random.h"
#include "compiler/training/optimizers.h"
#include "compiler/training/replicas.h"
#include "proto/document.h"
#include "runtime/data/data.h"
#include "runtime/training/initializers.h"
#include "runtime/training/memory_check.h"
#include "runtime/training/shards.h"
#include "runtime/training/weights_layout.h"

namespace weft::runtime {

namespace {

namespace variable = compiler::variable;

constexpr const char* kAskForFaults = "the allreduce that asks for NaNs";

// Of the variables that a plan reads, those that are neither sent with each step nor stored in some other way.
bool IsCarried(const std::string& name) {
  // A variable's kind ends at the first slash. Only what follows may hold a user's text.
  const auto kind_of = [](const std::string& of) { return of.substr(0, of.find('/')); };
  const std::array others = {variable::Input(""),
                             variable::RateFactor(0).name,
                             variable::MixupPartners(0).name,
                             variable::MixupShares(0).name,
                             variable::Seed().name,
                             variable::Weights(""),
                             variable::LearningRates(0).name,
                             variable::AdamShifts(0).name,
                             variable::Mark(Mode::kTraining).name,
                             variable::Total(Mode::kTraining, 0).name,
                             variable::Convergence(Mode::kTraining, 0, false).name};
  return std::ranges::count(others, kind_of(name), kind_of) == 0;
}

void CheckIntegerLabels(const DataDims& data) {
  if (!data.integer_labels || (data.labels && data.labels->size() == 1 && data.labels->front() <= kMostIntegerLabels))
    return;
  throw Error(
      {}, absl::StrCat("integer labels need one dim, which is the number of classes and at most ", kMostIntegerLabels));
}

}  // namespace

uint64_t SeedOf(const Experiment& experiment, int trainer) {
  constexpr uint64_t kDefaultSeed = 42;
  const lbann_data::Trainer& settings = DocumentOf(experiment).root.trainer();
  const uint64_t seed = settings.random_seed() == 0 ? kDefaultSeed : settings.random_seed();
  return trainer == 0 || settings.random_init_trainers_identically() ? seed : compiler::Mix(seed, trainer);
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
    summary_ = compiler::Summarize(experiment_, data_, follows_callbacks_);
    averaging_ = compiler::Averaging::Read(DocumentOf(experiment_), communicator_->mesh());
  });
  options.device = DeviceFor(experiment_, options.device);
  options.precision = options.precision.value_or(compiler::DeclaredPrecision(experiment_));
  const auto start = std::chrono::steady_clock::now();
  backend_ = MakeBackend(options, *communicator_);
  start_up_time_ = std::chrono::steady_clock::now() - start;
  communicator_->Agree([&] { InitializeState(); });
}

void Engine::InitializeState() {
  const proto::SourceMap& sources = DocumentOf(experiment_).sources;
  const compiler::Mesh& mesh = communicator_->mesh();
  CheckWeightsFit(weights(), mesh, *backend_);
  std::vector<double> rates;
  for (const compiler::WeightsInfo& info : weights()) {
    const std::vector<double> values = InitialValues(info, seed_, sources, backend_->threads(), mesh);
    backend_->Write(PartOf(info.variable(), mesh), values);
    if (averaging_) backend_->Write(info.replica(), values);
    rates.push_back(info.optimizer == nullptr ? 0 : compiler::InitialLearningRate(*info.optimizer, sources));
  }
  SetLearningRates(rates);
  first_rates_ = ReadLearningRates();
  if (averaging_ && !weights().empty())
    take_mean_ = backend_->Load(
        compiler::CompileProgram(compiler::MeanOfReplicas(weights(), mesh.ranks), mesh, 1, backend_->target()));
  for (const Mode mode : kAllModes)
    backend_->Write(variable::Mark(mode), std::vector{static_cast<double>(static_cast<int>(mode))});
  backend_->Write(variable::Alarm(), std::vector{0.0});
  // 52 bits, so that adding the step count stays exact in a double.
  backend_->Write(variable::Seed(), std::vector{static_cast<double>(compiler::MixName(seed_, "layers") >> 12)});
}

const Engine::LoadedPlan& Engine::Prepare(Purpose purpose, Mode mode, int64_t batch_size, const Watched& watched) {
  const bool has_phases = averaging_ && purpose == Purpose::kTrain;
  return PreparePhase({purpose, mode, batch_size, watched, has_phases ? averaging_->PhaseOf(training_steps_ + 1) : 0});
}

void Engine::PrepareAllPhases(int64_t batch_size, const Watched& watched) {
  if (!averaging_) return;
  for (const int phase : averaging_->Phases())
    PreparePhase({Purpose::kTrain, Mode::kTraining, batch_size, watched, phase});
}

const Engine::LoadedPlan& Engine::PreparePhase(const PlanKey& key) {
  if (const auto known = plans_.find(key); known != plans_.end()) return known->second;
  has_new_plans_ = true;
  return plans_.emplace(key, CompileAndLoad(RequestFor(key))).first->second;
}

compiler::Request Engine::RequestFor(const PlanKey& key) {
  const auto& [purpose, mode, batch_size, watched, phase] = key;
  if (batch_size < 1)
    throw Error({}, absl::StrCat("a mini-batch needs at least 1 sample, but its size is ", batch_size));
  return {.data = data_,
          .mode = mode,
          .purpose = purpose,
          .batch_size = batch_size,
          .mesh = communicator_->mesh(),
          .kept_layers = {watched.layers.begin(), watched.layers.end()},
          .kept_gradients = {watched.gradients.begin(), watched.gradients.end()},
          .keeps_terms = watched.terms,
          .checks_finite = watched.finiteness,
          .follows_callbacks = follows_callbacks_,
          .constant_values =
              [this](const compiler::WeightsInfo& weights) {
                constant_weights_.insert(weights.name);
                // No plan looks into weights that lie on several ranks.
                return backend_->Read(PartOf(weights.variable(), communicator_->mesh()));
              },
          .averaging_phase = phase};
}

Engine::LoadedPlan Engine::CompileAndLoad(const compiler::Request& request) try {
  compiler::Plan plan = compiler::Compile(experiment_, request, backend_->target());
  CheckPlanFits(plan, summary_, experiment_, *backend_);
  LoadedPlan loaded = {nullptr, plan.program.ConcreteReads(), plan.PeakBytes(), plan.BytesSent(request.mesh)};
  std::erase_if(loaded.inputs, [](const Variable& read) { return !read.name.starts_with(variable::Input("")); });
  for (const Variable& read : plan.program.reads) {
    if (IsCarried(read.name)) carried_[read.name] = read;
  }
  for (const Variable& write : plan.program.ConcreteWrites()) loaded.written[write.name] = write.type;
  loaded.weights_without_gradient = plan.weights_without_gradient;
  loaded.may_fuse_attention = plan.target.has_fused_attention;
  loaded.executable = backend_->Load(std::move(plan));
  return loaded;
} catch (const NoFusedAttention&) {
  return CompileAndLoad(request);  // The backend's target has none any more.
}

// Fused attention draws other dropout masks, and its plan may order the collectives otherwise. So if one rank cannot
// have it, none has.
void Engine::AgreeOnKernels() {
  while (std::exchange(has_new_plans_, false)) {
    const std::vector<Rejection> rejections = backend_->ShareRejections();
    if (rejections.empty()) return;
    if (warnings_ != nullptr) *warnings_ << WarningsFor(rejections) << std::flush;
    if (backend_->target().has_fused_attention) return;
    communicator_->Agree([&] {
      backend_->Synchronize();
      for (auto& [key, loaded] : plans_) {
        if (loaded.may_fuse_attention) loaded = CompileAndLoad(RequestFor(key));
      }
    });
    has_new_plans_ = true;
  }
}

class Engine::ReplicaEdit final : public Executable {
 public:
  ReplicaEdit(Engine& engine, std::unique_ptr<Executable> edit) : engine_(engine), edit_(std::move(edit)) {}

  void Run() override {
    edit_->Run();
    engine_.mean_is_stale_ = true;
  }

 private:
  Engine& engine_;
  std::unique_ptr<Executable> edit_;
};

std::unique_ptr<Executable> Engine::Load(compiler::Program program) {
  has_new_plans_ = true;
  if (averaging_) program = compiler::OnReplicas(std::move(program));
  auto loaded =
      backend_->Load(compiler::CompileProgram(std::move(program), communicator_->mesh(), 1, backend_->target()));
  if (!averaging_) return loaded;
  return std::make_unique<ReplicaEdit>(*this, std::move(loaded));
}

void Engine::UpdateMean() {
  if (std::exchange(mean_is_stale_, false) && take_mean_) take_mean_->Run();
}

void Engine::Run(const LoadedPlan& plan, Mode mode) {
  if (mode != Mode::kTraining) UpdateMean();
  plan.executable->Run();
  ++steps_run_[mode];
  if (mode != Mode::kTraining) return;
  ++training_steps_;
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

void Engine::CheckLabels(std::span<const float> labels) const {
  const int64_t classes = data_.labels->front();
  for (int64_t i = 0; i < std::ssize(labels); ++i) {
    if (labels[i] >= 0 && labels[i] < static_cast<float>(classes) && labels[i] == std::floor(labels[i])) continue;
    throw Error(
        {}, absl::StrFormat("sample %d of the mini-batch has the label %.9g, but labels are whole numbers from 0 to %d",
                            i * communicator_->size() + communicator_->rank(), labels[i], classes - 1));
  }
}

void Engine::StartFeeding(const LoadedPlan& plan, const Batch& batch) {
  for (const Variable& input : plan.inputs) {
    const std::string field = input.name.substr(variable::Input("").size());
    const std::span<const float> values = FieldOf(batch, field);
    if (std::ssize(values) != ir::ElementCount(input.type.dims)) {
      throw Error(
          {}, absl::StrCat("rank ", communicator_->rank(), "'s part of a mini-batch of ", batch.size, " needs ", field,
                           " of shape ", ir::ToString(input.type.dims), ", but got ", values.size(), " values"));
    }
    if (field == "labels" && data_.integer_labels) CheckLabels(values);
    if (!values.empty()) backend_->Feed(input, values);
  }
}

void Engine::Step(Mode mode, const Batch& batch, const Watched& watched) {
  last_plan_ = &Prepare(PurposeOf(mode), mode, batch.size, watched);
  AgreeOnKernels();
  last_batch_size_ = batch.size;
  StartFeeding(*last_plan_, batch);
  Run(*last_plan_, mode);
  backend_->AwaitFeeds();
  samples_in_pass_[mode] += batch.size;
}

bool Engine::MayHaveFault() { return backend_->Peek(variable::Alarm()) != 0; }

std::optional<Engine::Fault> Engine::TakeFault() {
  const auto own = -static_cast<int64_t>(backend_->Read(variable::Alarm())[0]);
  if (!communicator_->Any(own != 0, kAskForFaults)) return std::nullopt;
  backend_->Write(variable::Alarm(), std::vector{0.0});
  std::vector<double> marks(communicator_->size());
  marks[communicator_->rank()] = static_cast<double>(own);
  communicator_->Sum(marks, kAskForFaults);
  std::erase(marks, 0);
  const auto first = static_cast<int64_t>(std::ranges::min(marks));
  const auto mode = static_cast<Mode>(first % variable::kMarkStride);
  return Fault{mode, steps_run_[mode] - first / variable::kMarkStride};
}

void Engine::Examine(const Fault& fault, const std::optional<Batch>& batch) {
  const bool trains = fault.mode == Mode::kTraining;
  if (batch) last_batch_size_ = batch->size;
  communicator_->Agree([&] {
    last_plan_ = &Prepare(trains ? Purpose::kGradients : Purpose::kObjective, fault.mode, last_batch_size_,
                          {.finiteness = true});
  });
  AgreeOnKernels();
  UpdateMean();
  if (batch) Feed(*last_plan_, *batch);
  // So that it draws the same random numbers.
  const std::vector<double> steps = backend_->Read(variable::Step());
  if (trains) backend_->Write(variable::Step(), std::vector{steps[0] - 1 - static_cast<double>(fault.steps_since)});
  last_plan_->executable->Run();
  backend_->Write(variable::Step(), steps);
}

std::optional<std::vector<double>> Engine::ReadKept(const std::string& name) {
  const auto found = last_plan_->written.find(name);
  if (found == last_plan_->written.end()) return std::nullopt;
  return backend_->Read({name, found->second});
}

std::vector<double> Engine::MeanTerms() {
  std::vector<double> terms;
  while (const auto term = ReadKept(variable::Term(terms.size()).name))
    terms.push_back(term->at(0) / static_cast<double>(last_batch_size_));
  communicator_->Sum(terms, "the allreduce of the objective's terms");
  return terms;
}

Tensor Engine::GatherOutput(const compiler::LayerInfo& layer, size_t output) {
  const std::vector<double> own = ReadKept(variable::Output(layer.name, output)).value();
  const ir::Dims dims = ir::Joined({last_batch_size_}, layer.outputs[output]);
  const int64_t width = ir::ElementCount(layer.outputs[output]);
  const compiler::Mesh& mesh = communicator_->mesh();
  // Adding a negative zero changes no value, not even a zero's sign.
  std::vector<double> all(last_batch_size_ * width, -0.0);
  for (int64_t i = 0; i < mesh.ShareOf(last_batch_size_); ++i)
    std::copy_n(own.begin() + i * width, width, all.begin() + (i * mesh.ranks + mesh.rank) * width);
  communicator_->Sum(all, "the allreduce that gathers a layer's output");
  return {{dims.begin(), dims.end()}, std::move(all)};
}

PassResult Engine::FinishPass(Mode mode) {
  std::vector<double> totals;
  for (size_t i = 0; i <= summary_.metrics.size(); ++i) {
    totals.push_back(backend_->Read(variable::Total(mode, i))[0]);
    backend_->Write(variable::Total(mode, i), std::vector{0.0});
  }
  communicator_->Sum(totals, "the allreduce of a pass's metrics");
  const auto samples = static_cast<double>(std::exchange(samples_in_pass_[mode], 0));
  PassResult result = {totals[0] / samples, {}};
  for (const auto& [name, unit] : summary_.metrics) {
    result.metrics.push_back({name, unit, totals[result.metrics.size() + 1] / samples * (unit == "%" ? 100 : 1)});
  }
  result.convergence = ReadConvergence(mode);
  for (const compiler::SolverInfo& solver : summary_.solvers) {
    for (const bool is_adjoint : {false, true})
      backend_->Write(variable::Convergence(mode, solver.layer, is_adjoint), std::vector{0.0, 0.0});
  }
  return result;
}

std::vector<Convergence> Engine::ReadConvergence(Mode mode) {
  std::vector<Convergence> all;
  for (const auto& [layer, tolerance, adjoint_tolerance] : summary_.solvers) {
    for (const bool is_adjoint : {false, true}) {
      const std::vector<double> report = backend_->Read(variable::Convergence(mode, layer, is_adjoint));
      if (report[1] == 0) continue;
      all.push_back({summary_.layers[layer].name, is_adjoint, report[0], static_cast<int64_t>(report[1]),
                     is_adjoint ? adjoint_tolerance : tolerance});
    }
  }
  return all;
}

std::vector<double> Engine::ReadWhole(const Variable& variable) {
  if (variable.name.starts_with(variable::Weights(""))) UpdateMean();
  std::vector<double> part = backend_->Read(PartOf(variable, communicator_->mesh()));
  if (!variable.layout.IsSharded() || communicator_->size() == 1) return part;
  return GatherParts(variable, part, *communicator_);
}

void Engine::WriteWhole(const Variable& variable, std::span<const double> values) {
  if (!variable.layout.IsSharded()) return backend_->Write(variable, values);
  const compiler::Mesh& mesh = communicator_->mesh();
  backend_->Write(PartOf(variable, mesh), StretchesOf(variable, mesh).Take(values));
}

const compiler::WeightsInfo& Engine::WeightsNamed(const std::string& name) const {
  return weights()[compiler::SelectWeights(weights(), {name}, {})[0]];
}

Tensor Engine::ReadWeights(const compiler::WeightsInfo& weights) {
  return ToUserLayout(weights, ReadWhole(weights.variable()));
}

std::map<std::string, Tensor> Engine::ReadAllWeights() {
  std::map<std::string, Tensor> all;
  for (const compiler::WeightsInfo& info : weights()) all[info.name] = ReadWeights(info);
  return all;
}

void Engine::WriteWeights(const compiler::WeightsInfo& weights, std::span<const double> values) {
  if (constant_weights_.contains(weights.name) && std::ranges::equal(values, ReadWhole(weights.variable()))) return;
  WriteWhole(weights.variable(), values);
  if (averaging_) backend_->Write(weights.replica(), values);
  if (constant_weights_.erase(weights.name) == 0) return;
  backend_->Synchronize();
  last_plan_ = nullptr;
  plans_.clear();
}

void Engine::VisitState(const StateVisitor& visit) {
  visit("training_steps", training_steps_);
  mean_is_stale_ = true;  // The replicas may just have been restored.
  std::vector<double> rates = ReadLearningRates();
  for (size_t i = 0; i < rates.size(); ++i)
    visit.Setting("learning_rate/" + weights()[i].name, first_rates_[i], rates[i]);
  SetLearningRates(rates);
  if (std::ranges::any_of(weights(), &compiler::WeightsInfo::is_perturbed)) {
    std::vector<double> shifts = backend_->Read(variable::AdamShifts(rates.size()));
    const size_t each = shifts.size() / rates.size();
    for (size_t i = 0; i < shifts.size(); ++i)
      visit(absl::StrCat("adam_shift", i % each, "/", weights()[i / each].name), shifts[i]);
    backend_->Write(variable::AdamShifts(rates.size()), shifts);
  }
  for (const Mode mode : {Mode::kTraining, Mode::kValidation, Mode::kTest})
    VisitTotals(mode, visit.Within(NameOf(mode)));
}

// Each rank's own addend is kept, since their sum would round differently from here on.
void Engine::VisitTotals(Mode mode, const StateVisitor& visit) {
  visit("samples", samples_in_pass_[mode]);
  const int rank = communicator_->rank(), ranks = communicator_->size();
  for (size_t i = 0; i <= summary_.metrics.size(); ++i) {
    std::vector<double> addends(ranks);
    addends[rank] = backend_->Read(variable::Total(mode, i))[0];
    communicator_->Sum(addends, "the allreduce of a pass's metrics");
    visit(absl::StrCat("total/", i), addends);
    const double all = rank == 0 ? std::reduce(addends.begin(), addends.end()) : 0;
    backend_->Write(variable::Total(mode, i), std::vector{std::ssize(addends) == ranks ? addends[rank] : all});
  }
}

std::vector<double> Engine::ReadLearningRates() { return backend_->Read(variable::LearningRates(weights().size())); }

void Engine::SetLearningRates(const std::vector<double>& rates) {
  backend_->Write(variable::LearningRates(rates.size()), rates);
}

}  // namespace weft::runtime
