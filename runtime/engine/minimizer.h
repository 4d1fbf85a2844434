#pragma once

#include "compiler/model/structure/lbfgs_settings.h"
#include "runtime/engine/engine.h"
#include "runtime/lbfgs/solver.h"
#include "weft/lbfgs.h"

namespace weft::runtime {

// The mini-batches whose mean objective is minimized.
struct FullBatch {
  int64_t count;
  // They are asked for in order. Each is the same for the same draw, and must stay valid until the next call.
  std::function<Batch(int64_t draw, int64_t index)> at;
};

// Runs L-BFGS on an engine's weights. The device evaluates the objective, and the host of every rank holds all vectors.
class Minimizer {
 public:
  // Does not communicate. Throws `Error` if the settings do not suit the weights.
  Minimizer(Engine& engine, compiler::LbfgsSettings settings);

  // Collective. Takes one step, unless it finds a reason to end, and returns whether it has.
  bool Iterate(const FullBatch& batches);
  // Counts from 0 again, for an objective that may have changed. The history stays, unless the weights have changed.
  void BeginAgain();

  LbfgsResult result() const;
  bool HasEnded() const { return result().ending != LbfgsEnding::kUnfinished; }
  // The objective and the metrics at the present weights, once `Iterate` has been called.
  const PassResult& pass_result() const { return pass_result_; }
  void VisitState(const StateVisitor& visit);

 private:
  using Point = LbfgsSolver::Point;

  void Arrive(const FullBatch& batches, int64_t draw);
  PassResult Evaluate(const FullBatch& batches, Point& point);
  PassResult Sum(const FullBatch& batches, int64_t begin, int64_t end, std::vector<double>& gradient);
  SharedError TraceBadStart(const FullBatch& batches);
  std::vector<double> ReadAll(Variable (compiler::WeightsInfo::*variable)() const);
  void WriteWeights(std::span<const double> x);

  Engine& engine_;
  compiler::LbfgsSettings settings_;
  std::vector<const compiler::WeightsInfo*> trained_;
  LbfgsSolver solver_;
  PassResult pass_result_;
  bool is_evaluated_ = false;  // Whether the solver's point has a gradient, which checkpoints leave out.

  // How far it has come. The ending follows from these and the settings, which a restart may change.
  struct Standing {
    int64_t iterations = 0, evaluations = 0, draw = -1;
    double largest_gradient = INFINITY, last_change = INFINITY;
    bool is_stuck = false;
  } standing_;
};

// As in a results file: "max_iterations" and so on.
const char* NameOf(LbfgsEnding ending);

}  // namespace weft::runtime
