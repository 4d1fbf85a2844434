#include "tests/support/simulated_gpu.h"

#include <cstdlib>

namespace weft::testing {

ScopedVariable::ScopedVariable(std::string name, const std::string& value) : name_(std::move(name)) {
  if (const char* before = std::getenv(name_.c_str())) before_ = before;
  setenv(name_.c_str(), value.c_str(), 1);
}

ScopedVariable::~ScopedVariable() { before_ ? setenv(name_.c_str(), before_->c_str(), 1) : unsetenv(name_.c_str()); }

void SimulatedGpu::SetUp() {
  const runtime::Communicator alone(std::nullopt);
  if (runtime::WhyNoCuda() ||
      !runtime::MakeBackend({.device = Device::kCuda}, alone)->Description().starts_with("cuda (Simulated"))
    GTEST_SKIP() << "it needs scripts/with-simulated-gpu";
}

void SimulatedGpu::ExpectToMatch(std::vector<StepCheck> checks, const std::string& favorite) {
  const runtime::Communicator alone(std::nullopt);
  const ScopedVariable favorites_win("WEFT_SIM_FAST", favorite);
  for (StepCheck& check : checks) {
    if (check.want.empty()) check.want = selftest::RunOnReference(check.plan, check.reads, alone);
    const compiler::Target& target = check.plan.target;
    const ScopedVariable architecture("WEFT_SIM_ARCH", std::to_string(target.compute_capability)),
        multiprocessors("WEFT_SIM_MULTIPROCESSORS", std::to_string(target.multiprocessors));
    for (const std::string way : {"first", "fastest", "plain"}) {
      if (way == "plain" && check.plan.program.function.Has(ir::Opcode::kAttention)) continue;
      SCOPED_TRACE(check.name + ", " + way);
      const auto backend = runtime::MakeBackend({.device = Device::kCuda,
                                                 .deterministic = way != "fastest",
                                                 .precision = target.precision,
                                                 .plain_kernels = way == "plain"},
                                                alone, runtime::Verification::kFresh);
      const auto executable = backend->Load(check.plan);
      EXPECT_EQ(runtime::WarningsFor(backend->ShareRejections()), "");
      EXPECT_THAT(Mismatches(check, *backend, *executable), ::testing::IsEmpty());
    }
  }
}

}  // namespace weft::testing
