#pragma once

#include "runtime/backends/cuda/autotuning/sandbox.h"
#include "runtime/backends/cuda/autotuning/supervisor.h"

namespace weft::runtime {

// How a step will run.
struct Choice {
  std::string name;  // The chosen candidate's name.
  CudaOperation operation;
  compiler::Dispatch dispatch;
  std::optional<std::string> key{};  // The record in which to note a crash; none if no candidate is to blame.
};

// Names a step for messages: by its layers, or else by what it does.
std::string PlaceOf(const compiler::Step& step, const compiler::Plan& plan);
Supervisor SupervisorOf(const Choice& choice, const std::string& place, CudaContext& context);

// Chooses among the candidates of one step: verifies those that have no verdict yet, rejects the faulty ones, and times
// the rest. `key` names all that verdicts and times depend on. `join` makes a choice of a candidate that has parts.
// Throws `GpuLost`, `NoFusedAttention`, or `Error` if the libraries decline the step.
Choice HoldContest(const compiler::Step& step, const std::string& key, Workbench& bench,
                   absl::FunctionRef<Choice(const Candidate&)> join);

}  // namespace weft::runtime
