#pragma once

#include <chrono>
#include <filesystem>

#include "compiler/ir/target.h"
#include "runtime/training/job.h"
#include "weft/derivative_kind.h"
#include "weft/import.h"

namespace weft::runtime {

// Each command writes its result to standard output.

struct TrainOptions {
  std::string stop_file = "weft.stop";
  std::string results;        // A JSON file for the objective and the metrics of every pass.
  std::string weights;        // A safetensors file for the final weights.
  bool keeps_weights = true;  // Saves them under weft-runs/ if nothing else does.
};

// What `predict`, `export` and `draw` take beside the experiment.
struct ModelOptions {
  std::string weights;  // By default what the experiment's load_model names.
  std::vector<RenameRule> rules;
  std::vector<std::string> layers;
  std::vector<DerivativeKind> derivatives;
  std::string input, output;
  std::vector<int64_t> dims;  // Of a sample, for `export`.
  bool unfolds = false;       // For `draw`.
};

// Which plan `check` and `plan` describe.
struct PlanOptions {
  compiler::Target target;
  int ranks = 1;
  std::optional<int64_t> memory_limit{};
};

enum class PlanFormat { kText, kJson, kPasses, kKernels };

// Where `upgrade` writes; by default to standard output.
struct UpgradeOptions {
  std::string output;
  bool in_place = false;
};

// Of weft and its libraries, on several lines.
std::string VersionText();

// Returns the status to exit with.
int TrainCommand(Job& job, const TrainOptions& options);
void CheckCommand(const Experiment& experiment, const PlanOptions& options);
void PlanCommand(const Experiment& experiment, const PlanOptions& options, PlanFormat format);
// `start` is the time at which set-up began.
void BenchCommand(Job& job, std::chrono::steady_clock::time_point start, bool as_json, bool profiles);
void PredictCommand(const Experiment& experiment, const ModelOptions& options, const RunOptions& run);
void ExportCommand(const Experiment& experiment, const ModelOptions& options, const RunOptions& run);
void DrawCommand(const Experiment& experiment, const ModelOptions& options);
// Collective. Runs the checks that have `only` in their group, name or precision, and throws if one fails.
void SelftestCommand(const RunOptions& options, const std::string& only, bool as_json);
void ImportCommand(const std::filesystem::path& model, const ImportOptions& options,
                   const std::filesystem::path& directory);
// Several files are allowed only with `in_place`.
void UpgradeCommand(const std::vector<std::filesystem::path>& files, const UpgradeOptions& options);

}  // namespace weft::runtime
