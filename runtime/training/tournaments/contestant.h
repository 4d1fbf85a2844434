#pragma once

#include "runtime/training/tournaments/tournament_settings.h"

namespace weft::runtime {

// A serialized model.
struct Snapshot {
  std::string experiment;  // As text.
  std::string tensors;     // As safetensors.
};

// A trainer's model, as tournaments see it. Each method is collective within the trainer.
class Contestant {
 public:
  // Visits all state that the host keeps between steps.
  using HostState = std::function<void(const StateVisitor&)>;
  // Replaces the engine and the callbacks by new ones, in their initial state.
  using Rebuild = std::function<void(const Experiment&)>;

  Contestant(Job& job, HostState host, Rebuild rebuild)
      : job_(job), host_(std::move(host)), rebuild_(std::move(rebuild)) {}

  // What the exchange moves to another trainer.
  Snapshot Offer(const TournamentSettings& settings) const;
  void Adopt(Snapshot offer, const TournamentSettings& settings) const;
  // Adopts the offer and calls `keeps`. Unless that says so, it goes back to `before`, which must be its own present
  // `Offer`. Returns the answer of `keeps`.
  bool Try(Snapshot offer, Snapshot before, const TournamentSettings& settings, absl::FunctionRef<bool()> keeps) const;
  // Goes on as another experiment, with all state whose name and shape still fit.
  void Become(const Experiment& experiment) const;

 private:
  using Filter = absl::FunctionRef<bool(const std::string& name)>;

  std::string Capture(Filter takes) const;
  void Restore(std::string tensors) const;

  Job& job_;
  HostState host_;
  Rebuild rebuild_;
};

}  // namespace weft::runtime
