#pragma once

#include <variant>

#include "runtime/cli/commands.h"

namespace weft::runtime {

struct Arguments {
  enum class Command { kTrain, kCheck, kPlan, kBench };

  Command command = Command::kTrain;
  std::string file;
  std::vector<std::string> overrides;
  RunOptions run;
  int compute_capability = 90;
  int ranks = 1;
  PlanFormat format = PlanFormat::kText;
};

// The arguments, or the status to exit with: 0 after help, 2 after bad usage. Prints only if `prints`.
std::variant<Arguments, int> ParseArguments(int argc, const char* const* argv, bool prints);

}  // namespace weft::runtime
