#pragma once

#include <gmock/gmock.h>

#include <set>
#include <thread>

#include "compiler/plan/plan.h"
#include "runtime/backends/cuda/device/nvrtc.h"

namespace weft::testing {

// Generated kernels must compile, which needs NVRTC but no GPU.
class Nvrtc : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!runtime::HasNvrtc()) GTEST_SKIP() << "this weft was built without CUDA";
  }

  void Collect(const compiler::Plan& plan) { sources_.insert(plan.kernel_sources.begin(), plan.kernel_sources.end()); }

  void ExpectAllToCompile(const std::vector<int>& architectures) const {
    ASSERT_FALSE(sources_.empty());
    for (const int architecture : architectures) {
      const auto kernels =
          runtime::CompileKernels({sources_.begin(), sources_.end()}, architecture,
                                  static_cast<int>(std::thread::hardware_concurrency()), runtime::DiskCache(""));
      for (const auto& [cubin, error] : kernels) EXPECT_TRUE(cubin.starts_with("\177ELF")) << error;
      std::cout << sources_.size() << " kernels compiled for sm_" << architecture << "\n";
    }
  }

 private:
  std::set<std::string> sources_;
};

}  // namespace weft::testing
