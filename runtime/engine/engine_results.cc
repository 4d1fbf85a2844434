// What an engine's steps and passes have computed.

#include "runtime/engine/engine.h"

namespace weft::runtime {

namespace variable = compiler::variable;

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
  const compiler::Mesh& mesh = summary_.mesh;
  // Fill with -0.0, so that the allreduce preserves every value exactly, even the sign of a zero.
  std::vector<double> all(last_batch_size_ * width, -0.0);
  for (int64_t i = 0; i < mesh.ShareOf(last_batch_size_); ++i)
    std::copy_n(own.begin() + i * width, width, all.begin() + (i * mesh.ranks + mesh.FirstSampleOf(mesh.rank)) * width);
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
  if (mode == Mode::kTraining && std::exchange(has_trained_in_pass_, false)) ++kfac_epochs_;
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

}  // namespace weft::runtime
