#pragma once

#include <chrono>

#include "compiler/request.h"
#include "runtime/training/job.h"

namespace weft::runtime {

// The commands that do not train. Each writes its result to standard output.

// Which plan `check` and `plan` describe.
struct PlanOptions {
  compiler::Target target;
  int ranks = 1;
};

enum class PlanFormat { kText, kJson, kPasses, kKernels };

void CheckCommand(const Experiment& experiment, const PlanOptions& options);
void PlanCommand(const Experiment& experiment, const PlanOptions& options, PlanFormat format);
// `start` is when set-up began.
void BenchCommand(Job& job, std::chrono::steady_clock::time_point start, bool as_json);

// "1.5 MiB".
std::string FormatBytes(int64_t bytes);

}  // namespace weft::runtime
