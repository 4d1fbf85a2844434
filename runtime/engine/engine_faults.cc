// How an engine learns of a step that was not finite, and repeats it for a closer look.

#include "runtime/engine/engine.h"

namespace weft::runtime {
namespace {

namespace variable = compiler::variable;

constexpr const char* kAskForFaults = "the allreduce that asks for NaNs";

}  // namespace

bool Engine::MayHaveFault() { return backend_->Peek(compiler::Alarm()) != 0; }

std::optional<Engine::Fault> Engine::TakeFault() {
  const auto own = -static_cast<int64_t>(backend_->Read(compiler::Alarm())[0]);
  if (!communicator_->Any(own != 0, kAskForFaults)) return std::nullopt;
  backend_->Write(compiler::Alarm(), std::vector{0.0});
  std::vector<double> marks(communicator_->size());
  marks[communicator_->rank()] = static_cast<double>(own);
  communicator_->Sum(marks, kAskForFaults);
  std::erase(marks, 0);
  const auto first = static_cast<int64_t>(std::ranges::min(marks));
  const auto mode = static_cast<Mode>(first % variable::kMarkStride);
  if (mode == Mode::kTraining) ForgetPendingGradients();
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
  // Rewind the step counter, so that the repeated step draws the same random numbers.
  const std::vector<double> steps = backend_->Read(variable::Step());
  if (trains) backend_->Write(variable::Step(), std::vector{steps[0] - 1 - static_cast<double>(fault.steps_since)});
  last_plan_->executable->Run();
  backend_->Write(variable::Step(), steps);
}

}  // namespace weft::runtime
