// Models whose samples and weights are split over the ranks, against the same on one rank of the reference backend.

#include <cstdlib>

#include "base/block.h"
#include "base/dims.h"
#include "tests/runtime/comm/random_model.h"
#include "tests/runtime/comm/teams.h"
#include "tests/support/experiments.h"

namespace weft::testing {
namespace {

using Numbers = std::vector<double>;

// The samples of a mini-batch, of which each rank takes what it should.
class WholeBatch {
 public:
  WholeBatch(uint64_t key, int64_t size, const DataDims& data)
      : size_(size),
        samples_(RandomValues(2 * key, size * EntryCount(data.samples))),
        responses_(RandomValues(2 * key + 1, size * EntryCount(data.responses))) {}

  void Step(Session& session, Mode mode, const Team& team) const {
    session.Step(mode, {size_, ShareOf(samples_, size_, team), {}, ShareOf(responses_, size_, team)});
  }

  void StepInBlocks(Session& session, Mode mode) const {
    const BatchPart part = session.part(size_);
    session.Step(mode, {.size = size_,
                        .samples = Blocks(samples_, part.positions, part.samples),
                        .responses = Blocks(responses_, part.positions, part.responses),
                        .is_in_blocks = true});
  }

  static std::vector<float> Blocks(const Numbers& all, const std::vector<int64_t>& positions, const Block& block) {
    std::vector<float> own;
    for (const int64_t position : positions) {
      for (int64_t i = 0; !all.empty() && i < EntryCount(block); ++i)
        own.push_back(static_cast<float>(all[position * EntryCount(block.whole) + PlaceInWhole(block, i)]));
    }
    return own;
  }

 private:
  int64_t size_;
  Numbers samples_, responses_;
};

const Team kAlone = {1, 0, {.device = Device::kReference}};

void ExpectToTrainLikeOneRank(const Experiment& experiment, const Experiment& alone, const DataDims& data,
                              int64_t batch_size, double tolerance, const Team& team) {
  Session split(experiment, data, team.options), whole(alone, data, kAlone.options);
  const WholeBatch first(1, batch_size, data), second(2, batch_size, data), test(3, batch_size % 3 + 1, data);
  first.Step(split, Mode::kTraining, team), first.Step(whole, Mode::kTraining, kAlone);
  second.StepInBlocks(split, Mode::kTraining), second.Step(whole, Mode::kTraining, kAlone);
  test.Step(split, Mode::kTest, team), test.Step(whole, Mode::kTest, kAlone);
  for (const Mode mode : {Mode::kTraining, Mode::kTest}) {
    const double want = whole.FinishPass(mode).objective;
    EXPECT_NEAR(split.FinishPass(mode).objective, want, tolerance * want);
  }
  for (const std::string& name : whole.weights_names())
    EXPECT_THAT(split.weights(name).values, ArrayNearAtScale(whole.weights(name).values, tolerance, 1)) << name;
}

class Splitting : public TeamTest {};

// WEFT_MODELS="first count" searches further, and on all ranks that the program has.
TEST_P(Splitting, RandomModelsOnRandomMeshesTrainLikeOneRank) {
  uint64_t first = 0, count = GetParam() >= Fabric::kCuda ? 2 : 40;
  const char* search = std::getenv("WEFT_MODELS");
  if (search != nullptr) std::istringstream(search) >> first >> count;
  for (uint64_t seed = first; seed < first + count; ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    if (search != nullptr && WorldRank() == 0) std::cerr << "seed " << seed << "\n";
    InTeamsOf(search != nullptr ? INT32_MAX : (seed % 5 == 4 ? 3 : 4), [&](const Team& team) {
      const DataType datatype = seed % 2 == 0 ? DataType::kDouble : DataType::kFloat;
      const RandomModel model(seed, team.size, datatype), alone(seed, 1, datatype);
      ExpectToTrainLikeOneRank(*model.experiment, *alone.experiment, model.data, model.batch_size,
                               datatype == DataType::kDouble ? 1e-10 : 1e-4, team);
    });
  }
}

Layer NormalizedConvolution(const Graph& graph, const std::vector<int64_t>& dims) {
  const Layer x = Input(graph, DataField::kSamples, {.dims = dims});
  return BatchNormalization(Convolution(x, {.out_channels = dims[0], .kernel_size = {3}, .padding = {1}}),
                            {.epsilon = 0.1, .name = "y"});
}

TEST_P(Splitting, LocalBatchStatisticsAreThoseOfWholeSamples) {
  const DataDims data = {.samples = {{2, 5, 4}}, .responses = {{2, 5, 4}}};
  const auto trained = [&](const Team& team, const RankMesh& mesh) {
    const Graph graph;
    const Layer loss =
        MeanSquaredError(NormalizedConvolution(graph, *data.samples), Input(graph, DataField::kResponses));
    Session session(Export({.objective = {loss}}, {.mesh = mesh}, Sgd{.learn_rate = 0.1}), data, team.options);
    for (const uint64_t key : {1, 2}) WholeBatch(key, 5, data).StepInBlocks(session, Mode::kTraining);
    return session.FinishPass(Mode::kTraining).objective;
  };
  double want = 0;
  InTeamsOf(2, [&](const Team& team) { want = trained(team, {}); });
  InTeamsOf(4, [&](const Team& team) { EXPECT_NEAR(trained(team, {.height = 2}), want, 1e-5); });
}

TEST_P(Splitting, APredictorTakesAndGivesBlocks) {
  constexpr int64_t kBatch = 2;
  const DataDims data = {.samples = {{2, 7, 5}}};
  const Graph graph;
  const Experiment experiment = Export({.objective = {L2Norm2(NormalizedConvolution(graph, *data.samples))}},
                                       {.mesh = RankMesh{.height = 2, .width = 2}}, Sgd{.learn_rate = 0.1});
  WeightsSet weights;
  Session start(experiment, data, kAlone.options);
  for (const std::string& name : start.weights_names()) weights.tensors[name] = start.weights(name);
  const Numbers x = RandomValues(1, kBatch * EntryCount(data.samples)), factors = RandomValues(2, std::ssize(x));
  const auto run = [&](Predictor& predictor) {
    const std::vector<float> own = WholeBatch::Blocks(x, {0, 1}, predictor.input_block()),
                             own_factors = WholeBatch::Blocks(factors, {0, 1}, predictor.outputs()[0].block);
    std::vector<float> y(own_factors.size()), product(own.size());
    predictor.Predict({kBatch, own}, {y});
    predictor.VectorJacobianProduct({kBatch, own}, {own_factors}, product);
    return std::pair(Numbers(y.begin(), y.end()), Numbers(product.begin(), product.end()));
  };
  PredictorOptions options = {.prediction = {{"y"}, data}, .max_batch_size = 3, .device = Device::kReference};
  Predictor whole(experiment, weights, options);
  const auto [y, product] = run(whole);
  const auto part_of = [](const Numbers& all, const Block& block) {
    const std::vector<float> own = WholeBatch::Blocks(all, {0, 1}, block);
    return Numbers(own.begin(), own.end());
  };
  InTeamsOf(4, [&](const Team& team) {
    options.device = team.options.device, options.comm = team.options.comm, options.threads = 1;
    Predictor split(experiment, weights, options);
    EXPECT_LE(EntryCount(split.input_block()), 2 * 4 * 3);
    const auto got = run(split);
    EXPECT_THAT(got.first, ArrayNearAtScale(part_of(y, split.outputs()[0].block), 1e-5, 1));
    EXPECT_THAT(got.second, ArrayNearAtScale(part_of(product, split.input_block()), 1e-5, 1));
  });
}

INSTANTIATE_TEST_SUITE_P(Fabrics, Splitting, ::testing::ValuesIn(kAllFabrics), ::testing::PrintToStringParamName());

}  // namespace
}  // namespace weft::testing
