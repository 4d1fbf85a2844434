#include "runtime/backends/cpu/kernels/vector_math.h"

#include <gmock/gmock.h>

#include <limits>

namespace weft::testing {
namespace {

// Against each operation's formula in double, at the edges of its domain too.
template <class T>
void ExpectFormulasWithin(T tolerance) {
  std::vector<T> a = {std::numeric_limits<T>::quiet_NaN()};
  for (const double size : {0.0, 1e-30, 1e-7, 1e-3, 0.02, 0.3,  0.49999997, 0.5,   0.75,  0.999, 0.9999999, 1.0,
                            2.5, 19.0,  21.0, 39.0, 41.0, 80.0, 200.0,      709.0, 712.0, 5e4,   1e30,      HUGE_VAL})
    a.insert(a.end(), {static_cast<T>(size), static_cast<T>(-size)});
  const std::vector<T> b(a.size(), 0.25), c(a.size(), -3);
  for (const ir::ScalarOpInfo& info : ir::AllScalarOps()) {
    const runtime::BlockFunction function = runtime::Vectorized(info.op, std::is_same_v<T, double>);
    if (function == nullptr) continue;
    std::vector<T> got(a.size());
    function(a.data(), b.data(), c.data(), got.data(), std::ssize(a));
    for (size_t i = 0; i < a.size(); ++i) {
      const auto want = static_cast<T>(ir::Evaluate(info.op, a[i], b[i], c[i]));
      const T error = std::isfinite(want) ? tolerance * std::abs(want) : 0;
      EXPECT_THAT(double{got[i]}, ::testing::NanSensitiveDoubleNear(want, error)) << info.name << " of " << a[i];
    }
  }
}

TEST(VectorMath, FollowsEachFormulaInBothWidths) {
  ExpectFormulasWithin(1e-6F);
  ExpectFormulasWithin(2e-15);
}

TEST(VectorMath, TheErrorFunctionOfFloatsIsRightToTheLastPlaces) {
  const runtime::BlockFunction erf = runtime::Vectorized(ir::ScalarOp::kErf, /*is_wide=*/false);
  if (erf == nullptr) GTEST_SKIP() << "this processor has no vector form of it";
  std::vector<float> x(10'240), y(x.size());
  for (size_t i = 0; i < x.size(); ++i) x[i] = static_cast<float>(i) / 1024 - 5;
  erf(x.data(), x.data(), x.data(), y.data(), std::ssize(x));
  for (size_t i = 0; i < x.size(); ++i)
    ASSERT_NEAR(y[i], std::erf(double{x[i]}), 0x1p-23 * std::abs(std::erf(x[i]))) << x[i];
}

TEST(VectorMath, DrawsFollowTheirFormulaInOneStreamOrSeveral) {
  constexpr int kCount = 37;
  for (const int streams : {1, 2}) {
    std::vector<double> steps(kCount, -5), names(kCount), counters(kCount), got(kCount);
    for (int i = 0; i < kCount; ++i) names[i] = 0x1p51 + i % streams, counters[i] = i * (0x1p46 + 1);
    runtime::DrawUniform(steps.data(), names.data(), counters.data(), got.data(), kCount);
    for (int i = 0; i < kCount; ++i)
      EXPECT_EQ(got[i], ir::Evaluate(ir::ScalarOp::kRandom, steps[i], names[i], counters[i]));
  }
}

}  // namespace
}  // namespace weft::testing
