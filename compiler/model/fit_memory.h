#pragma once

#include "compiler/plan/plan.h"

namespace weft::compiler {

// How a step is divided so that it needs less memory.
struct StepDivision {
  std::optional<int> parts{};  // Of a rank's samples. By default all go at once, or on a CPU in slices if that pays.
  bool cuts_scans = false;
};

// A plan whose steps are scheduled, but whose arena is not yet laid out.
struct Draft {
  Plan plan;
  int sharers = 1;  // The ranks among which weights, samples or time are split.
  bool splits_time = false;
};

// Nothing if the step cannot be divided like that.
using Drafter = absl::FunctionRef<std::optional<Draft>(const StepDivision&)>;

// The usual plan if it is within the limit. Otherwise the cheapest that is, or failing that the smallest.
Plan FitInMemory(Drafter draft, int64_t limit);

// In these, `step` is what to call the plan, as in "a test step".

// Throws `Error`, with the least limit that would do, if the plan and what other plans hold exceed this one.
void CheckWithinLimit(const Plan& plan, int64_t limit, const std::string& step, int64_t held_by_others = 0);

// What was done to fit the limit, and what that costs. Empty if nothing was.
std::string DescribeEconomies(const Plan& plan, int64_t limit, const std::string& step);

}  // namespace weft::compiler
