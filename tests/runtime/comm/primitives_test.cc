// The collectives of the IR and their gradients, against sums that each rank works out for itself.

#include <absl/strings/str_cat.h>

#include <numeric>

#include "compiler/autodiff/differentiate.h"
#include "compiler/ir/collectives.h"
#include "compiler/ir/elements.h"
#include "compiler/model/compile.h"
#include "compiler/model/structure/topology.h"
#include "proto/schema/common.pb.h"
#include "tests/runtime/comm/teams.h"

namespace weft::testing {
namespace {

using compiler::Variable;
using ir::Dims;
using ir::DType;
using ir::Value;
using Numbers = std::vector<double>;
using Linear = std::function<Value(Value)>;

constexpr ir::Distribution kOwn = ir::Distribution::kVarying;

class Machine {
 public:
  explicit Machine(const Team& team)
      : ranks_(team.options.comm), backend_(runtime::MakeBackend(team.options, ranks_)) {}

  const runtime::Communicator& ranks() const { return ranks_; }

  // `map` of this rank's x, and the gradient with respect to x of the sum over all ranks of <map(x), g>.
  std::pair<Numbers, Numbers> Apply(const Linear& map, const ir::Type& type, const Numbers& x, const Numbers& g) {
    ir::Builder forward;
    const Value y = map(forward.Parameter(type));
    const ir::Type& result = y.type();
    const ir::Function function = forward.Finish({AsPartial(SumAll(y * forward.Parameter(result))), y});
    compiler::ProgramBuilder program;
    const std::array<Variable, 4> variables = {
        {{"x", type, kOwn}, {"g", result, kOwn}, {"y", result, kOwn}, {"dx", type, kOwn}}};
    const compiler::Derivative derivative =
        compiler::Differentiate(function, {program.Read(variables[0]), program.Read(variables[1])}, {true, false},
                                program.builder().Constant({type.dtype, {}}, 1));
    program.Write(variables[2], derivative.results[1]);
    program.Write(variables[3], derivative.gradients[0]);
    backend_->Write(variables[0], x);
    backend_->Write(variables[1], g);
    Run(program.Finish());
    return {backend_->Read(variables[2]), backend_->Read(variables[3])};
  }

  void Run(const compiler::Program& program, int64_t batch_size = 1) {
    const auto verify = [](const char*, const ir::Function&) {};
    const auto executable =
        backend_->Load(compiler::CompileProgram(program, ranks_.mesh(), batch_size, backend_->target(), verify));
    executable->Run();
    backend_->Synchronize();
  }

  runtime::Backend& backend() { return *backend_; }

 private:
  runtime::Communicator ranks_;
  std::unique_ptr<runtime::Backend> backend_;
};

// What rank `rank` holds: whole numbers within +-100, whose sums are exact.
Numbers Held(int rank, int64_t count, uint64_t key = 0) {
  Numbers values = RandomValues(16 * key + rank, count, -100, 100);
  for (double& value : values) value = std::round(value);
  return values;
}

// The sum over the ranks q of weight(q) times what q holds.
Numbers Combined(int ranks, int64_t count, uint64_t key, const std::function<double(int)>& weight) {
  Numbers sum(count);
  for (int rank = 0; rank < ranks; ++rank) {
    const Numbers held = Held(rank, count, key);
    for (int64_t i = 0; i < count; ++i) sum[i] += weight(rank) * held[i];
  }
  return sum;
}

// Of 1 to 3 axes.
std::vector<ir::Type> Cubes(int64_t side) {
  return {{DType::kF32, {side}}, {DType::kF64, {side, side}}, {DType::kF32, {side, side, side}}, {DType::kF64, {side}}};
}

double InnerProduct(const Numbers& a, const Numbers& b, const runtime::Communicator& ranks) {
  std::array sum = {std::inner_product(a.begin(), a.end(), b.begin(), 0.0)};
  ranks.Sum(sum);
  return sum[0];
}

struct Square {
  std::string name;
  Linear map;
  std::function<double(int receiver, int sender)> entry;
  double tolerance = 0;
};

compiler::Topology TopologyOf(const std::string& name, const Team& team, const lbann_data::Mixing& mixing = {}) {
  return compiler::ReadTopology(name, mixing, compiler::Mesh{team.size, team.rank}, {}, {});
}

std::vector<Square> SquareMaps(const Team& team) {
  const int size = team.size;
  lbann_data::Mixing left;
  left.set_ring_style("left");
  const Dims parities = Dims{0, 1, 0, 0};
  const Dims groups(parities.begin(), parities.begin() + size);
  std::vector<Square> maps = {
      {"sum", [](Value x) { return AllReduce(x); }, [](int, int) { return 1; }},
      {"mean", [=](Value x) { return AllReduce(x) / size; }, [=](int, int) { return 1.0 / size; }, 1e-6},
      {"groups", [=](Value x) { return AllReduce(x, {.groups = groups}); },
       [=](int r, int q) { return groups[r] == groups[q]; }},
      {"one-way ring", [ring = TopologyOf("ring", team, left)](Value x) { return ring.Average(x); },
       [=](int r, int q) { return (q == r ? 0.5 : 0) + (q == (r + 1) % size ? 0.5 : 0); }},
      // All but two ranks are idle, one only sends, and one only receives.
      {"shift", [=](Value x) { return Mix(x, {{size - 1}, {0}, {3}}); },
       [=](int r, int q) { return r == size - 1 && q == 0 ? 3 : 0; }},
  };
  for (int root = 0; root < size; ++root) {
    maps.push_back({absl::StrCat("broadcast from ", root), [=](Value x) { return BroadcastFrom(x, root); },
                    [=](int, int q) { return q == root; }});
  }
  maps.push_back({"reduce", [=](Value x) { return ReduceTo(x, size - 1); }, [=](int r, int) { return r == size - 1; }});
  return maps;
}

class Primitives : public TeamTest {};

TEST_P(Primitives, ApplyTheirMatrixAndItsTranspose) {
  InTeamsOfEverySize([](const Team& team) {
    Machine machine(team);
    for (const Square& square : SquareMaps(team)) {
      for (const ir::Type& type : Cubes(square.name == "sum" ? 17 : 5)) {
        SCOPED_TRACE(square.name + " of " + ToString(type));
        const int64_t count = ir::ElementCount(type.dims);
        const Numbers x = Held(team.rank, count), g = Held(team.rank, count, 1);
        const auto [y, dx] = machine.Apply(square.map, type, x, g);
        EXPECT_THAT(y, ArrayNear(Combined(team.size, count, 0, [&](int q) { return square.entry(team.rank, q); }),
                                 square.tolerance));
        EXPECT_THAT(dx, ArrayNear(Combined(team.size, count, 1, [&](int q) { return square.entry(q, team.rank); }),
                                  square.tolerance));
        EXPECT_NEAR(InnerProduct(y, g, machine.ranks()), InnerProduct(x, dx, machine.ranks()), 1e5 * square.tolerance);
      }
    }
  });
}

TEST_P(Primitives, SumsOfFractionsAndTheGradientOfAMean) {
  InTeamsOfEverySize([](const Team& team) {
    Machine machine(team);
    for (const ir::Type& type : Cubes(17)) {
      const Numbers x = RandomValues(5, ir::ElementCount(type.dims), -100, 100), ones(x.size(), 1);
      Numbers want = x;
      for (double& value : want) value = ir::RoundTo(type.dtype, value * team.size);
      auto [sum, of_sum] = machine.Apply([](Value own) { return AllReduce(own); }, type, x, ones);
      for (double& value : sum) value = ir::RoundTo(type.dtype, value);
      EXPECT_THAT(sum, ArrayNear(want, team.size <= 3 ? 0 : 1e-4 / 400));
      EXPECT_THAT(of_sum, ::testing::Each(team.size));
      EXPECT_THAT(machine.Apply([&](Value own) { return AllReduce(own) / team.size; }, type, x, ones).second,
                  ArrayNear(ones, 1e-10));
    }
  });
}

TEST_P(Primitives, ANanDoesNotReachTheGradientOfARankThatIsNotTheRoot) {
  InTeamsOf(4, [](const Team& team) {
    const Numbers dx = Machine(team)
                           .Apply([](Value x) { return BroadcastFrom(x, 2); }, {DType::kF32, {1}}, {1}, {std::nan("")})
                           .second;
    EXPECT_THAT(dx, ArrayNear(Numbers{team.rank == 2 ? std::nan("") : 0}, 0));
  });
}

TEST_P(Primitives, AllGatherAndReduceScatterAreEachOthersGradient) {
  InTeamsOfEverySize([](const Team& team) {
    Machine machine(team);
    for (Dims sizes : {Dims{17, 17, 17, 17}, Dims{17, 32, 81, 12}, Dims{2, 0, 1, 0}}) {
      sizes.resize(team.size);
      const int64_t rows = std::reduce(sizes.begin(), sizes.end()), own_rows = sizes[team.rank];
      for (ir::Type part : Cubes(17)) {
        const int64_t width = ir::ElementCount(part.dims) / 17;
        ir::Type whole = part;
        part.dims[0] = own_rows, whole.dims[0] = rows;
        SCOPED_TRACE(ToString(part) + " of " + ToString(whole));
        Numbers joined;
        for (int rank = 0; rank < team.size; ++rank) joined = ir::Joined(joined, Held(rank, sizes[rank] * width));
        const Numbers sum = Combined(team.size, rows * width, 1, [](int) { return 1; });
        const auto first = sum.begin() + std::reduce(sizes.begin(), sizes.begin() + team.rank) * width;
        const Numbers block(first, first + own_rows * width);

        const Numbers own = Held(team.rank, own_rows * width), all = Held(team.rank, rows * width, 1);
        const auto [y, dx] = machine.Apply([&](Value x) { return AllGather(x, rows, {sizes}); }, part, own, all);
        EXPECT_EQ(std::pair(y, dx), std::pair(joined, block));
        EXPECT_EQ(InnerProduct(y, all, machine.ranks()), InnerProduct(own, dx, machine.ranks()));
        EXPECT_EQ(machine.Apply([&](Value x) { return ReduceScatter(x, own_rows, {sizes}); }, whole, all, own),
                  std::pair(block, joined));
      }
    }
  });
}

TEST_P(Primitives, AllReduceTakesExtremes) {
  InTeamsOfEverySize([](const Team& team) {
    Machine machine(team);
    const Variable x = {"x", {DType::kF32, {2}}, kOwn}, largest = {"largest", x.type};
    compiler::ProgramBuilder program;
    program.Write(largest, AllReduce(program.Read(x), {ir::Reduction::kMax}));
    machine.backend().Write(x, Numbers{1.0 * team.rank, -1.0 - team.rank});
    machine.Run(program.Finish());
    EXPECT_THAT(machine.backend().Read(largest), ::testing::ElementsAre(team.size - 1, -1));
  });
}

TEST_P(Primitives, NeighborsAverageTensorsThatHoldTheirRank) {
  struct Case {
    std::string topology;
    int64_t round, group_size;
    Numbers want;
  };
  const std::vector<Case> cases = {
      {"ring", 0, 0, {4 / 3., 1, 2, 5 / 3.}},
      {"exponential_two", 0, 0, {5 / 3., 4 / 3., 1, 2}},
      {"one_peer_exponential", 0, 0, {1.5, 0.5, 1.5, 2.5}},
      {"one_peer_exponential", 3, 0, {1, 2, 1, 2}},
      {"mesh", 0, 0, {1, 4 / 3., 5 / 3., 2}},
      {"star", 0, 0, {1.5, 0.75, 1.5, 2.25}},
      {"fully_connected", 0, 0, {1.5, 1.5, 1.5, 1.5}},
      {"custom", 0, 2, {1, 1, 2.5, 2.5}},
  };
  InTeamsOf(4, [&](const Team& team) {
    Machine machine(team);
    for (const auto& [name, round, group_size, want] : cases) {
      lbann_data::Mixing mixing;
      mixing.set_group_size(group_size);
      for (int group = 0; name == "custom" && group < 2; ++group) {
        auto& row = *mixing.add_neighbors();
        for (const int source : {0, 1}) row.add_sources(source);
        for (const double weight : group == 0 ? Numbers{0.75, 0.25} : Numbers{0, 1}) row.add_weights(weight);
      }
      const Linear average = [topology = TopologyOf(name, team, mixing), turn = round](Value x) {
        return topology.Average(x, turn);
      };
      for (const ir::Type& type : Cubes(23)) {
        const int64_t count = ir::ElementCount(type.dims);
        const Numbers x(count, team.rank), g = Held(team.rank, count);
        const auto [y, dx] = machine.Apply(average, type, x, g);
        EXPECT_THAT(y, ArrayNear(Numbers(count, want[team.rank]), 1e-6)) << name;
        EXPECT_NEAR(InnerProduct(y, g, machine.ranks()), InnerProduct(x, dx, machine.ranks()), 0.02) << name;
      }
    }
  });
}

// The objective is the sum over the samples of x * exp(v) * w, where only v is each rank's own.
TEST_P(Primitives, TheGradientOfRankVaryingWeightsStaysOnItsRank) {
  InTeamsOfEverySize([](const Team& team) {
    constexpr int64_t kSamples = 3;
    const ir::Type scalar = {DType::kF64, {}};
    ir::Builder forward;
    const Value x = forward.Parameter({DType::kF64, {ir::kBatch}}), v = forward.Parameter(scalar);
    const ir::Function function = forward.Finish({SumAll(x * (Exp(v) * forward.Parameter(scalar)))});
    const Variable own = {"v", scalar, kOwn}, shared = {"w", scalar};
    compiler::ProgramBuilder program;
    const ir::Values arguments = {ir::Iota(program.builder(), {DType::kF64, {ir::kBatch}}, 0) + 1, program.Read(own),
                                  program.Read(shared)};
    const ir::Values gradients =
        compiler::Differentiate(function, arguments, {false, true, true}, program.builder().Constant(scalar, 1))
            .gradients;
    program.Write(own, gradients[1]);
    program.Write(shared, gradients[2]);

    Machine machine(team);
    machine.backend().Write(own, Numbers{std::log(team.rank + 1)});
    machine.backend().Write(shared, Numbers{10});
    machine.Run(program.Finish(), kSamples);
    double of_own = 0, of_shared = 0;
    for (int sample = 0; sample < kSamples; ++sample) {
      const int holder = sample % team.size;
      of_own += holder == team.rank ? (sample + 1) * (holder + 1) * 10 : 0;
      of_shared += (sample + 1) * (holder + 1);
    }
    EXPECT_NEAR(machine.backend().Read(own)[0], of_own, 1e-12);
    EXPECT_NEAR(machine.backend().Read(shared)[0], of_shared, 1e-12);
  });
}

INSTANTIATE_TEST_SUITE_P(Fabrics, Primitives, ::testing::ValuesIn(kAllFabrics), ::testing::PrintToStringParamName());

}  // namespace
}  // namespace weft::testing
