// Reading and writing an engine's weights, learning rates and totals.

#include <absl/strings/str_cat.h>

#include <numeric>

#include "compiler/model/structure/callback_effects.h"
#include "runtime/engine/engine.h"
#include "runtime/engine/shards.h"
#include "runtime/engine/weights_layout.h"

namespace weft::runtime {

namespace variable = compiler::variable;

std::vector<double> Engine::ReadWhole(const Variable& variable) {
  if (variable.name.starts_with(variable::Weights(""))) UpdateMean();
  std::vector<double> part = backend_->Read(PartOf(variable, mesh()));
  if (!variable.layout.IsSharded() || communicator_->size() == 1) return part;
  return GatherParts(variable, part, mesh(), *communicator_);
}

void Engine::WriteWhole(const Variable& variable, std::span<const double> values) {
  if (!variable.layout.IsSharded()) return backend_->Write(variable, values);
  backend_->Write(PartOf(variable, mesh()), TakeOwn(OwnBlock(variable, mesh()), values));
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
  if (!weights.layout.IsSharded()) return WriteOwnWeights(weights, values);
  WriteOwnWeights(weights, TakeOwn(OwnBlock(weights.variable(), mesh()), values));
}

void Engine::WriteOwnWeights(const compiler::WeightsInfo& weights, std::span<const double> values) {
  const Variable own = PartOf(weights.variable(), mesh());
  if (constant_weights_.contains(weights.name) && std::ranges::equal(values, backend_->Read(own))) return;
  backend_->Write(own, values);
  if (averaging_) backend_->Write(weights.replica(), values);
  if (weights.is_averaged) backend_->Write(PartOf(weights.trained(), mesh()), values);
  if (constant_weights_.erase(weights.name) == 0) return;
  backend_->Synchronize();
  last_plan_ = nullptr;
  plans_.clear();
}

void Engine::CarryBestWeights() {
  for (const compiler::WeightsInfo& info : weights()) {
    carried_[info.best().name] = info.best();
    held_bytes_[info.best().name] = PartOf(info.best(), mesh()).type.bytes();
  }
}

void Engine::KeepBestWeights() {
  UpdateMean();
  for (const compiler::WeightsInfo& info : weights())
    backend_->Write(PartOf(info.best(), mesh()), backend_->Read(PartOf(info.variable(), mesh())));
}

void Engine::ReturnToBestWeights() {
  for (const compiler::WeightsInfo& info : weights())
    WriteOwnWeights(info, backend_->Read(PartOf(info.best(), mesh())));
}

void Engine::VisitState(const StateVisitor& visit) {
  visit("training_steps", training_steps_);
  if (kfac_) visit("kfac/steps", kfac_steps_), visit("kfac/epochs", kfac_epochs_);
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

// Saves each rank's partial total, because restoring only their sum would change the rounding after a restart.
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

std::vector<double> Engine::ReadLearningRates() {
  return backend_->Read(variable::LearningRates(weights().size(), summary_.dtype));
}

void Engine::SetLearningRates(const std::vector<double>& rates) {
  backend_->Write(variable::LearningRates(rates.size(), summary_.dtype), rates);
}

}  // namespace weft::runtime
