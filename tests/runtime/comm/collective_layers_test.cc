#include "runtime/engine/engine.h"
#include "tests/runtime/comm/teams.h"
#include "tests/support/experiments.h"
#include "weft/weft.h"

namespace weft::testing {
namespace {

using Numbers = std::vector<double>;
using Build = std::function<Layer(Layer x, const LayerAttributes&)>;
using ::testing::AllOf;
using ::testing::HasSubstr;

// One step on the objective <y, g>, where y = build(x) and g is the data.
struct Probe {
  Numbers y, dx;  // For the whole mini-batch, or for the weights that x is.
  double objective;

  // x is an entry of its own for each sample, or else one that all share.
  Probe(const Build& build, const Team& team, DataType datatype, const Numbers& x, const Numbers& g) {
    const Graph graph;
    const LayerAttributes attributes = {.datatype = datatype};
    const auto samples = std::ssize(g);
    const Weights weights(graph, {.initializer = ValueInitializer{.values_d = x}, .name = "x", .datatype = datatype});
    const Layer input =
        x.size() == 1
            ? WeightsLayer(graph, {.dims = {1}, .weights = {weights}, .attributes = attributes})
            : Embedding(
                  MiniBatchIndex(graph),
                  {.num_embeddings = samples, .embedding_dim = 1, .weights = {weights}, .attributes = attributes});
    const Layer output = build(Reshape(input, {.dims = {1}, .attributes = attributes}), attributes);
    output.set_name("y");
    const Experiment experiment = Export({.objective = {output * Input(graph, DataField::kSamples)}}, {},
                                         Sgd{.learn_rate = static_cast<double>(samples)});
    runtime::Engine engine(experiment, {.samples = {{1}}}, team.options,
                           std::make_shared<runtime::Communicator>(team.options.comm));
    engine.Step(Mode::kTraining, {samples, ShareOf(g, samples, team)},
                {.layers = {"y"}, .gradients = {}, .finiteness = true});
    y = engine.GatherOutput(*std::ranges::find(engine.summary().layers, "y", &compiler::LayerInfo::name), 0).values;
    objective = engine.FinishPass(Mode::kTraining).objective * static_cast<double>(samples);
    dx = engine.ReadWeights(engine.WeightsNamed("x")).values;
    for (size_t i = 0; i < x.size(); ++i) dx[i] = x[i] - dx[i];
  }
};

struct Case {
  std::string name;
  Build build;
  std::function<double(int receiver, int sender)> entry;
};

std::vector<Case> Cases(int size) {
  return {
      {"sum", [](Layer x, const auto& attributes) { return AllReduce(x, {.mode = "sum", .attributes = attributes}); },
       [](int, int) { return 1; }},
      {"mean", [](Layer x, const auto& attributes) { return AllReduce(x, {.attributes = attributes}); },
       [=](int, int) { return 1.0 / size; }},
      {"broadcast",
       [=](Layer x, const auto& attributes) { return Broadcast(x, {.root = size - 1, .attributes = attributes}); },
       [=](int, int q) { return q == size - 1; }},
      {"one-way ring",
       [](Layer x, const auto& attributes) {
         return NeighborAverage(
             x, {.topology = "ring", .mixing = Mixing{.ring_style = "right"}, .attributes = attributes});
       },
       [=](int r, int q) { return (q == r ? 0.5 : 0) + ((q + 1) % size == r ? 0.5 : 0); }},
  };
}

class CollectiveLayers : public TeamTest {};

TEST_P(CollectiveLayers, CombineTheSamplesThatHaveOnePlaceOnTheirRanks) {
  InTeamsOfEverySize([](const Team& team) {
    const int samples = 2 * team.size;
    const Numbers x = RandomValues(1, samples), g = RandomValues(2, samples);
    for (const Case& row : Cases(team.size)) {
      Numbers y(samples), dx(samples);
      for (int to = 0; to < samples; ++to) {
        for (int from = to / team.size * team.size, rank = 0; rank < team.size; ++from, ++rank) {
          y[to] += row.entry(to % team.size, rank) * x[from];
          dx[from] += row.entry(to % team.size, rank) * g[to];
        }
      }
      for (const DataType datatype : {DataType::kFloat, DataType::kDouble}) {
        const Probe probe(row.build, team, datatype, x, g);
        EXPECT_THAT(probe.y, ArrayNear(y, datatype == DataType::kDouble ? 1e-14 : 1e-6)) << row.name;
        EXPECT_THAT(probe.dx, ArrayNear(dx, 1e-6)) << row.name;
      }
    }
  });
}

// Of three samples, the ranks hold different numbers, and the fourth rank none.
TEST_P(CollectiveLayers, TakeWeightsWhateverTheLocalBatches) {
  InTeamsOfEverySize([](const Team& team) {
    const Numbers g = {1, 10, 100};
    for (const Case& row : Cases(team.size)) {
      double factor = 0;
      for (int rank = 0; rank < team.size; ++rank) factor += row.entry(0, rank);
      const auto of_square = [&](Layer x, const LayerAttributes& attributes) { return row.build(x * x, attributes); };
      const Probe probe(of_square, team, DataType::kFloat, {3}, g);
      EXPECT_THAT(probe.y, ArrayNear(Numbers(3, 9 * factor), 1e-6)) << row.name;
      EXPECT_THAT(probe.dx, ArrayNear(Numbers{6 * 111 * factor}, 1e-6)) << row.name;
    }
  });
}

TEST_P(CollectiveLayers, LayersBetweenAllGatherAndReduceScatterSeeAllSamples) {
  InTeamsOfEverySize([](const Team& team) {
    for (const int samples : {3, 7}) {
      const Numbers x = RandomValues(1, samples), g = RandomValues(2, samples);
      const auto weighted_by_row = [](Layer own, const LayerAttributes& attributes) {
        return ReduceScatter(Square(AllGather(own, {.attributes = attributes})) * (MiniBatchIndex(own.graph()) + 1),
                             {.attributes = attributes});
      };
      Numbers y(samples), dx(samples);
      for (int rank = 0, row = 1; rank < team.size; ++rank) {
        for (int sample = rank; sample < samples; sample += team.size, ++row) {
          y[sample] = team.size * row * x[sample] * x[sample];
          dx[sample] = team.size * row * 2 * x[sample] * g[sample];
        }
      }
      const Probe probe(weighted_by_row, team, samples == 3 ? DataType::kFloat : DataType::kDouble, x, g);
      EXPECT_THAT(probe.y, ArrayNear(y, 1e-6));
      EXPECT_THAT(probe.dx, ArrayNear(dx, 1e-6));
    }
  });
}

// So it, and the gradients before and after the allgather, are P times those of the model without one.
TEST_P(CollectiveLayers, AnObjectiveOnGatheredSamplesIsTheSumOfTheRanks) {
  const auto model = [](bool gathers, double scale) {
    const Graph graph;
    Layer y =
        ChannelwiseFullyConnected(Input(graph, DataField::kSamples), {.output_channel_dims = {2}, .name = "before"});
    y = Identity(gathers ? AllGather(y) : y, {.name = "rows"});
    y = FullyConnected(Gru(y, {.hidden_size = 2, .name = "gru"}),
                       {.num_neurons = 2, .has_bias = true, .name = "after"});
    return Export({.objective = {{L2Norm2(y), scale}, {Reduction(y), scale}}}, {}, Sgd{.learn_rate = 0.1});
  };
  InTeamsOfEverySize([&](const Team& team) {
    const DataDims data = {.samples = {{4, 3}}};
    const Numbers samples = RandomValues(3, 60);
    Session gathered(model(true, 1), data, team.options),
        plain(model(false, team.size), data, {.device = Device::kReference});
    gathered.Step(Mode::kTraining, {5, ShareOf(samples, 5, team)});
    plain.Step(Mode::kTraining, {5, ShareOf(samples, 5, {1, 0, {}})});
    EXPECT_NEAR(gathered.FinishPass(Mode::kTraining).objective, plain.FinishPass(Mode::kTraining).objective, 1e-5);
    for (const std::string& name : plain.weights_names())
      EXPECT_THAT(gathered.weights(name).values, ArrayNear(plain.weights(name).values, 1e-5)) << name;
  });
}

TEST_P(CollectiveLayers, AShortLastBatchThatDoesNotDivideStopsAllRanksBeforeTheFirstStep) {
  InTeamsOf(4, [](const Team& team) {
    const Graph graph;
    const Layer mean = AllReduce(Input(graph, DataField::kSamples), {.name = "mean"});
    const Experiment experiment = Export({.objective = {mean}}, {.mini_batch_size = 8}, Sgd{},
                                         {SyntheticReader(Mode::kTraining, {.num_samples = 11, .dims = {1}})});
    EXPECT_THAT(ErrorOf([&] { Train(experiment, team.options, {nullptr, nullptr}); }),
                AllOf(HasSubstr("collective_layers_test.cc:"),
                      HasSubstr("AllReduce \"mean\" needs as many samples on each rank"),
                      HasSubstr("4 ranks do not divide a mini-batch of 3")));
  });
}

INSTANTIATE_TEST_SUITE_P(Fabrics, CollectiveLayers, ::testing::ValuesIn(kAllFabrics),
                         ::testing::PrintToStringParamName());

}  // namespace
}  // namespace weft::testing
