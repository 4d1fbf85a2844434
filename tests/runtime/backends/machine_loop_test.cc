#include "runtime/backends/cpu/nests/machine_loop.h"

#include <gmock/gmock.h>

#include <limits>

namespace weft::testing {
namespace {

using runtime::LoopInstruction;
using runtime::Stream;

constexpr double kUntouched = 77;

class MachineLoops : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!runtime::HasMachineLoops()) GTEST_SKIP() << "this processor has no AVX2";
  }
};

// On every pair of edge values. Their number is no multiple of a vector.
template <class T>
void ExpectFormulasExactly() {
  constexpr T kInfinity = std::numeric_limits<T>::infinity();
  const std::vector<T> edges = {0,         -T{0},      1,
                                -2.5,      T(0.1),     std::numeric_limits<T>::denorm_min(),
                                kInfinity, -kInfinity, std::numeric_limits<T>::quiet_NaN()};
  std::vector<T> a, b;
  for (const T edge : edges) {
    a.insert(a.end(), edges.size(), edge);
    b.insert(b.end(), edges.begin(), edges.end());
  }
  const T c = 3;
  for (const ir::ScalarOpInfo& info : ir::AllScalarOps()) {
    if (!runtime::MachineLoopsHave(info.op)) continue;
    std::vector<T> got(a.size() + 1, kUntouched);
    std::array<Stream, 4> streams = {{{a.data()}, {b.data()}, {&c}, {got.data()}}};
    runtime::CompileLoop({{LoopInstruction::kLoad},
                          {LoopInstruction::kLoad},
                          {LoopInstruction::kLoadOfLine},
                          {LoopInstruction::kApply, info.op, {0, info.arity > 1 ? 1 : -1, info.arity > 2 ? 2 : -1}},
                          {LoopInstruction::kStore, {}, {3, -1, -1}}},
                         std::is_same_v<T, double>)(streams.data(), 1, std::ssize(a));
    for (size_t i = 0; i < a.size(); ++i) {
      const auto want = static_cast<T>(ir::Evaluate(info.op, a[i], b[i], c));
      EXPECT_TRUE(std::isnan(want) ? std::isnan(got[i]) : got[i] == want && std::signbit(got[i]) == std::signbit(want))
          << info.name << " of " << a[i] << " and " << b[i] << " is " << got[i];
    }
    EXPECT_EQ(got.back(), kUntouched);
  }
}

TEST_F(MachineLoops, FollowEachFormulaExactly) {
  ExpectFormulasExactly<float>();
  ExpectFormulasExactly<double>();
}

TEST_F(MachineLoops, FoldEachLineUpToItsEnd) {
  const std::vector<float> lines = {-1, -2, -3, -1, -1, -1, -1, -1, -2, kUntouched, 2, 1, 1, 1, 1, 1, 1, 1, 4};
  for (const auto& [op, first, second] : {std::tuple(ir::ScalarOp::kAdd, -13, 13),
                                          {ir::ScalarOp::kMultiply, -12, 8},
                                          {ir::ScalarOp::kMax, -1, 4},
                                          {ir::ScalarOp::kMin, -3, 1}}) {
    std::array<float, 2> folds{};
    std::array<Stream, 2> streams = {{{lines.data(), 10 * sizeof(float)}, {folds.data(), sizeof(float)}}};
    runtime::CompileLoop({{LoopInstruction::kLoad}, {LoopInstruction::kFold, op, {0, -1, -1}}}, /*is_wide=*/false)(
        streams.data(), 2, 9);
    EXPECT_THAT(folds, ::testing::ElementsAre(first, second));
  }
}

// The lanes past the end hold 1 / 0, which must not count.
TEST_F(MachineLoops, StoreOnlyFiniteEntries) {
  const runtime::MachineLoop invert =
      runtime::CompileLoop({{LoopInstruction::kLoad},
                            {LoopInstruction::kApply, ir::ScalarOp::kReciprocal, {0, -1, -1}},
                            {LoopInstruction::kStoreFinite, {}, {1, -1, -1}}},
                           /*is_wide=*/true);
  for (size_t zero = 0; zero <= 6; ++zero) {
    std::vector<double> x(7, 2), got(7, kUntouched), want(7, 0.5);
    x[zero] = 0;
    want[zero] = want[6] = kUntouched;
    std::array<Stream, 2> streams = {{{x.data()}, {got.data()}}};
    invert(streams.data(), 1, 6);
    EXPECT_EQ(got, want);
    EXPECT_EQ(streams[1].met_non_finite, zero < 6);
  }
}

}  // namespace
}  // namespace weft::testing
