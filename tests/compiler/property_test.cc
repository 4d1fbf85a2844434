#include <rapidcheck.h>

#include <cstdlib>

#include "compiler/ir/ops.h"
#include "compiler/ir/text.h"
#include "compiler/simplify/passes.h"
#include "runtime/engine/engine.h"
#include "tests/compiler/models.h"
#include "tests/support/backends.h"
#include "tests/support/simulated_gpu.h"

namespace weft::testing {
namespace {

// Optimized plans must agree with the reference backend. RC_PARAMS overrides the seed and the number of cases.

constexpr const char* kDefaultSearch = "seed=1 max_success=150";

// Any observer makes the compiler verify each pass.
void Verified(const char*, const ir::Function&) {}

bool Holds(void (*property)()) {
  setenv("RC_PARAMS", kDefaultSearch, /*replace=*/0);
  return rc::check([&] { property(); });
}

int Choose(int count) { return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(0, count)); }

template <class List>
auto OneOf(const List& list) {
  return list[Choose(static_cast<int>(list.size()))];
}

void ExpectAllNear(const Arrays& got, const Arrays& want, double tolerance) {
  RC_ASSERT(got.size() == want.size());
  for (size_t i = 0; i < got.size(); ++i) {
    if (const auto mismatch = Mismatch(got[i], want[i], tolerance, selftest::LeastScale(want[i], want)))
      RC_FAIL("result " + std::to_string(i) + ": " + *mismatch);
  }
}

// Grows a function one random primitive at a time, on values that are already there.
class RandomFunction {
 public:
  ir::Function Generate() {
    Fresh({Size(), Size(), Size()});
    for (int count = 3 + Choose(25); count > 0; --count) pool_.push_back(Operation(OneOf(pool_)));
    return builder_.Finish({pool_.back(), OneOf(pool_), OneOf(pool_)});
  }

 private:
  static int64_t Size() { return OneOf(std::array{1, 2, 3, 4, 6, 35}); }

  static ir::Axes SomeAxes(int rank) {
    ir::Axes axes;
    for (int axis = 0; axis < rank; ++axis) {
      if (Choose(2) == 0) axes.push_back(axis);
    }
    return axes;
  }

  ir::Value Fresh(const ir::Dims& dims) { return pool_.emplace_back(builder_.Parameter({ir::DType::kF32, dims})); }

  ir::Value Alike(ir::Value x) {
    std::vector<ir::Value> same;
    std::ranges::copy_if(pool_, std::back_inserter(same), [&](ir::Value other) { return other.type() == x.type(); });
    return Choose(4) == 0 ? Fresh(x.dims()) : OneOf(same);
  }

  ir::Value Operation(ir::Value x) {
    using namespace ir;
    if (x.rank() == 0) return Spread(x, {Size()}, {0});
    if (ElementCount(x.dims()) > 20000 || x.rank() > 4) return Reduce(Reduction::kMax, x, {0});
    const int axis = Choose(x.rank());
    const int64_t size = x.dims()[axis];
    const Axes axes = SomeAxes(x.rank());
    const auto tamed = [](Value value) { return Apply(ScalarOp::kTanh, {value * 0.3}); };
    switch (Choose(13)) {
      case 0:
        return x - Alike(x);
      case 1:
        return tamed(x * Alike(x)) + 1;
      case 2:
        return Max(x, Alike(x));
      case 3:
        return tamed(x + ir::Iota(builder_, x.type(), axis));
      case 4:
        return Transpose(x, Joined(axes, OtherAxes(axes, x.rank())));
      case 5:
        return Reshape(x, {ElementCount(x.dims()) / size, size});
      case 6:
        return ir::Slice(x, axis, size / 3, size - size / 4);
      case 7:
        return Concatenate({x, Choose(3) == 0 ? Like(x, 2) : Alike(x), Alike(x)}, axis);
      case 8:
        return Spread(x, Joined({Size()}, x.dims()), {0});
      case 9:
        return ir::Sum(x, axes) / static_cast<double>(ElementCount(Pick(x.dims(), axes)));
      case 10:
        return x - Spread(Reduce(Reduction::kMin, x, axes), x.dims(), axes);
      case 11:
        return tamed(Dot(x, Fresh({Size(), size}), {{axis}, {1}}) / static_cast<double>(size));
      default: {
        const Axes batch = OtherAxes({axis}, x.rank());
        const Value product = Dot(tamed(x), tamed(Alike(x)), {{axis}, {axis}, batch, batch});
        return product + Fresh(product.dims());
      }
    }
  }

  ir::Builder builder_;
  std::vector<ir::Value> pool_;
};

// A cell that no library has. Every step replays the same random choices.
class RandomCell {
 public:
  explicit RandomCell(const Graph& graph) {
    for (int i = 0; i < 3; ++i)
      products_.emplace_back(graph, FullyConnectedModule::Options{.size = kFeatures, .bias = Choose(2) == 0});
    wide_.emplace(graph, FullyConnectedModule::Options{.size = 2 * kFeatures});
    for (int count = 1 + Choose(6); count > 0; --count) script_.push_back({Choose(9), Choose(100), Choose(100)});
  }

  std::vector<Layer> Run(const std::vector<Layer>& inputs) const {
    Layer state =
        Choose(2) == 0 ? Constant(inputs[0].graph(), {.value = 1, .num_neurons = {kFeatures}}) : inputs.back();
    Layer memory = state;
    const int odd_step = Choose(3 * static_cast<int>(inputs.size()));
    std::vector<Layer> outputs;
    for (const Layer& x : inputs) {
      std::vector<Layer> pool = {x, memory, state, products_[0](state) + x};
      for (const auto& [kind, a, b] : script_)
        pool.push_back(Operation(kind, pool[a % pool.size()], pool[b % pool.size()]));
      memory = Tanh(pool[pool.size() - 2]);
      state = Tanh(pool.back() + pool[3]);
      if (std::ssize(outputs) == odd_step) state = state * 0.5;
      outputs.push_back(state);
    }
    return outputs;
  }

 private:
  Layer Operation(int kind, const Layer& a, const Layer& b) const {
    if (kind < 2) return products_[1 + kind](a);
    if (kind == 2) return a * Sigmoid(b);
    if (kind == 3) return a - b;
    if (kind == 4) return Softmax(a);
    if (kind == 5) return Dropout(a, {.keep_prob = 0.75});
    if (kind == 6) return BatchNormalization(a, {.epsilon = 0.5});
    const std::vector<Layer> halves =
        Slice(Sigmoid((*wide_)(Concatenation({a, b}))), {.slice_points = {0, kFeatures, 2 * kFeatures}});
    return halves[0] * halves[1];
  }

  std::vector<FullyConnectedModule> products_;
  std::optional<FullyConnectedModule> wide_;
  std::vector<std::array<int, 3>> script_;
};

Experiment RandomModel(int64_t steps) {
  const Graph graph;
  const std::vector<Layer> inputs = Steps(graph, steps);
  std::vector<Layer> sequence = inputs;
  for (int depth = 1 + Choose(2); depth > 0; --depth) {
    if (Choose(4) == 0) std::ranges::reverse(sequence);
    const int kind = Choose(5);
    sequence = kind == 0   ? RunLstm(sequence, kFeatures)
               : kind == 1 ? RunGru(sequence, kFeatures)
                           : RandomCell(graph).Run(sequence);
  }
  const int ending = Choose(4);
  if (ending == 0) return Minimizing(L2Norm2(sequence.back()));
  if (ending == 1) return Minimizing(L2Norm2(OneOf(sequence) + sequence.back()));
  const FullyConnectedModule head(graph, {.size = kFeatures});
  for (int64_t t = 0; t < steps; ++t) sequence[t] = CrossEntropy(Softmax(head(sequence[t])), inputs[t]);
  return Minimizing(ending == 2 ? Sum(sequence) : L2Norm2(Concatenation(sequence)) * 0.1);
}

// Another order that the plan's dependences allow: always the latest step that is ready.
void RunLatestFirst(std::vector<compiler::Step>& steps) {
  std::vector<int> place(steps.size(), -1);
  std::vector<compiler::Step> reordered;
  while (reordered.size() < steps.size()) {
    size_t next = steps.size() - 1;
    while (place[next] >= 0 || std::ranges::any_of(steps[next].after, [&](int earlier) { return place[earlier] < 0; }))
      --next;
    place[next] = static_cast<int>(reordered.size());
    compiler::Step& step = reordered.emplace_back(steps[next]);
    for (int& earlier : step.after) earlier = place[earlier];
    if (auto* loop = std::get_if<compiler::Loop>(&step.work)) RunLatestFirst(loop->body);
  }
  steps = reordered;
}

// All that one step writes, from the experiment's initial weights.
Arrays RunOnce(const Experiment& experiment, const compiler::Request& request, Device device, bool reorders = false) {
  runtime::Engine engine(experiment, request.data, {.device = device},
                         std::make_shared<runtime::Communicator>(std::nullopt));
  runtime::Backend& backend = engine.backend();
  compiler::Plan plan = compiler::Compile(experiment, request, backend.target(), Verified);
  if (reorders) RunLatestFirst(plan.steps);
  for (const compiler::Variable& read : plan.program.ConcreteReads()) {
    if (read.name == compiler::variable::Input("samples"))
      backend.Write(read, RandomValues(7, ir::ElementCount(read.type.dims)));
  }
  const std::vector<compiler::Variable> writes = plan.program.ConcreteWrites();
  const auto executable = backend.Load(std::move(plan));
  executable->Run();
  Arrays results;
  for (const compiler::Variable& write : writes) results.push_back(backend.Read(write));
  return results;
}

compiler::Request RandomRequest(compiler::Purpose purpose) {
  const int64_t steps = 3 + Choose(6);
  return {SequenceData(steps), Mode::kTraining, purpose, 1 + Choose(5)};
}

class Property : public DeviceTest {};

TEST_P(Property, RandomFunctionsMatchTheReference) {
  EXPECT_TRUE(Holds([] {
    const ir::Function function = RandomFunction().Generate();
    RC_LOG() << ir::ToText(function);
    FunctionRunner reference(function, Device::kReference), optimized(function, GetParam());
    const Arrays arguments = RandomArguments(3, reference.parameters());
    ExpectAllNear(optimized(arguments), reference(arguments), 2e-5);
  }));
}

TEST_P(Property, GradientsOfRandomRecurrentModelsMatchTheReference) {
  EXPECT_TRUE(Holds([] {
    const compiler::Request request = RandomRequest(compiler::Purpose::kGradients);
    const Experiment experiment = RandomModel(request.data.samples->front());
    ExpectAllNear(RunOnce(experiment, request, GetParam()), RunOnce(experiment, request, Device::kReference), 1e-4);
  }));
}

INSTANTIATE_TEST_SUITE_P(Plans, Property, ::testing::ValuesIn(kOptimizedDevices), ::testing::PrintToStringParamName());

TEST(SharedOperands, KeepTheValuesOfRandomProducts) {
  EXPECT_TRUE(Holds([] {
    ir::Builder builder;
    ir::Values x;
    const ir::Axes batch = OneOf(std::array{ir::Axes{0}, ir::Axes{1}, ir::Axes{0, 1}});
    const int shared_side = Choose(2), shared_axis = OneOf(batch), contracted = 2 + Choose(2);
    const ir::Dims dims = {2, 3, 4, 5};
    for (int side = 0; side < 2; ++side) {
      const ir::Axes own = side == shared_side ? ir::OtherAxes({shared_axis}, 4) : ir::AxisRange(0, 4);
      x.push_back(ir::Tanh(ir::Broadcast(builder.Parameter({ir::DType::kF32, ir::Pick(dims, own)}), dims, own)));
    }
    const ir::Function function = builder.Finish({ir::Dot(x[0], x[1], {{contracted}, {contracted}, batch, batch})});
    const ir::Function merged = compiler::MergeSharedProducts(function);
    RC_ASSERT(ir::ToText(merged) != ir::ToText(function));
    FunctionRunner before(function, Device::kReference), after(merged, Device::kReference);
    const Arrays arguments = RandomArguments(3, before.parameters());
    ExpectAllNear(after(arguments), before(arguments), 1e-12);
  }));
}

// The simulated GPU is slow, so this takes only every fifth case.
std::vector<StepCheck> SomeChecks(StepCheck (*generate)(const compiler::Target&)) {
  std::vector<StepCheck> runs;
  int count = 0;
  setenv("RC_PARAMS", kDefaultSearch, /*replace=*/0);
  EXPECT_TRUE(rc::check([&] {
    const Precision precision = OneOf(std::array{Precision::kTf32, Precision::kBf16});
    StepCheck run = generate({compiler::Backend::kCuda, 90, precision, /*multiprocessors=*/4});
    run.name = std::to_string(count);
    run.tolerance = precision == Precision::kTf32 ? 1e-2 : 1e-1;
    if (count++ % 5 == 0) runs.push_back(std::move(run));
  }));
  return runs;
}

TEST_F(SimulatedGpu, ComputesRandomFunctionsOnTensorCores) {
  ExpectToMatch(SomeChecks([](const compiler::Target& target) {
    const ir::Function function = RandomFunction().Generate();
    FunctionRunner reference(function, Device::kReference);
    const Arrays arguments = RandomArguments(3, reference.parameters());
    return StepCheck{"", compiler::CompileProgram(ProgramOf(function), {}, 1, target, Verified), arguments,
                     reference(arguments)};
  }));
}

TEST_F(SimulatedGpu, ComputesGradientsOfRandomRecurrentModelsOnTensorCores) {
  ExpectToMatch(SomeChecks([](const compiler::Target& target) {
    const compiler::Request request = RandomRequest(compiler::Purpose::kGradients);
    const Experiment experiment = RandomModel(request.data.samples->front());
    const compiler::Program exact = compiler::Compile(experiment, request, {compiler::Backend::kReference}).program;
    Arrays reads = RandomArguments(3, exact.ConcreteReads());
    for (size_t i = 0; i < reads.size(); ++i) {
      if (!ir::IsFloat(exact.reads[i].type.dtype)) reads[i] = {3};
    }
    return StepCheck{"", compiler::Compile(experiment, request, target, Verified), reads,
                     FunctionRunner(exact.function, Device::kReference)(reads)};
  }));
}

// This is what lets a GPU run a plan's steps side by side, in an arena that they share.
TEST(Plans, AnyOrderThatTheDependencesAllowGivesTheSameBits) {
  EXPECT_TRUE(Holds([] {
    const compiler::Request request = RandomRequest(compiler::Purpose::kTrain);
    const Experiment experiment = RandomModel(request.data.samples->front());
    ExpectAllNear(RunOnce(experiment, request, Device::kCpu, /*reorders=*/true),
                  RunOnce(experiment, request, Device::kCpu), 0);
  }));
}

TEST(Plans, WithinAMemoryLimitMatchTheReferenceInAnyOrder) {
  static int divided = 0, cut = 0, recomputed = 0;
  EXPECT_TRUE(Holds([] {
    compiler::Request request = RandomRequest(compiler::Purpose::kGradients);
    if (Choose(8) == 0) request.data = SequenceData(34 + Choose(20));
    const Experiment experiment = RandomModel(request.data.samples->front());
    const Arrays want = RunOnce(experiment, request, Device::kReference);
    const compiler::Plan usual = compiler::Compile(experiment, request, {});
    request.memory_limit = usual.PeakBytes() - usual.arena_bytes * (1 + Choose(9)) / 10;
    const compiler::Economies economies = compiler::Compile(experiment, request, {}).economies;
    divided += economies.parts > 1 ? 1 : 0;
    cut += economies.cuts_scans ? 1 : 0;
    recomputed += economies.repeated_steps > 0 ? 1 : 0;
    ExpectAllNear(RunOnce(experiment, request, Device::kCpu, /*reorders=*/true), want, 1e-4);
  }));
  EXPECT_THAT((std::array{divided, cut, recomputed}), ::testing::Each(::testing::Gt(0)));
}

}  // namespace
}  // namespace weft::testing
