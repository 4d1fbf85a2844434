// The CPU's kernels against the reference backend, at sizes that cross their blocks, tiles and threads.

#include <hwy/targets.h>

#include <random>

#include "compiler/ir/ops.h"
#include "compiler/ir/text.h"
#include "compiler/model/compile.h"
#include "runtime/backends/cpu/convolutions/methods.h"
#include "runtime/backends/cpu/operations.h"
#include "tests/support/backends.h"

namespace weft::testing {
namespace {

using namespace ir;

Arrays RunOnCpu(const Function& function, const Arrays& arguments, int threads) {
  const runtime::Communicator alone(std::nullopt);
  const auto backend = runtime::MakeBackend({.device = Device::kCpu, .threads = threads}, alone);
  const compiler::Plan plan = compiler::CompileProgram(ProgramOf(function), {}, 1, backend->target());
  return selftest::RunOn(*backend, *backend->Load(plan), plan.program, arguments);
}

void ExpectToMatchReference(const Function& function, DType dtype) {
  SCOPED_TRACE(ToText(function));
  FunctionRunner reference(function, Device::kReference);
  const Arrays arguments = RandomArguments(5, reference.parameters()), want = reference(arguments);
  for (const int threads : {1, 2, 5}) {
    const Arrays got = RunOnCpu(function, arguments, threads);
    for (size_t i = 0; i < want.size(); ++i)
      EXPECT_THAT(got[i], ArrayNearAtScale(want[i], dtype == DType::kF64 ? 1e-13 : 5e-6, 1)) << i << " on " << threads;
    EXPECT_EQ(RunOnCpu(function, arguments, threads), got) << "a rerun on " << threads;
  }
}

struct ConvolutionCase {
  Dims x, kernel;
  ConvolutionAttr attr;
};

void ExpectConvolutionToMatch(const ConvolutionCase& shape, DType dtype) {
  Builder builder;
  const Value x = builder.Parameter({dtype, shape.x}), kernel = builder.Parameter({dtype, shape.kernel});
  const Value y = Convolution(x, kernel, shape.attr), dy = builder.Parameter(y.type());
  ExpectToMatchReference(builder.Finish({y, ConvolutionToInput(dy, kernel, shape.attr, shape.x),
                                         ConvolutionToKernel(x, dy, shape.attr, shape.kernel)}),
                         dtype);
}

// Whether a test of this shape tests that method.
bool IsTakenBy(decltype(&runtime::PrepareDirect) method, Opcode wanted, const ConvolutionCase& shape) {
  Builder builder;
  const Value y = Convolution(builder.Parameter({DType::kF32, shape.x}), builder.Parameter({DType::kF32, shape.kernel}),
                              shape.attr);
  const auto channels_last = [&](const Dims& dims) {
    return compiler::View::Dense(0, {DType::kF32, dims}, compiler::AxisOrder(y.rank(), /*channels_last=*/true));
  };
  const runtime::ThreadCount threads(2);
  runtime::CpuScratch scratch;
  return method({wanted, shape.attr, channels_last(shape.x), compiler::View::RowMajor(0, {DType::kF32, shape.kernel}),
                 channels_last(y.dims())},
                {&scratch}) != nullptr;
}

// Each width of vector that this processor has, since each has a microkernel and panels of its own.
class CpuKernels : public ::testing::TestWithParam<int64_t> {
 protected:
  void SetUp() override { hwy::SetSupportedTargetsForTest(GetParam()); }
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }
};

TEST_P(CpuKernels, ConvolveRandomShapes) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  const auto one_of = [&](std::initializer_list<int64_t> choices) {
    return choices.begin()[random() % choices.size()];
  };
  for (int i = 0; i < 80; ++i) {
    const int64_t groups = one_of({1, 1, 3, 10});
    const bool is_depthwise = groups > 1 && random() % 2 == 0;
    const int64_t inputs = is_depthwise ? 1 : one_of({1, 2, 9}), outputs = is_depthwise ? 1 : one_of({1, 6, 19});
    ConvolutionCase shape = {{one_of({1, 3}), groups * inputs}, {groups * outputs, inputs}, {{}, {}, {}, groups}};
    for (int64_t axes = one_of({1, 2, 2, 3}); axes > 0; --axes) {
      const int64_t size = one_of({1, 2, 3, 4}), dilation = one_of({1, 1, 2, 3}), padding = one_of({0, 1, 3});
      shape.x.push_back(std::max<int64_t>(1, dilation * (size - 1) + 1 - 2 * padding) + one_of({0, 1, 4}));
      shape.kernel.push_back(size);
      shape.attr.strides.push_back(one_of({1, 2, 3, 4}));
      shape.attr.padding.push_back(padding);
      shape.attr.dilation.push_back(dilation);
    }
    ExpectConvolutionToMatch(shape, i % 4 == 0 ? DType::kF64 : DType::kF32);
  }
}

TEST_P(CpuKernels, ConvolveAcrossBlocks) {
  const std::vector<ConvolutionCase> cases = {
      {{2, 128, 5, 5}, {200, 128, 3, 3}, {{1, 1}, {1, 1}, {1, 1}}},
      {{4, 3, 70, 70}, {10, 3, 3, 3}, {{1, 1}, {1, 1}, {1, 1}}},
      {{2, 70, 20, 20}, {40, 70, 1, 1}, {{2, 2}, {0, 0}, {1, 1}}},
      {{4, 210, 24, 24}, {210, 1, 3, 3}, {{2, 2}, {1, 1}, {1, 1}, 210}},
      {{4, 37, 20, 20}, {111, 1, 5, 1}, {{1, 1}, {1, 0}, {1, 1}, 37}},
  };
  for (const ConvolutionCase& shape : cases) ExpectConvolutionToMatch(shape, DType::kF32);
}

// Only an operand of 16 MiB is taken in slabs. The reference is too slow to repeat this for each width of vector.
TEST(CpuConvolutions, OfLargeOperandsGoSlabBySlab) {
  ExpectConvolutionToMatch({{1, 4, 75, 7100}, {4, 4, 3, 1}, {{1, 1}, {1, 0}, {1, 1}}}, DType::kF64);
  ExpectConvolutionToMatch({{1, 4, 93, 13000}, {4, 2, 3, 1}, {{2, 1}, {3, 0}, {2, 1}, 2}}, DType::kF32);
}

// That takes many channels and samples on a small grid, for which the reference is slow too.
TEST(CpuConvolutions, SkipTheBorder) {
  ExpectConvolutionToMatch({{8, 128, 3, 4}, {128, 128, 3, 3}, {{1, 1}, {1, 1}, {1, 1}}}, DType::kF32);
  ExpectConvolutionToMatch({{13, 128, 4, 3}, {130, 128, 2, 3}, {{2, 1}, {3, 2}, {1, 2}}}, DType::kF32);
  ExpectConvolutionToMatch({{9, 260, 5}, {256, 130, 3}, {{2}, {2}, {1}, 2}}, DType::kF64);
  ExpectConvolutionToMatch({{12, 129, 1, 1, 2}, {128, 129, 3, 1, 3}, {{1, 1, 1}, {1, 0, 1}, {1, 1, 1}}}, DType::kF32);
}

// Exact zeros decide a ReLU's gradient, and a model may mask the pixels that read a NaN.
TEST_P(CpuKernels, KeepOnePixelOutOfOtherWindows) {
  constexpr int64_t kSide = 24, kRow = 9, kColumn = 6;
  for (const auto& [inputs, outputs] : {std::pair<int64_t, int64_t>(32, 32), {2, 1}, {1, 3}}) {
    Builder builder;
    const Value x = builder.Parameter({DType::kF32, {4, inputs, kSide, kSide}});
    const Value kernel = builder.Parameter({DType::kF32, {outputs, inputs, 3, 3}});
    const Function function = builder.Finish({Convolution(x, kernel, {{1, 1}, {1, 1}, {1, 1}})});
    for (const double value : {0.7, 1e30, double{NAN}}) {
      Arrays arguments = RandomArguments(5, FunctionRunner(function, Device::kReference).parameters());
      std::ranges::fill(arguments[0], 0);
      arguments[0][kRow * kSide + kColumn] = value;
      const Arrays got = RunOnCpu(function, arguments, 2);
      EXPECT_EQ(std::ranges::count_if(got[0], [](double y) { return y != 0; }), 9 * outputs)
          << outputs << " of " << value;
    }
  }
}

TEST_P(CpuKernels, ConvolveFewChannels) {
  const std::vector<ConvolutionCase> cases = {
      {{6, 1, 28, 28}, {3, 1, 5, 5}, {{1, 1}, {0, 0}, {1, 1}}},
      {{5, 3, 21, 48}, {2, 3, 2, 3}, {{1, 2}, {1, 2}, {1, 2}}},
      {{5, 2, 600}, {1, 2, 7}, {{1}, {3}, {1}}},
      {{2, 1, 6, 7, 32}, {3, 1, 3, 3, 3}, {{1, 1, 1}, {1, 1, 1}, {1, 1, 1}}},
  };
  for (const ConvolutionCase& shape : cases) {
    EXPECT_TRUE(IsTakenBy(runtime::PrepareScattered, Opcode::kConvolutionToInput, shape)) << ToString(shape.x);
    EXPECT_TRUE(IsTakenBy(runtime::PrepareFolded, Opcode::kConvolution, shape)) << ToString(shape.x);
    for (const DType dtype : {DType::kF32, DType::kF64}) ExpectConvolutionToMatch(shape, dtype);
  }
}

TEST_P(CpuKernels, MultiplyInEveryLayout) {
  for (const auto [batch, m, n, k] : {std::array{1, 53, 211, 700},
                                      {1, 20, 24, 9000},
                                      {7, 31, 5, 66},
                                      {1, 1, 300, 70},
                                      {1, 300, 1, 70},
                                      {1, 2500, 20, 30},
                                      {1, 1200, 200, 9}}) {
    for (const DType dtype : {DType::kF32, DType::kF64}) {
      Builder builder;
      const auto matrices = [&, count = batch](int rows, int columns) {
        return builder.Parameter({dtype, {count, rows, columns}});
      };
      ExpectToMatchReference(builder.Finish({Dot(matrices(m, k), matrices(k, n), {{2}, {1}, {0}, {0}}),
                                             Dot(matrices(k, m), matrices(n, k), {{1}, {2}, {0}, {0}})}),
                             dtype);
    }
  }
}

TEST_P(CpuKernels, NormalizeAlongAnyAxes) {
  const std::vector<std::pair<Dims, Axes>> cases = {
      {{9000, 24}, {0}},      {{70, 1100}, {0}}, {{1100, 70}, {1}},         {{3, 30000}, {1}},   {{6, 900, 20}, {1}},
      {{40, 9, 170}, {0, 2}}, {{5000, 7}, {1}},  {{30, 50, 41}, {0, 1, 2}}, {{30, 50, 41}, {2}},
  };
  for (const auto& [dims, axes] : cases) {
    for (const DType dtype : {DType::kF32, DType::kF64}) {
      Builder builder;
      const auto rank = static_cast<int>(dims.size());
      const Axes order = AxisFirst(rank - 1, rank);
      const Value turned = Transpose(builder.Parameter({dtype, Pick(dims, order)}), InversePermutation(order));
      const Value x = builder.Parameter({dtype, dims}) * builder.Parameter({dtype, dims}) + turned;
      const Value mean = ir::Sum(x, axes) / static_cast<double>(ElementCount(Pick(dims, axes)));
      const Value centered = x - Spread(mean, dims, axes), largest = Reduce(ir::Reduction::kMax, Abs(centered), axes);
      const Value scale = Broadcast(builder.Parameter({dtype, {dims.back()}}), dims, {rank - 1});
      const Value y = centered / Spread(largest, dims, axes) * scale;
      ExpectToMatchReference(builder.Finish({y, Transpose(y, order) + 1, mean, largest}), dtype);
    }
  }
}

// The exponentials serve three passes, and are kept for them unless the rows are too long.
TEST_P(CpuKernels, RecallCostlyValuesInLaterPasses) {
  for (const auto& [dims, axis] : {std::pair(Dims{3, 9001}, 1), {{1, 280000}, 1}, {{300, 45}, 1}, {{90, 2100}, 0}}) {
    Builder builder;
    const Value x = builder.Parameter({DType::kF32, dims}), grown = Exp(x * 3);
    const Value shares = grown / Spread(Reduce(ir::Reduction::kMax, grown, {axis}), dims, {axis});
    const Value y = shares * Spread(Reduce(ir::Reduction::kMin, Tanh(shares) - x, {axis}), dims, {axis}) + Tanh(shares);
    ExpectToMatchReference(builder.Finish({y, grown}), DType::kF32);
  }
}

// More values are live at once than the processor has registers, among them some totals.
TEST_P(CpuKernels, KeepManyValuesLive) {
  for (const DType dtype : {DType::kF32, DType::kF64}) {
    Builder builder;
    const Value x = builder.Parameter({dtype, {37, 203}});
    Values terms, results;
    for (int i = 0; i < 14; ++i) terms.push_back(x * (1 + i / 8.0));
    Value y = terms.back() - x;
    for (const Value term : terms) {
      y = ir::Select(term > y, y * 0.5 - term, term * 0.25 + y);
      results.push_back(Reduce(results.size() % 2 == 0 ? ir::Reduction::kMin : ir::Reduction::kMax, term, {1}));
    }
    ExpectToMatchReference(builder.Finish(Joined(results, {Tanh(y) + terms[3]})), dtype);
  }
}

TEST_P(CpuKernels, WorkOnSlicesWithGaps) {
  for (const int64_t width : {3, 24, 70, 300}) {
    Builder builder;
    const Value x = builder.Parameter({DType::kF32, {5, 40, 2 * width + 1}});
    const Value left = Slice(Slice(x, 1, 1, 38), 2, 0, width), right = Slice(Slice(x, 1, 2, 39), 2, width, 2 * width);
    const Value y = Tanh(left * right) - Broadcast(builder.Parameter({DType::kF32, {37}}), left.dims(), {1});
    ExpectToMatchReference(builder.Finish({Concatenate({y, y * left}, 2), ir::Sum(y, {0, 1}), ir::Sum(y * y, {2})}),
                           DType::kF32);
  }
}

TEST_P(CpuKernels, SortTiesByIndexAndNanLast) {
  Builder builder;
  const Function function = builder.Finish({SortOrder(builder.Parameter({DType::kF32, {1, 9}}))});
  const Arrays got = RunOnCpu(function, {{0.0, NAN, -2, -0.0, HUGE_VAL, -NAN, 3, -HUGE_VAL, -2}}, 1);
  EXPECT_THAT(got[0], ::testing::ElementsAre(7, 2, 8, 0, 3, 6, 4, 1, 5));
}

TEST_P(CpuKernels, RepeatAlongTinyAxes) {
  Builder builder;
  const Value x = builder.Parameter({DType::kF32, {700, 21}});
  const Value repeated = Spread(x, {700, 2, 21, 3}, {1, 3});
  ExpectToMatchReference(builder.Finish({repeated * builder.Parameter(repeated.type())}), DType::kF32);
}

TEST_P(CpuKernels, PoolWithTheChannelsLast) {
  for (const int64_t channels : {1, 6, 70}) {
    for (const ir::Reduction kind : {ir::Reduction::kSum, ir::Reduction::kMax}) {
      Builder builder;
      // The identity as a convolution, whose rounding cannot change which entry is the largest.
      const Value x =
          Convolution(builder.Parameter({DType::kF32, {3, channels, 14, 15}}),
                      builder.Constant({DType::kF32, {channels, 1, 1, 1}}, 1), {{1, 1}, {0, 0}, {1, 1}, channels});
      const WindowAttr window = {kind, {3, 2}, {2, 1}, {1, 0}};
      const Values pooled = builder.Emit(Opcode::kWindowReduce, {x}, window);
      ExpectToMatchReference(
          builder.Finish({pooled[0], builder.Emit(Opcode::kWindowScatter, pooled, window, x.type())[0]}), DType::kF32);
    }
  }
}

// Against the same attention and its gradient written in primitives.
TEST_P(CpuKernels, AttendInTiles) {
  constexpr int64_t kSteps = 110;
  constexpr double kScale = 0.7;
  for (const auto& [heads, attr] :
       {std::pair(1, AttentionAttr{kScale, true}), {3, {kScale, false, true}}, {2, {kScale}}}) {
    const auto build = [&, heads = heads, attr = attr](bool fuses) {
      Builder builder;
      const auto tensor = [&](int64_t columns) {
        return builder.Parameter({DType::kF32, {1, heads, kSteps, columns}});
      };
      const Value q = tensor(9), k = tensor(9), v = tensor(20), dy = tensor(20), bias = tensor(kSteps);
      if (fuses) {
        const Values operands = attr.has_bias ? Values{q, k, v, bias} : Values{q, k, v};
        const Values forward = builder.Emit(Opcode::kAttention, operands, attr);
        return builder.Finish(Joined(
            {forward[0]}, builder.Emit(Opcode::kAttentionGradient, Joined(Joined(operands, forward), {dy}), attr)));
      }
      const auto product = [](Value a, int of_a, Value b, int of_b) {
        return Dot(a, b, {{of_a}, {of_b}, {0, 1}, {0, 1}});
      };
      Value scores = product(q, 3, k, 3) * kScale + bias * (attr.has_bias ? 1 : 0);
      if (attr.is_causal)
        scores = ir::Select(Iota(builder, scores.type(), 3) > Iota(builder, scores.type(), 2), -1e9, scores);
      const Value shares = ir::Softmax(scores, {3}), of_shares = product(dy, 3, v, 3);
      const Value of_scores =
          kScale * shares * (of_shares - Spread(ir::Sum(shares * of_shares, {3}), shares.dims(), {3}));
      return builder.Finish({product(shares, 3, v, 2), product(of_scores, 3, k, 2), product(of_scores, 2, q, 2),
                             product(shares, 2, dy, 2)});
    };
    FunctionRunner reference(build(/*fuses=*/false), Device::kReference);
    const Arrays arguments = RandomArguments(5, reference.parameters()), want = reference(arguments);
    for (const int threads : {1, 2, 5}) {
      const Arrays got = RunOnCpu(build(/*fuses=*/true), arguments, threads);
      for (size_t i = 0; i < want.size(); ++i)
        EXPECT_THAT(got[i], ArrayNear(want[i], 5e-6)) << heads << " heads, result " << i;
    }
  }
}

std::vector<int64_t> VectorWidths() {
  std::vector<int64_t> targets;
  for (const int64_t target : std::array<int64_t, 3>{HWY_AVX3, HWY_AVX2, HWY_SSE4}) {
    if ((hwy::SupportedTargets() & target) != 0) targets.push_back(target | HWY_STATIC_TARGET);
  }
  return targets.empty() ? std::vector<int64_t>{hwy::SupportedTargets()} : targets;
}

INSTANTIATE_TEST_SUITE_P(Widths, CpuKernels, ::testing::ValuesIn(VectorWidths()));

}  // namespace
}  // namespace weft::testing
