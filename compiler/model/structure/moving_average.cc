#include "compiler/model/structure/moving_average.h"

#include "compiler/ir/ops.h"
#include "proto/document.h"
#include "proto/ranges.h"

namespace weft::compiler {
namespace {

using namespace ir;

// The average's name while the program still calls the trained copy by the weights' name.
Variable AverageOf(const WeightsInfo& weights) { return {"average/" + weights.name, weights.type, weights.layout}; }

}  // namespace

void MarkAveragedWeights(const proto::Document& document, std::vector<WeightsInfo>& weights) {
  const lbann_data::Model& model = document.root.model();
  const lbann_data::Trainer& trainer = document.root.trainer();
  if (proto::InRange(model, "moving_average_decay", {0, 1 - 0x1p-53, "from 0 to below 1"}, document.sources) == 0)
    return;
  if (trainer.has_lbfgs() || trainer.averaging_case() != lbann_data::Trainer::AVERAGING_NOT_SET) {
    throw Error(document.sources.Of(model, "moving_average_decay"),
                trainer.has_lbfgs() ? "a moving average cannot be combined with lbfgs"
                                    : "a moving average cannot be combined with averaging over the ranks");
  }
  for (WeightsInfo& each : weights) each.is_averaged = each.FollowsGradients();
}

// Dividing by the sum of the steps' shares keeps the first weights from counting for all the steps before them.
void EmitMovingAverages(double decay, const std::vector<WeightsInfo>& weights, ProgramBuilder& program) {
  if (decay == 0) return;
  const Value steps = Cast(program.Read(variable::Step()), DType::kF64) + 1;
  const Value share = (1 - decay) / (1 - Pow(Like(steps, decay), steps));
  for (const WeightsInfo& each : weights) {
    if (!each.is_averaged) continue;
    const Value average = program.Read(AverageOf(each));
    program.Write(AverageOf(each),
                  average + Cast(share, each.type.dtype) * (program.Current(each.variable()) - average));
  }
}

Program OnTrainedCopies(Program program, const std::vector<WeightsInfo>& weights) {
  absl::flat_hash_map<std::string, Variable> renamed;
  for (const WeightsInfo& each : weights) {
    if (each.is_averaged)
      renamed.insert({{each.variable().name, each.trained()}, {AverageOf(each).name, each.variable()}});
  }
  for (std::vector<Variable>* variables : {&program.reads, &program.writes}) {
    for (Variable& each : *variables) {
      if (const auto found = renamed.find(each.name); found != renamed.end()) each = found->second;
    }
  }
  return program;
}

}  // namespace weft::compiler
