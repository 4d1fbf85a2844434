#pragma once

#include "runtime/backends/backend.h"
#include "runtime/cli/selftest/model_cases.h"

// Comparing one run of a plan with the reference backend's.
namespace weft::selftest {

using Arrays = std::vector<std::vector<double>>;

// Values in [low, high) that f32 holds exactly.
std::vector<double> RandomValues(uint64_t key, int64_t count, double low = -1, double high = 1);
Arrays RandomArguments(uint64_t key, const std::vector<compiler::Variable>& parameters, double low = -1,
                       double high = 1);

// Nothing if each entry is within `tolerance` times the largest finite magnitude in `want`. Values that are left over
// from terms that cancel need the size of those terms as `least_scale`.
std::optional<std::string> Mismatch(const std::vector<double>& got, const std::vector<double>& want, double tolerance,
                                    double least_scale = 0);

// The `least_scale` for one of a computation's results: 0, unless the result is only rounding noise from the others.
double LeastScale(const std::vector<double>& want, const Arrays& all);

// The function's parameters become the variables in0, in1, ..., and its results out0, out1, ...
compiler::Program ProgramOf(ir::Function function, const ir::Layout& layout = {});
// A training step, with each pass verified.
compiler::Plan PlanOf(const ModelCase& model, const compiler::Target& target, const compiler::Mesh& mesh = {});
// The initial weights and a random mini-batch.
Arrays FirstReads(const ModelCase& model, const compiler::Program& step, const compiler::Mesh& mesh = {});

// Returns what the program writes. Collective, if it has collectives.
Arrays RunOn(runtime::Backend& backend, runtime::Executable& executable, const compiler::Program& program,
             const Arrays& reads);
Arrays RunOnReference(const compiler::Plan& plan, const Arrays& reads, const runtime::Communicator& ranks);

struct StepCheck {
  std::string name;
  compiler::Plan plan;
  Arrays reads;
  Arrays want{};
  double tolerance = 1e-4;
  // The tolerance is then a share of the Euclidean length of what the step changes in each variable.
  bool measures_changes = false;
};

// The variables that mismatch, each with its error. Runs twice, because a GPU replays a graph the second time.
std::vector<std::string> Mismatches(const StepCheck& check, runtime::Backend& backend, runtime::Executable& executable);

}  // namespace weft::selftest
