#pragma once

#include "compiler/partition/multigrid/grid.h"

namespace weft::compiler {

// u[j + 1] = step(u[j], inputs[j], invariants) + forcing[j], for `length` steps. Positions are as in `Grid`.
struct TimeProblem {
  int64_t length;
  bool reverse;
  std::vector<ir::Function> steps;  // For each level, the finest first.
  Series initial;                   // At any one position.
  Series inputs, forcing;           // `forcing` may have no parts.
  ir::Values invariants;
  size_t averaged_from;  // A coarse step sees the mean of the inputs from this one on, and the earliest of the others.
};

struct TimeSolution {
  Grid grid;          // The finest.
  ir::Values inputs;  // Per step.
  Series before;      // The state that each step of the last sweep started from,
  Series after;       // and the one that it gave.
  ir::Value report;   // See `Opcode::kParallelScan`.
};

// Emits this rank's part in multigrid reduction in time (MGRIT), with a full approximation scheme and V-cycles.
TimeSolution SolveInTime(const TimeProblem& problem, const ir::Multigrid& settings, const TimeGroup& group);

}  // namespace weft::compiler
