#include "runtime/cli/selftest/step_check.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/counter_random.h"
#include "compiler/model/compile.h"
#include "proto/document.h"
#include "runtime/backends/devices.h"
#include "runtime/engine/initializers.h"

namespace weft::selftest {
namespace {

std::vector<double> Initial(const compiler::WeightsInfo& weights, const Experiment& experiment) {
  return runtime::InitialValues(weights, 1, DocumentOf(experiment).sources);
}

double LargestFinite(const std::vector<double>& values) {
  double largest = 0;
  for (const double value : values) largest = std::max(largest, std::isfinite(value) ? std::abs(value) : 0);
  return largest;
}

double Distance(const std::vector<double>& a, const std::vector<double>& b) {
  return std::sqrt(std::inner_product(a.begin(), a.end(), b.begin(), 0.0, std::plus(),
                                      [](double x, double y) { return (x - y) * (x - y); }));
}

std::vector<std::string> MismatchesOfChanges(const StepCheck& check, const Arrays& got) {
  const compiler::Program& program = check.plan.program;
  std::vector<double> changes;
  double of_weights = 0;
  for (size_t i = 0; i < got.size(); ++i) {
    const auto read = std::ranges::find(program.reads, program.writes[i].name, &compiler::Variable::name);
    changes.push_back(Distance(check.reads.at(read - program.reads.begin()), check.want[i]));
    if (read->name.starts_with(compiler::variable::Weights(""))) of_weights = std::max(of_weights, changes.back());
  }
  constexpr double kLeastShare = 1e-3;  // Some gradients are zero but for the rounding of others.
  std::vector<std::string> mismatches;
  for (size_t i = 0; i < got.size(); ++i) {
    const double error = Distance(got[i], check.want[i]), scale = std::max(changes[i], kLeastShare * of_weights);
    if (error != 0 && !(error / scale <= check.tolerance))
      mismatches.push_back(absl::StrCat(program.writes[i].name, ": off by ", error / scale, " of its change"));
  }
  return mismatches;
}

std::vector<std::string> MismatchesOfValues(const StepCheck& check, const Arrays& got) {
  std::vector<std::string> mismatches;
  for (size_t i = 0; i < got.size(); ++i) {
    if (const std::optional<std::string> mismatch =
            Mismatch(got[i], check.want[i], check.tolerance, LeastScale(check.want[i], check.want)))
      mismatches.push_back(check.plan.program.writes[i].name + ": " + *mismatch);
  }
  return mismatches;
}

}  // namespace

std::vector<double> RandomValues(uint64_t key, int64_t count, double low, double high) {
  std::vector<double> values(count);
  for (int64_t i = 0; i < count; ++i) values[i] = static_cast<float>(low + (high - low) * RandomUniform(key, i));
  return values;
}

Arrays RandomArguments(uint64_t key, const std::vector<compiler::Variable>& parameters, double low, double high) {
  Arrays arguments;
  for (const compiler::Variable& parameter : parameters) {
    arguments.push_back(RandomValues(Mix(key, arguments.size()), ir::ElementCount(parameter.type.dims), low, high));
  }
  return arguments;
}

std::optional<std::string> Mismatch(const std::vector<double>& got, const std::vector<double>& want, double tolerance,
                                    double least_scale) {
  if (got.size() != want.size()) return absl::StrCat("it has ", got.size(), " entries, not ", want.size());
  const double scale = std::max(least_scale, LargestFinite(want));
  for (size_t i = 0; i < got.size(); ++i) {
    if (got[i] == want[i] || std::abs(got[i] - want[i]) <= tolerance * scale ||
        (std::isnan(got[i]) && std::isnan(want[i])))
      continue;
    return absl::StrCat("entry ", i, " is ", got[i], ", off by ", got[i] - want[i], " from ", want[i]);
  }
  return std::nullopt;
}

double LeastScale(const std::vector<double>& want, const Arrays& all) {
  constexpr double kRounding = 1e-7;
  double others = 0;
  for (const std::vector<double>& values : all) others = std::max(others, std::min(1.0, LargestFinite(values)));
  return LargestFinite(want) < kRounding * others ? others : 0;
}

compiler::Program ProgramOf(ir::Function function, const ir::Layout& layout) {
  const auto variables = [&](const std::vector<ir::ValueId>& values, const char* prefix) {
    std::vector<compiler::Variable> named;
    named.reserve(values.size());
    for (const ir::ValueId value : values)
      named.push_back({absl::StrCat(prefix, named.size()), function.type(value), layout});
    return named;
  };
  compiler::Program program = {{}, variables(function.parameters(), "in"), variables(function.results(), "out")};
  program.function = std::move(function);
  return program;
}

compiler::Plan PlanOf(const ModelCase& model, const compiler::Target& target, const compiler::Mesh& mesh) {
  const compiler::Request request = {
      .data = {.samples = model.dims},
      .batch_size = model.batch_size,
      .mesh = mesh,
      .constant_values = [&](const compiler::WeightsInfo& weights) { return Initial(weights, model.experiment); }};
  return compiler::Compile(model.experiment, request, target, [](const char*, const ir::Function&) {});
}

Arrays FirstReads(const ModelCase& model, const compiler::Program& step, const compiler::Mesh& mesh) {
  const compiler::ModelSummary summary = compiler::Summarize(model.experiment, {.samples = model.dims});
  Arrays reads;
  for (const compiler::Variable& read : step.ConcreteReads()) {
    const int64_t count = ir::ElementCount(read.type.dims);
    const auto weights =
        std::ranges::find(summary.weights, read.name, [](const auto& info) { return info.variable().name; });
    if (weights != summary.weights.end()) {
      reads.push_back(Initial(*weights, model.experiment));
    } else if (read.name.starts_with(compiler::variable::Input(""))) {
      reads.push_back(RandomValues(9 + mesh.rank, count));
    } else {
      reads.emplace_back(count, read.name == compiler::variable::LearningRates(0, summary.dtype).name ? 1.0 : 0.0);
    }
  }
  return reads;
}

Arrays RunOn(runtime::Backend& backend, runtime::Executable& executable, const compiler::Program& program,
             const Arrays& reads) {
  const std::vector<compiler::Variable> parameters = program.ConcreteReads(), results = program.ConcreteWrites();
  // Overwrite the results, so that stale values from an earlier run cannot pass the check.
  for (const compiler::Variable& result : results)
    backend.Write(result,
                  std::vector(ir::ElementCount(result.type.dims), ir::IsFloat(result.type.dtype) ? std::nan("") : 1));
  for (size_t i = 0; i < reads.size(); ++i) backend.Write(parameters[i], reads[i]);
  executable.Run();
  Arrays writes;
  for (const compiler::Variable& result : results) writes.push_back(backend.Read(result));
  return writes;
}

Arrays RunOnReference(const compiler::Plan& plan, const Arrays& reads, const runtime::Communicator& ranks) {
  const std::unique_ptr<runtime::Backend> reference = runtime::MakeReferenceBackend(ranks);
  return RunOn(*reference, *reference->Load(plan), plan.program, reads);
}

std::vector<std::string> Mismatches(const StepCheck& check, runtime::Backend& backend,
                                    runtime::Executable& executable) {
  std::vector<std::string> mismatches;
  for (int run = 0; run < 2; ++run) {
    const Arrays got = RunOn(backend, executable, check.plan.program, check.reads);
    if (mismatches.empty())
      mismatches = (check.measures_changes ? MismatchesOfChanges : MismatchesOfValues)(check, got);
  }
  return mismatches;
}

}  // namespace weft::selftest
