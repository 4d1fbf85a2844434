#pragma once

#include <variant>

#include "runtime/cli/commands.h"
#include "runtime/cli/launch_command.h"
#include "runtime/cli/lbann_flags.h"

namespace weft::runtime {

struct Arguments {
  enum class Command { kTrain, kCheck, kPlan, kBench, kUpgrade, kLaunch, kPredict, kExport, kDraw, kSelftest, kImport };

  Command command = Command::kTrain;
  std::vector<std::filesystem::path> files;  // In the order of merging.
  LbannFlags lbann_flags;
  std::vector<std::string> overrides;
  RunOptions run;
  TrainOptions train;
  ModelOptions model;
  double watchdog_seconds = 1800;
  std::optional<int> compute_capability;
  int ranks = 1;
  PlanFormat format = PlanFormat::kText;
  bool asks_for_fp32 = false;
  bool profiles = false;
  std::string only;  // For `selftest`.
  UpgradeOptions upgrade;
  ImportOptions import;
  LaunchArguments launch;
};

// The arguments, or the status to exit with: 0 after help, 2 after bad usage. Prints only if `prints`.
std::variant<Arguments, int> ParseArguments(int argc, const char* const* argv, bool prints);

}  // namespace weft::runtime
