#include "compiler/model/structure/topology.h"

#include <numeric>

#include "compiler/model/compile.h"
#include "proto/document.h"
#include "tests/support/backends.h"
#include "tests/support/experiments.h"

namespace weft::testing {
namespace {

using compiler::Topology;
using Numbers = std::vector<double>;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

// The layer `last` is on line 2, and its parent "a" is the data.
Experiment Ending(const std::string& last, const std::string& others = "") {
  return Experiment::FromText(
      "model { layer { name: 'a' input { data_field: 'samples' } } " + others + "\nlayer { name: 'y' " + last + " } }",
      "f");
}

Topology Read(const std::string& settings, int ranks) {
  const Experiment experiment = Ending("parents: 'a' neighbor_average { " + settings + " }");
  const auto& layer = DocumentOf(experiment).root.model().layer(1).neighbor_average();
  return compiler::ReadTopology(layer.topology(), layer.mixing(), compiler::Mesh{ranks}, {}, {});
}

Numbers Times(const ir::MixAttr& matrix, const Numbers& x) {
  Numbers y(x.size());
  for (size_t i = 0; i < matrix.weights.size(); ++i) y[matrix.receivers[i]] += matrix.weights[i] * x[matrix.senders[i]];
  return y;
}

Numbers Counting(int count) {
  Numbers x(count);
  std::iota(x.begin(), x.end(), 0);
  return x;
}

// 1 minus the 2-norm of what the matrix does to vectors of mean 0, by power iteration.
double SpectralGap(const ir::MixAttr& matrix, int ranks) {
  Numbers x = RandomValues(1, ranks);
  double length = 0;
  for (int iteration = 0; iteration < 1500; ++iteration) {
    const double mean = std::reduce(x.begin(), x.end()) / ranks;
    for (double& entry : x) entry -= mean;
    x = Times(matrix.Transposed(), Times(matrix, x));
    length = std::sqrt(std::inner_product(x.begin(), x.end(), x.begin(), 0.0));
    if (length < 1e-12) break;
    for (double& entry : x) entry /= length;
  }
  return 1 - std::sqrt(length);
}

TEST(Topologies, HaveThePublishedSpectralGaps) {
  const std::vector<std::tuple<std::string, double, double>> gaps = {{"ring", 0.195, 0.0032},
                                                                     {"", 0.5, 0.286},
                                                                     {"mesh", 0.146, 0.032},
                                                                     {"star", 0.125, 0.016},
                                                                     {"fully_connected", 1, 1}};
  for (const auto& [name, of_8, of_64] : gaps) {
    EXPECT_NEAR(SpectralGap(Read("topology: '" + name + "'", 8).rounds.at(0), 8), of_8, 5e-4) << name;
    EXPECT_NEAR(SpectralGap(Read("topology: '" + name + "'", 64).rounds.at(0), 64), of_64, 5e-4) << name;
  }
}

TEST(Topologies, KeepConstantsAndTheMeanOnAnyNumberOfRanks) {
  for (const std::string settings :
       {"'ring'", "'ring' mixing { ring_style: 'left' }", "'ring' mixing { ring_style: 'right' }", "'exponential_two'",
        "'one_peer_exponential'", "'mesh'", "'star'", "'fully_connected'"}) {
    for (int ranks = 1; ranks <= 13; ++ranks) {
      for (const ir::MixAttr& matrix : Read("topology: " + settings, ranks).rounds) {
        const Numbers ones(ranks, 1);
        EXPECT_THAT(Times(matrix, ones), ArrayNear(ones, 1e-14)) << settings << ranks;
        EXPECT_THAT(Times(matrix.Transposed(), ones), ArrayNear(ones, 1e-14)) << settings << ranks;
      }
    }
  }
}

TEST(Topologies, RingsHaveADirection) {
  const auto of = [](const std::string& style, int ranks) {
    return Times(Read("topology: 'ring' mixing { ring_style: '" + style + "' }", ranks).rounds[0], Counting(ranks));
  };
  EXPECT_THAT(of("left", 3), ElementsAre(0.5, 1.5, 1));
  EXPECT_THAT(of("right", 3), ElementsAre(1, 0.5, 1.5));
  EXPECT_THAT(of("both", 2), ElementsAre(0.5, 0.5));
}

TEST(Topologies, OnePeerPerRoundGivesTheExactMeanAfterAllRounds) {
  const Topology topology = Read("topology: 'one_peer_exponential'", 8);
  EXPECT_EQ(topology.rounds.size(), 3);
  Numbers x = Counting(8);
  for (const ir::MixAttr& matrix : topology.rounds) x = Times(matrix, x);
  EXPECT_THAT(x, ::testing::Each(3.5));
}

TEST(Topologies, UniformWeightsOnAStarDriftFromTheMean) {
  const ir::MixAttr matrix = Read("topology: 'star' mixing { uniform: true }", 8).rounds[0];
  Numbers x = Counting(8);
  for (int step = 0; step < 100; ++step) x = Times(matrix, x);
  EXPECT_THAT(x, ArrayNear(Numbers(8, 28.0 / 11), 1e-9));
}

std::string ErrorOnRanks(const Experiment& experiment, int ranks) {
  return ErrorOf(
      [&] { compiler::Compile(experiment, {.data = {.samples = {{2}}}, .batch_size = 4, .mesh = {ranks}}, {}); });
}

TEST(CollectiveErrors, NameTheLineAndTheCause) {
  const auto custom = [](const std::string& first, const std::string& second) {
    return "neighbor_average { topology: 'custom' mixing { neighbors { " + first + " } neighbors { " + second +
           " } } }";
  };
  const std::string halves = "sources: [0, 1] weights: [0.5, 0.5]";
  const std::vector<std::tuple<std::string, int, std::string>> mistakes = {
      {"all_reduce { mode: 'meen' }", 1, "did you mean \"mean\"?"},
      {"all_reduce {}", 3, "3 ranks do not divide a mini-batch of 4"},
      {"neighbor_average {}", 3, "3 ranks do not divide a mini-batch of 4"},
      {"broadcast { root: 2 }", 2, "has the root 2, but the trainer has 2 ranks"},
      {"broadcast { root: -1 }", 2, "must be 0 or more"},
      {"reduce_scatter {}", 1, "needs the whole mini-batch on each rank"},
      {"neighbor_average { topology: 'rign' }", 2, "did you mean \"ring\"?"},
      {"neighbor_average { topology: 'ring' mixing { ring_style: 'up' } }", 2, "there is no ring_style \"up\""},
      {"neighbor_average { mixing { ring_style: 'left' } }", 2, "ring_style needs the topology \"ring\""},
      {"neighbor_average { round: 1 }", 2, "only the topology one_peer_exponential has"},
      {"neighbor_average { mixing { group_size: 3 } }", 4, "groups of 3 do not divide 4 ranks"},
      {"neighbor_average { mixing { group_size: -2 } }", 4, "or -1 for a node, but is -2"},
      {"neighbor_average { topology: 'custom' }", 2, "needs mixing { neighbors"},
      {"neighbor_average { mixing { neighbors {} } }", 1, "neighbors need the topology \"custom\""},
      {custom(halves, halves), 4, "lists the neighbors of 2 ranks, but the trainer has 4 ranks"},
      {custom(halves, "sources: [0, 1] weights: [0.5, 0.4]"), 2, "rank 1 has weights that sum to 0.9, not to 1"},
      {custom(halves, "sources: 1 weights: nan"), 2, "rank 1 has weights that sum to nan"},
      {custom("sources: [0, 1] weights: 1", halves), 2, "rank 0 has 2 sources and 1 weight"},
      {custom("sources: 2 weights: 1", halves), 2, "has 2 among its sources, but the ranks are 0 to 1"},
      {custom("sources: [1, 1] weights: [0.5, 0.5]", halves), 2, "has 1 twice among its sources"},
      {custom(halves + " destinations: 1", halves), 2,
       "rank 1 does not send to rank 0, which has it among its sources"},
      {custom(halves + " destinations: 1", "sources: 1 weights: 1 destinations: 0"), 2,
       "rank 0 sends to rank 1, which does not have it among its sources"},
  };
  for (const auto& [layer, ranks, message] : mistakes)
    EXPECT_THAT(ErrorOnRanks(Ending("parents: 'a' " + layer), ranks),
                AllOf(HasSubstr("f:2: error"), HasSubstr(message)));
  EXPECT_EQ(ErrorOnRanks(Ending("parents: 'a' " + custom(halves + " destinations: 1", halves + " destinations: 0")), 2),
            "no error");
}

TEST(CollectiveErrors, GatheredSamplesStayApartFromOthers) {
  const std::vector<std::pair<std::string, std::string>> mistakes = {
      {"parents: ['a', 'all'] sum {}", "Sum \"y\" combines a gathered mini-batch with a rank's own samples"},
      {"parents: 'all' all_gather {}", "takes a mini-batch that is already gathered"},
      {"parents: 'all' batch_normalization {}", "works across samples"},
      {"parents: 'all' batchwise_reduce_sum {}", "works across samples"},
  };
  for (const auto& [layer, message] : mistakes) {
    EXPECT_THAT(ErrorOnRanks(Ending(layer, "layer { name: 'all' parents: 'a' all_gather {} }"), 1),
                AllOf(HasSubstr("f:2: error"), HasSubstr(message)));
  }
}

}  // namespace
}  // namespace weft::testing
