#pragma once

#include "compiler/model/structure/topology.h"
#include "proto/experiment_parts.h"
#include "weft/experiment.h"

namespace weft::compiler {

// How ranks that each train a replica of the model keep those together: a periodic schedule of mixing matrices. What
// one step does is its phase, and each phase is a plan of its own.
class Averaging {
 public:
  // Any other phase is a round of the topology, or a level.
  static constexpr int kAlone = -1;   // Nothing is sent.
  static constexpr int kWarmUp = -2;  // The gradients are summed.

  // Nothing if the experiment has no averaging, or there is no second rank. Throws `Error` for settings that cannot
  // work. Without a mesh it checks what does not depend on the ranks.
  static std::optional<Averaging> Read(const proto::Document& document, const std::optional<Mesh>& mesh);

  // Steps count from 1.
  int PhaseOf(int64_t step) const;
  // All phases that occur, ending with the one that sends the most.
  std::vector<int> Phases() const;
  // The steps of all rounds of the topology, or the longest period.
  int64_t cycle() const;
  // Whether the ranks may wait for each other after this step without losing what the method is for.
  bool MeetsAfter(int64_t step) const;

  bool adapts_with_combine() const { return adapts_with_combine_; }
  ir::Value Average(ir::Value x, int phase) const;

 private:
  struct Level {
    int64_t period;
    ir::Dims groups;  // As in `ir::AllReduceAttr`.
  };

  Mesh mesh_;
  std::optional<Topology> topology_;
  int64_t steps_per_round_ = 1;
  bool adapts_with_combine_ = false;
  std::vector<Level> levels_;
  int64_t warm_up_ = 0;
};

}  // namespace weft::compiler
