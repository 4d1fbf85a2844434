// How an engine compiles and loads its plans.

#include <absl/strings/str_cat.h>

#include "compiler/model/compile.h"
#include "compiler/model/fit_memory.h"
#include "compiler/model/structure/moving_average.h"
#include "compiler/model/training/replicas.h"
#include "runtime/engine/engine.h"
#include "runtime/engine/memory_check.h"
#include "runtime/engine/shards.h"

namespace weft::runtime {

namespace variable = compiler::variable;

namespace {

std::string NameOfStep(Purpose purpose, Mode mode) {
  if (purpose == Purpose::kUpdate) return "an update";
  return purpose == Purpose::kAccumulate ? "an evaluation of L-BFGS" : absl::StrCat("a ", NameOf(mode), " step");
}

}  // namespace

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
  return plans_.emplace(key, CompileAndLoad(key, memory_limit_.bytes)).first->second;
}

compiler::Request Engine::RequestFor(const PlanKey& key) {
  const auto& [purpose, mode, batch_size, watched, phase, kfac_phase] = key;
  if (batch_size < 1)
    throw Error({}, absl::StrCat("a mini-batch needs at least 1 sample, but its size is ", batch_size));
  return {.data = data_,
          .mode = mode,
          .purpose = purpose,
          .batch_size = batch_size,
          .mesh = mesh(),
          .kept_layers = {watched.layers.begin(), watched.layers.end()},
          .kept_gradients = {watched.gradients.begin(), watched.gradients.end()},
          .keeps_terms = watched.terms,
          .checks_finite = watched.finiteness,
          .follows_callbacks = follows_callbacks_,
          .constant_values =
              [this](const compiler::WeightsInfo& weights) {
                constant_weights_.insert(weights.name);
                // Sharded weights are never treated as constants, so this rank's part is the whole.
                return backend_->Read(PartOf(weights.variable(), mesh()));
              },
          .averaging_phase = phase,
          .kfac_phase = kfac_phase};
}

// The limit also covers what only other plans use, such as the optimizer's state during a test.
compiler::Plan Engine::CompileWithinLimit(compiler::Request& request) {
  compiler::Plan plan = compiler::Compile(experiment_, request, backend_->target());
  std::map<std::string, int64_t> of_others = held_bytes_;
  for (const compiler::Buffer& buffer : plan.buffers) of_others.erase(buffer.name);
  int64_t others = 0;
  for (const auto& [name, bytes] : of_others) others += bytes;
  if (others > 0 && plan.PeakBytes() + others > memory_limit_.bytes) {
    request.memory_limit = memory_limit_.bytes - others;
    plan = compiler::Compile(experiment_, request, backend_->target());
  }
  const std::string step = NameOfStep(request.purpose, request.mode);
  if (memory_limit_.is_given) compiler::CheckWithinLimit(plan, memory_limit_.bytes, step, others);
  const std::string economies = compiler::DescribeEconomies(plan, memory_limit_.bytes, step);
  if (warnings_ != nullptr && !economies.empty() && steps_with_notice_.insert(step).second)
    *warnings_ << "notice: " << economies << "\n" << std::flush;
  return plan;
}

// Plans share one arena. Those that are loaded would keep the old one when it grows, so they are loaded again.
Engine::LoadedPlan Engine::CompileAndLoad(const PlanKey& key, int64_t memory_limit) try {
  constexpr int64_t kNotWorthFreeing = 16 << 20;
  compiler::Request request = RequestFor(key);
  request.memory_limit = memory_limit;
  compiler::Plan plan = CompileWithinLimit(request);
  if (plan.arena_bytes > arena_bytes_ && arena_bytes_ > kNotWorthFreeing) {
    backend_->Synchronize();
    for (auto& [other_key, other] : plans_) other.executable.reset();
  }
  const auto reload_others = [&] {
    for (auto& [other_key, other] : plans_) {
      if (other.executable) continue;
      compiler::Request again = RequestFor(other_key);
      again.memory_limit = other.memory_limit;
      other = LoadPlan(compiler::Compile(experiment_, again, backend_->target()), again);
    }
  };
  std::optional<LoadedPlan> loaded;
  try {
    loaded = LoadPlan(std::move(plan), request);
  } catch (const Error&) {
    reload_others();  // A session may go on with smaller mini-batches.
    throw;
  }
  reload_others();
  return std::move(*loaded);
} catch (const NoFusedAttention&) {
  return CompileAndLoad(key, memory_limit);  // Retry: the backend has now disabled fused attention.
}

Engine::LoadedPlan Engine::LoadPlan(compiler::Plan plan, const compiler::Request& request) {
  constexpr int64_t kLargeVariable = 4096;
  CheckPlanFits(plan, summary_, experiment_, *backend_);
  arena_bytes_ = std::max(arena_bytes_, plan.arena_bytes);
  for (const compiler::Buffer& buffer : plan.buffers) {
    if (buffer.kind == compiler::Buffer::Kind::kVariable && buffer.type.bytes() >= kLargeVariable &&
        !buffer.name.starts_with(variable::Input("")))
      held_bytes_[buffer.name] = buffer.type.bytes();
  }
  LoadedPlan loaded = {nullptr, plan.program.ConcreteReads(), plan.PeakBytes(), plan.BytesSent(request.mesh)};
  std::erase_if(loaded.inputs, [](const Variable& read) { return !read.name.starts_with(variable::Input("")); });
  for (const Variable& read : plan.program.reads) {
    if (read.is_carried) carried_[read.name] = read;
  }
  for (const Variable& write : plan.program.ConcreteWrites()) loaded.written[write.name] = write.type;
  loaded.weights_without_gradient = plan.weights_without_gradient;
  loaded.may_fuse_attention = plan.target.has_fused_attention;
  loaded.memory_limit = request.memory_limit;
  loaded.executable = backend_->Load(std::move(plan));
  return loaded;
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
        if (loaded.may_fuse_attention) loaded = CompileAndLoad(key, loaded.memory_limit);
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
  program = compiler::OnTrainedCopies(std::move(program), weights());
  auto loaded = backend_->Load(compiler::CompileProgram(program, mesh(), 1, backend_->target()));
  if (!averaging_) return loaded;
  return std::make_unique<ReplicaEdit>(*this, std::move(loaded));
}

}  // namespace weft::runtime
