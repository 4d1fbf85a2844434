// How an engine compiles and loads its plans.

#include <absl/strings/str_cat.h>

#include "compiler/model/compile.h"
#include "compiler/model/fit_memory.h"
#include "compiler/model/training/replicas.h"
#include "runtime/engine/engine.h"
#include "runtime/engine/memory_check.h"
#include "runtime/engine/shards.h"

namespace weft::runtime {

namespace variable = compiler::variable;

const Engine::LoadedPlan& Engine::Prepare(Purpose purpose, Mode mode, int64_t batch_size, const Watched& watched) {
  if (purpose != Purpose::kTrain) return PreparePhase({purpose, mode, batch_size, watched, 0, {}});
  const int phase = averaging_ ? averaging_->PhaseOf(training_steps_ + 1) : 0;
  return PreparePhase({purpose, mode, batch_size, watched, phase, kfac_phase()});
}

void Engine::PrepareAllPhases(int64_t batch_size, const Watched& watched) {
  if (averaging_) {
    for (const int phase : averaging_->Phases())
      PreparePhase({Purpose::kTrain, Mode::kTraining, batch_size, watched, phase, {}});
  } else if (kfac_) {
    for (const compiler::KfacPhase phase : kfac_->Phases())
      PreparePhase({Purpose::kTrain, Mode::kTraining, batch_size, watched, 0, phase});
  }
}

const Engine::LoadedPlan& Engine::PreparePhase(const PlanKey& key) {
  if (const auto known = plans_.find(key); known != plans_.end()) return known->second;
  has_new_plans_ = true;
  return plans_.emplace(key, CompileAndLoad(RequestFor(key))).first->second;
}

compiler::Request Engine::RequestFor(const PlanKey& key) {
  const auto& [purpose, mode, batch_size, watched, phase, kfac_phase] = key;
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
                // Sharded weights are never treated as constants, so this rank's part is the whole.
                return backend_->Read(PartOf(weights.variable(), communicator_->mesh()));
              },
          .averaging_phase = phase,
          .kfac_phase = kfac_phase,
          .memory_limit = memory_limit_.bytes};
}

Engine::LoadedPlan Engine::CompileAndLoad(const compiler::Request& request) try {
  compiler::Plan plan = compiler::Compile(experiment_, request, backend_->target());
  CheckPlanFits(plan, summary_, experiment_, *backend_, memory_limit_);
  const std::string economies = compiler::DescribeEconomies(plan, memory_limit_.bytes);
  if (warnings_ != nullptr && !economies.empty() && purposes_with_notice_.insert(request.purpose).second)
    *warnings_ << "notice: " << (compiler::Trains(request.purpose) ? "in training, " : "") << economies << "\n"
               << std::flush;
  LoadedPlan loaded = {nullptr, plan.program.ConcreteReads(), plan.PeakBytes(), plan.BytesSent(request.mesh)};
  std::erase_if(loaded.inputs, [](const Variable& read) { return !read.name.starts_with(variable::Input("")); });
  for (const Variable& read : plan.program.reads) {
    if (read.is_carried) carried_[read.name] = read;
  }
  for (const Variable& write : plan.program.ConcreteWrites()) loaded.written[write.name] = write.type;
  loaded.weights_without_gradient = plan.weights_without_gradient;
  loaded.may_fuse_attention = plan.target.has_fused_attention;
  loaded.executable = backend_->Load(std::move(plan));
  return loaded;
} catch (const NoFusedAttention&) {
  return CompileAndLoad(request);  // Retry: the backend has now disabled fused attention.
}

// Fused attention draws different dropout masks and may reorder collectives, so all ranks must use it or none.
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
  auto loaded = backend_->Load(compiler::CompileProgram(program, communicator_->mesh(), 1, backend_->target()));
  if (!averaging_) return loaded;
  return std::make_unique<ReplicaEdit>(*this, std::move(loaded));
}

}  // namespace weft::runtime
