#include "runtime/cli/peak_rates.h"

#include <chrono>

#include "compiler/ir/ops.h"
#include "compiler/model/compile.h"

namespace weft::runtime {
namespace {

// The best rate of `operation` on square matrices, which grow until it takes long enough to fill the device.
double RateOf(Backend& backend, ir::Value (*operation)(ir::Value), int64_t (compiler::Plan::*work)() const) {
  constexpr int64_t kSmallest = 64, kLargest = 8192;
  constexpr double kEnoughSeconds = 0.004;
  constexpr int kRuns = 3;
  for (int64_t size = kSmallest;; size *= 2) {
    compiler::ProgramBuilder program;
    const ir::Type type = {ir::DType::kF32, {size, size}};
    program.Write({"peak/result", type}, operation(program.Read({"peak/operand", type})));
    compiler::Plan plan = compiler::CompileProgram(program.Finish(), {}, 1, backend.target());
    const auto amount = static_cast<double>((plan.*work)());
    const std::unique_ptr<Executable> executable = backend.Load(std::move(plan));
    std::chrono::duration<double> best = std::chrono::hours(1);
    for (int run = 0; run < kRuns; ++run) {
      const auto start = std::chrono::steady_clock::now();
      executable->Run();
      backend.Synchronize();
      best = std::min<decltype(best)>(best, std::chrono::steady_clock::now() - start);
    }
    if (best.count() >= kEnoughSeconds || size == kLargest) return amount / best.count();
  }
}

}  // namespace

PeakRates MeasurePeakRates(Backend& backend) {
  return {RateOf(
              backend, [](ir::Value x) { return x + 1; }, &compiler::Plan::BytesMoved),
          RateOf(backend, [](ir::Value x) { return ir::Dot(x, x, {{1}, {0}}); }, &compiler::Plan::Flops)};
}

}  // namespace weft::runtime
