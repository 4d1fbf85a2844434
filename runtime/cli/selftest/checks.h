#pragma once

#include <functional>

#include "runtime/cli/selftest/step_check.h"

namespace weft::selftest {

// One line of the self-test: a step that the device and the reference backend both run.
struct Check {
  std::string group, name;
  Precision precision = Precision::kFp32;
  bool plain_kernels = false;
  std::string arithmetic{};  // The precision, as shown to the user.
  std::function<compiler::Plan(const compiler::Target&)> compile{};
  std::function<Arrays(const compiler::Program&)> reads{};
  double tolerance = 0;
  bool measures_changes = false;
  std::string obstacle{};  // Why it cannot run; empty if it can.
};

// In the order of their options, so that each backend is opened once.
std::vector<Check> AllChecks(const compiler::Mesh& mesh, bool is_gpu);

}  // namespace weft::selftest
