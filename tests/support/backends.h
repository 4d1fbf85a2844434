#pragma once

#include <gmock/gmock.h>

#include <array>
#include <string>
#include <vector>

#include "runtime/cli/selftest/step_check.h"

namespace weft {

std::ostream& operator<<(std::ostream& out, Device device);

namespace testing {

using selftest::Arrays;
using selftest::Mismatch;
using selftest::ProgramOf;
using selftest::RandomArguments;
using selftest::RandomValues;

inline constexpr std::array kAllDevices = {Device::kReference, Device::kCpu, Device::kCuda};
inline constexpr std::array kOptimizedDevices = {Device::kCpu, Device::kCuda};

// One test body for every device. A missing GPU is a reported skip, not a pass.
class DeviceTest : public ::testing::TestWithParam<Device> {
 protected:
  void SetUp() override {
    if (GetParam() == Device::kCuda && runtime::WhyNoCuda()) GTEST_SKIP() << *runtime::WhyNoCuda();
  }
};

// Compiles a function through the whole back half of the pipeline, verifying each pass, and runs it on one rank.
class FunctionRunner {
 public:
  FunctionRunner(ir::Function function, Device device, int64_t batch_size = 1);

  const std::vector<compiler::Variable>& parameters() const { return parameters_; }
  Arrays operator()(const Arrays& arguments);

 private:
  runtime::Communicator communicator_{std::nullopt};
  std::unique_ptr<runtime::Backend> backend_;
  std::vector<compiler::Variable> parameters_, results_;
  std::unique_ptr<runtime::Executable> executable_;
};

MATCHER_P2(ArrayNear, want, tolerance, "") {  // NOLINT: the names are GoogleMock's.
  const std::optional<std::string> mismatch = Mismatch(arg, want, tolerance);
  *result_listener << mismatch.value_or("");
  return !mismatch;
}

// For values that are left over from terms of about the size `scale`, which may cancel.
MATCHER_P3(ArrayNearAtScale, want, tolerance, scale, "") {  // NOLINT
  const std::optional<std::string> mismatch = Mismatch(arg, want, tolerance, scale);
  *result_listener << mismatch.value_or("");
  return !mismatch;
}

}  // namespace testing
}  // namespace weft
