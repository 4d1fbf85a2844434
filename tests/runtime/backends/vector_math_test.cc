#include "runtime/backends/cpu/vector_math.h"

#include <gmock/gmock.h>

#include <limits>

namespace weft::testing {
namespace {

// Against each operation's formula in double, at the edges of its domain too.
TEST(VectorMath, IsWithinAMillionthOfEachFormula) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  std::vector<float> a = {std::numeric_limits<float>::quiet_NaN()};
  for (const float size :
       {0.0F, 1e-30F, 1e-7F, 1e-3F, 0.3F, 0.999F, 1.0F, 2.5F, 19.0F, 21.0F, 80.0F, 200.0F, 1e30F, kInfinity})
    a.insert(a.end(), {size, -size});
  const std::vector<float> b(a.size(), 0.25F), c(a.size(), -3);
  for (const ir::ScalarOpInfo& info : ir::AllScalarOps()) {
    const runtime::BlockFunction function = runtime::VectorizedF32(info.op);
    if (function == nullptr) continue;
    std::vector<float> got(a.size());
    function(a.data(), b.data(), c.data(), got.data(), std::ssize(a));
    for (size_t i = 0; i < a.size(); ++i) {
      const auto want = static_cast<float>(ir::Evaluate(info.op, a[i], b[i], c[i]));
      EXPECT_THAT(got[i], ::testing::NanSensitiveFloatNear(want, std::isfinite(want) ? 1e-6F * std::abs(want) : 0))
          << info.name << " of " << a[i];
    }
  }
}

}  // namespace
}  // namespace weft::testing
