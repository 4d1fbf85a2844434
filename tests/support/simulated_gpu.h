#pragma once

#include "tests/support/backends.h"

namespace weft::testing {

using selftest::StepCheck;

// Sets an environment variable for as long as it lives.
class ScopedVariable {
 public:
  ScopedVariable(std::string name, const std::string& value);
  ScopedVariable(const ScopedVariable&) = delete;
  ScopedVariable& operator=(const ScopedVariable&) = delete;
  ~ScopedVariable();

 private:
  std::string name_;
  std::optional<std::string> before_;
};

// For tests that need scripts/with-simulated-gpu. Elsewhere they are a reported skip.
class SimulatedGpu : public ::testing::Test {
 protected:
  void SetUp() override;

  // Runs each plan on a GPU like its target: with the first candidate of each step, with the fastest, which the kernels
  // whose source has the text `favorite` are made, and with the plain ones. No candidate may be rejected. An empty
  // `want` is the reference's.
  static void ExpectToMatch(std::vector<StepCheck> checks, const std::string& favorite = "load_and_acquire");
};

}  // namespace weft::testing
