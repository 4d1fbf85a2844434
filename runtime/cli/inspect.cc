#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>
#include <nlohmann/json.hpp>

#include "base/spelling.h"
#include "compiler/ir/text.h"
#include "compiler/model/compile.h"
#include "compiler/model/fit_memory.h"
#include "compiler/model/training/optimizers.h"
#include "proto/document.h"
#include "runtime/cli/commands.h"
#include "runtime/cli/text_table.h"
#include "runtime/engine/initializers.h"
#include "runtime/engine/weights_layout.h"
#include "runtime/formats/column_features.h"
#include "runtime/training/callbacks/registry.h"
#include "runtime/training/futile_runs.h"

namespace weft::runtime {
namespace {

// Rank 0's training step, or its test step if there is nothing to train on.
compiler::Request FirstStep(const Experiment& experiment, const Workload& workload, const PlanOptions& options) {
  const Mode mode = workload.FirstMode();
  compiler::Request request = {
      workload.dims(), mode, PurposeOf(mode), workload.BatchingOf(mode)->batch_size, {options.ranks, 0}};
  request.constant_values = [&](const compiler::WeightsInfo& weights) {
    return InitialValues(weights, SeedOf(experiment), DocumentOf(experiment).sources);
  };
  request.memory_limit = options.memory_limit.value_or(compiler::kNoMemoryLimit);
  return request;
}

compiler::Plan CompileWithinLimit(const Experiment& experiment, const compiler::Request& request,
                                  const compiler::Target& target, const compiler::PassObserver& observer = {}) {
  compiler::Plan plan = compiler::Compile(experiment, request, target, observer);
  const std::string step = absl::StrCat("a ", NameOf(request.mode), " step");
  compiler::CheckWithinLimit(plan, request.memory_limit, step);
  if (const std::string economies = compiler::DescribeEconomies(plan, request.memory_limit, step); !economies.empty())
    std::cerr << "notice: " << economies << "\n";
  return plan;
}

// A slice into many equal pieces is shown once, with their number.
std::string FormatOutputs(const std::vector<ir::Dims>& outputs) {
  if (outputs.size() > 1 && std::ranges::count(outputs, outputs[0]) == std::ssize(outputs)) {
    return absl::StrFormat("%d x %s", outputs.size(), ir::ToString(outputs[0]));
  }
  return absl::StrJoin(outputs, " ", [](std::string* out, const ir::Dims& dims) { *out += ir::ToString(dims); });
}

std::string FormatColumns(const std::vector<TableColumn>& columns) {
  std::vector<TableRow> rows = {{"Column", "Features", "Read as"}};
  size_t first = 0;
  for (const TableColumn& column : columns) {
    const size_t count = FeatureCount(column);
    const std::string places = count > 1    ? absl::StrCat(first, "-", first + count - 1)
                               : count == 1 ? absl::StrCat(first)
                                            : "";
    rows.push_back({Quoted(column.name), places, Describe(column)});
    first += count;
  }
  return FormatTable(rows);
}

}  // namespace

void CheckCommand(const Experiment& experiment, const PlanOptions& options) {
  const proto::Document& document = DocumentOf(experiment);
  const Workload workload(experiment);
  const compiler::ModelSummary summary = compiler::Summarize(experiment, workload.dims(), true, {options.ranks});
  const CheckedCallbacks callbacks = ReadCallbacks(document, summary, workload);
  CheckPythonMetrics(experiment);
  RefuseFutileRun(document, summary, workload);
  const compiler::Request request = FirstStep(experiment, workload, options);
  const compiler::Plan plan = CompileWithinLimit(experiment, request, options.target);

  std::vector<TableRow> layers = {{"Layer", "Type", "Output"}}, weights = {{"Weights", "Shape", "Trained"}};
  for (const compiler::LayerInfo& layer : summary.layers)
    layers.push_back({layer.name, layer.type, FormatOutputs(layer.outputs)});
  const std::set unreached(plan.weights_without_gradient.begin(), plan.weights_without_gradient.end());
  int64_t parameters = 0, trained = 0;
  for (const compiler::WeightsInfo& info : summary.weights) {
    if (info.initializer->has_numpy_initializer()) InitialValues(info, 0, document.sources);
    compiler::InitialLearningRate(info, document.sources);
    const bool is_unreached = unreached.contains(info.name), learns = info.IsTrained() && !is_unreached;
    weights.push_back({info.name, ir::ToString(UserDims(info)), is_unreached ? "no gradient" : learns ? "yes" : "no"});
    parameters += ir::ElementCount(info.type.dims);
    trained += learns ? ir::ElementCount(info.type.dims) : 0;
  }
  for (const std::string& notice : workload.data().notices) std::cerr << notice << "\n";
  for (const std::string& warning : summary.warnings) std::cerr << warning << "\n";
  for (const std::string& message : callbacks.messages) std::cerr << message << "\n";
  std::cerr << WarningOfUnreachedWeights(plan.weights_without_gradient, summary);
  if (const auto& columns = workload.data().preprocessing.columns; !ArePlain(columns))
    std::cout << FormatColumns(columns) << "\n";
  std::cout << FormatTable(layers) << "\n";
  if (!summary.weights.empty()) std::cout << FormatTable(weights) << "\n";
  std::cout << absl::StrFormat(
      "Parameters: %d, of which %d are trained\nMemory: %s per rank on %s, for a mini-batch of %d\n", parameters,
      trained, FormatBytes(plan.PeakBytes()), options.target.backend == compiler::Backend::kCuda ? "cuda" : "cpu",
      request.batch_size);
  if (summary.mesh.IsNamed()) std::cout << "Mesh: " << summary.mesh.ToString() << "\n";
}

void PlanCommand(const Experiment& experiment, const PlanOptions& options, PlanFormat format) {
  compiler::PassObserver observer;
  if (format == PlanFormat::kPasses) {
    observer = [](const char* pass, const ir::Function& function) {
      std::cout << "# After: " << pass << "\n" << ir::ToText(function) << "\n";
    };
  }
  const compiler::Plan plan =
      CompileWithinLimit(experiment, FirstStep(experiment, Workload(experiment), options), options.target, observer);
  if (format == PlanFormat::kKernels) {
    std::cout << absl::StrJoin(plan.kernel_sources, "\n// ----\n\n");
  } else if (format == PlanFormat::kJson) {
    std::vector<int64_t> scans;
    for (const compiler::Step& step : plan.steps) {
      if (const auto* loop = std::get_if<compiler::Loop>(&step.work)) scans.push_back(loop->count);
    }
    std::cout << nlohmann::json{{"launches", plan.CountLaunches()},
                                {"distinct_kernels", plan.CountKernels()},
                                {"peak_bytes", plan.PeakBytes()},
                                {"bytes_moved", plan.BytesMoved()},
                                {"fused_launches", plan.CountLaunches() - plan.LaunchesSavedByEpilogues()},
                                {"fused_bytes_moved", plan.BytesMoved() - plan.BytesSavedByEpilogues()},
                                {"flops", plan.Flops()},
                                {"bytes_sent", plan.BytesSent({options.ranks})},
                                {"parts", plan.economies.parts},
                                {"repeated_operations", plan.economies.repeated_steps},
                                {"extra_work", plan.economies.extra_effort},
                                {"scan_lengths", scans}}
              << "\n";
  } else {
    std::cout << ToText(plan);
  }
}

}  // namespace weft::runtime
