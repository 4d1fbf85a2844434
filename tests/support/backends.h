#pragma once

#include <gmock/gmock.h>

#include <array>
#include <string>
#include <vector>

#include "compiler/program.h"
#include "runtime/backends/backend.h"

namespace weft {

std::ostream& operator<<(std::ostream& out, Device device);

namespace testing {

using Arrays = std::vector<std::vector<double>>;

inline constexpr std::array kAllDevices = {Device::kReference, Device::kCpu, Device::kCuda};
inline constexpr std::array kOptimizedDevices = {Device::kCpu, Device::kCuda};

// One test body for every device. A missing GPU is a reported skip, not a pass.
class DeviceTest : public ::testing::TestWithParam<Device> {
 protected:
  void SetUp() override {
    if (GetParam() == Device::kCuda && runtime::WhyNoCuda()) GTEST_SKIP() << *runtime::WhyNoCuda();
  }
};

// The function's parameters become the variables in0, in1, ..., and its results out0, out1, ...
compiler::Program ProgramOf(ir::Function function);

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

// Values in [low, high) that f32 holds exactly.
std::vector<double> RandomValues(uint64_t key, int64_t count, double low = -1, double high = 1);
Arrays RandomArguments(uint64_t key, const std::vector<compiler::Variable>& parameters, double low = -1,
                       double high = 1);

// Nothing if each entry is within `tolerance` times the largest finite magnitude in `want`, or times 1 if that is less.
std::optional<std::string> Mismatch(const std::vector<double>& got, const std::vector<double>& want, double tolerance);

MATCHER_P2(ArrayNear, want, tolerance, "") {  // NOLINT: the names are GoogleMock's.
  const std::optional<std::string> mismatch = Mismatch(arg, want, tolerance);
  *result_listener << mismatch.value_or("");
  return !mismatch;
}

}  // namespace testing
}  // namespace weft
