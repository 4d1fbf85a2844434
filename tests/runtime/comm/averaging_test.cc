#include <absl/strings/str_cat.h>

#include <numeric>
#include <thread>

#include "base/counter_random.h"
#include "compiler/model/compile.h"
#include "tests/runtime/comm/teams.h"
#include "tests/support/training.h"
#include "weft/weft.h"

namespace weft::testing {
namespace {

using ::testing::HasSubstr;
using Numbers = std::vector<double>;
using Matrix = std::vector<Numbers>;

Experiment Averaged(const Experiment& experiment, const std::string& settings) {
  return With(experiment, {"trainer." + settings});
}

std::string Neighbors(const std::string& settings) { return "neighbor_averaging={ " + settings + " }"; }
std::string Periods(const std::string& settings) { return "periodic_averaging={ " + settings + " }"; }

// The loss of a sample x is (w x - 1)^2, in f64.
Experiment Line() {
  return Experiment::FromText(R"(model {
    layer { name: "x" datatype: DOUBLE input { data_field: "samples" } }
    layer { name: "y" datatype: DOUBLE parents: "x" weights: "w" fully_connected { num_neurons: 1 } }
    layer { name: "one" datatype: DOUBLE constant { value: 1 num_neurons: 1 } }
    layer { name: "loss" datatype: DOUBLE parents: ["y", "one"] mean_squared_error {} }
    weights { name: "w" datatype: DOUBLE initializer { constant_initializer { value: 2 } } }
    objective_function { layer_term { layer: "loss" } } }
    optimizer { sgd { learn_rate: 0.0625 momentum: 0.5 } })");
}

// The mean within each of these groups of neighbouring ranks.
Matrix Groups(const std::vector<int>& sizes) {
  Matrix matrix;
  for (const int size : sizes) {
    Numbers row(4);
    std::fill_n(row.begin() + std::ssize(matrix), size, 1.0 / size);
    matrix.insert(matrix.end(), size, row);
  }
  return matrix;
}

// Rank r has these weights for r, r - 1, r - 2 and r - 3.
Matrix Circulant(const Numbers& weights) {
  Matrix matrix(4, Numbers(4));
  for (int rank = 0; rank < 4; ++rank) {
    for (int back = 0; back < 4; ++back) matrix[rank][(rank - back + 4) % 4] = weights[back];
  }
  return matrix;
}

struct Method {
  std::string settings;
  std::vector<Matrix> cycle;  // For steps 1, 2, ...
  bool adapts_with_combine = false;
  int warm_up = 0;
};

// Four ranks in one process. Rank r has the sample (r + 1) / 2 at every step.
class Simulation {
 public:
  explicit Simulation(Method method) : method_(std::move(method)) {}

  // Returns the mean loss, which depends on every replica.
  double Step() {
    Numbers gradients(4), adapted(4);
    double loss = 0;
    for (int rank = 0; rank < 4; ++rank) {
      const double x = (rank + 1) / 2.0, error = w_[rank] * x - 1;
      loss += error * error / 4;
      gradients[rank] = 2 * error * x;
    }
    const bool warms_up = steps_ < method_.warm_up;
    const Matrix& matrix = method_.cycle[steps_++ % method_.cycle.size()];
    for (int rank = 0; rank < 4; ++rank) {
      velocity_[rank] = 0.5 * velocity_[rank] + (warms_up ? Mean(gradients) : gradients[rank]);
      adapted[rank] = w_[rank] - 0.0625 * velocity_[rank];
    }
    const Numbers old = w_, &sent = method_.adapts_with_combine ? old : adapted;
    for (int rank = 0; rank < 4; ++rank)
      w_[rank] = std::inner_product(sent.begin(), sent.end(), matrix[rank].begin(), adapted[rank] - sent[rank]);
    return loss;
  }

  double mean() const { return Mean(w_); }

 private:
  static double Mean(const Numbers& values) { return std::reduce(values.begin(), values.end()) / 4; }

  Method method_;
  int steps_ = 0;
  Numbers w_ = Numbers(4, 2), velocity_ = Numbers(4);
};

class Averaging : public TeamTest {};

TEST_P(Averaging, FollowsASimulationInOneProcess) {
  const Matrix alone = Groups({1, 1, 1, 1}), pairs = Groups({2, 2}), all = Groups({4});
  const Matrix ring = Circulant({1. / 3, 1. / 3, 0, 1. / 3}), back1 = Circulant({.5, .5, 0, 0}),
               back2 = Circulant({.5, 0, .5, 0});
  const Matrix star = {{.25, .25, .25, .25}, {.25, .75, 0, 0}, {.25, 0, .75, 0}, {.25, 0, 0, .75}};
  const Matrix mesh = {{1. / 3, 1. / 3, 1. / 3, 0},
                       {1. / 3, 1. / 3, 0, 1. / 3},
                       {1. / 3, 0, 1. / 3, 1. / 3},
                       {0, 1. / 3, 1. / 3, 1. / 3}};
  const std::vector<Method> methods = {
      {Neighbors(""), {Circulant({1. / 3, 1. / 3, 1. / 3, 0})}},
      {Neighbors("topology: 'ring'"), {ring}},
      {Neighbors("topology: 'ring' mixing { ring_style: 'right' } adapt_with_combine: true"), {back1}, true},
      {Neighbors("topology: 'star' adapt_with_combine: true num_steps_per_communication: 2"), {alone, star}, true},
      {Neighbors("topology: 'mesh'"), {mesh}},
      {Neighbors("topology: 'fully_connected' adapt_with_combine: true"), {all}, true},
      {Neighbors("topology: 'one_peer_exponential' num_steps_per_communication: 2"), {alone, back1, alone, back2}},
      {Neighbors("topology: 'custom' mixing { neighbors { sources: 0 weights: 1 } neighbors { sources: [0, 1] weights: "
                 "[0.75, 0.25] }"
                 " neighbors { sources: 1 weights: 1 } neighbors { sources: 3 weights: 1 } }"),
       {{{1, 0, 0, 0}, {.75, .25, 0, 0}, {0, 1, 0, 0}, {0, 0, 0, 1}}}},
      {Periods("level { period: 1 group_size: 2 } level { period: 4 }"), {pairs, pairs, pairs, all}},
      {Periods("level { period: 1 group_sizes: [1, 2, 1] } level { period: 3 }"),
       {Groups({1, 2, 1}), Groups({1, 2, 1}), all}},
      {Periods("level { period: 2 group_sizes: [3, 1] } level { period: 3 }"),
       {alone, Groups({3, 1}), all, Groups({3, 1}), alone, all}},
      {Periods("level { period: 1 group_size: -1 } level { period: 5 }"), {all}},
      {Periods("level { period: 4 } warmup_steps: 2"), {alone, alone, alone, all}, false, 2}};
  InTeamsOf(4, [&](const Team& team) {
    const std::vector sample = {static_cast<float>(team.rank + 1) / 2};
    for (const Method& method : methods) {
      Session session(Averaged(Line(), method.settings), {.samples = {{1}}}, team.options);
      Simulation simulation(method);
      for (int step = 1; step <= 9; ++step) {
        SCOPED_TRACE(absl::StrCat(method.settings, ", step ", step));
        session.Step(Mode::kTraining, {4, sample});
        EXPECT_NEAR(session.FinishPass(Mode::kTraining).objective, simulation.Step(), 1e-12);
        // Looking at the mean must not disturb the replicas.
        const double w = simulation.mean();
        EXPECT_NEAR(session.weights("w").values[0], w, 1e-12);
        session.Step(Mode::kTest, {4, sample});
        EXPECT_NEAR(session.FinishPass(Mode::kTest).objective, 1.875 * w * w - 2.5 * w + 1, 1e-12);
      }
    }
  });
}

// With statistics over all ranks, and a last mini-batch that does not divide.
Experiment Network(const std::string& optimizer, const std::string& callbacks = "") {
  return With(Restartable("checkpoint_dir: 'saved'", callbacks), {"optimizer={ " + optimizer + " }"});
}
constexpr const char* kMomentum = "sgd { learn_rate: 0.1 momentum: 0.9 }";
constexpr const char* kAdam = "adam { learn_rate: 0.01 beta1: 0.9 beta2: 0.99 eps: 1e-8 }";

TEST_P(Averaging, OverAllRanksAtEveryStepIsDataParallelism) {
  const TrainingResult momentum = Train(Network(kMomentum), {.device = Device::kReference}, kQuiet);
  const TrainingResult adam = Train(Network(kAdam), {.device = Device::kReference}, kQuiet);
  InTeamsOfEverySize([&](const Team& team) {
    for (const std::string& method : {Neighbors("topology: 'fully_connected'"), Periods("")})
      ExpectSameRun(Train(Averaged(Network(kMomentum), method), team.options, kQuiet), momentum, 2e-5);
    ExpectSameRun(
        Train(Averaged(Network(kAdam), Periods("level { period: 9 } warmup_steps: 28")), team.options, kQuiet), adam,
        2e-5);
  });
}

TEST_P(Averaging, WorksWithCallbacksThatEditOrWatchWeights) {
  const WorkingFolder folder;
  const Experiment experiment = Network(kMomentum,
                                        "callback { set_weights_value { weights: 'v' value: 0.5 step: 3 } } callback { "
                                        "check_nan {} } callback { dump_gradients { interval: 9 } }"
                                        "callback { perturb_weights { output_name: 'w' scale: 0.1 perturb_probability: "
                                        "0.5 lower: -9 upper: 9 batch_interval: 5 } }"
                                        "callback { check_gradients { execution_modes: 'validation' step_size: 0.01 } "
                                        "} callback { evaluate_progress { batch_interval: 4 } }");
  const TrainingResult plain = Train(experiment, {.device = Device::kReference}, kQuiet);
  InTeamsOf(4, [&](const Team& team) {
    ExpectSameRun(Train(Averaged(experiment, Periods("")), team.options, kQuiet), plain, 2e-5);
    const Experiment adaptive = Network(
        "hypergradient_adam { init_learning_rate: 0.01 hyper_learning_rate: 1e-4 beta1: 0.9 beta2: 0.99 eps: 1e-8 }",
        "callback { clip_gradient_norm { global_norm: true value: 1 } }");
    EXPECT_LT(Train(Averaged(adaptive, Neighbors("")), team.options, kQuiet).test->objective, 2);
    const Experiment spoilt = Network(
        kMomentum, "callback { set_weights_value { weights: 'v' value: nan step: 3 } } callback { check_nan {} }");
    EXPECT_THAT(ErrorOf([&] { Train(Averaged(spoilt, Neighbors("")), team.options, kQuiet); }),
                HasSubstr("check_nan failed in training step 3"));
  });
}

TEST_P(Averaging, RanksAreEqualAfterAGlobalStepAndLogTheirLoss) {
  InTeamsOf(4, [&](const Team& team) {
    const Experiment experiment = Averaged(Line(), Periods("level { period: 1 group_size: 2 } level { period: 2 }"));
    const auto loss_on = [&](int rank) {  // The other ranks' samples are 0, so each of them adds 1.
      Session copy(experiment, {.samples = {{1}}}, team.options);
      for (int step = 0; step < 2; ++step)
        copy.Step(Mode::kTraining, {4, std::vector{0.3F * static_cast<float>(team.rank)}});
      copy.FinishPass(Mode::kTraining);
      copy.Step(Mode::kTraining, {4, std::vector{team.rank == rank ? 0x1p30F : 0}});
      return copy.FinishPass(Mode::kTraining).objective;
    };
    const double first = loss_on(0);
    for (int rank = 1; rank < 4; ++rank) EXPECT_EQ(loss_on(rank), first);

    std::ostringstream log;
    Train(Averaged(With(Bowl("sgd { learn_rate: 0.25 }"),
                        {"trainer.mini_batch_size=4", "data_reader.reader[0].num_samples=16", "model.num_epochs=1"}),
                   Periods("level { period: 2 }")),
          team.options, {&log, nullptr});
    // The steps' losses are 25, 25 / 4, 25 / 16 and 25 / 64.
    EXPECT_EQ(log.str(), team.rank > 0 ? ""
                                       : "model0 (instance 0) step 2 averaged loss : 15.625\nmodel0 (instance 0) step "
                                         "4 averaged loss : 0.976562\n");
  });
}

TEST_P(Averaging, ResumesBitForBitInTheMiddleOfAPeriod) {
  for (const std::string& method : {Neighbors("topology: 'one_peer_exponential' adapt_with_combine: true"),
                                    Periods("level { period: 2 group_size: 2 } level { period: 8 } warmup_steps: 2")}) {
    const WorkingFolder folder;
    const Experiment experiment =
        With(Averaged(Network(kAdam), method), {"trainer.callback[0].checkpoint.checkpoint_steps=11"});
    InTeamsOf(4, [&](const Team& team) {
      const TrainingResult unbroken = Train(experiment, team.options, kQuiet);
      const std::string from =
          "trainer.callback[0].checkpoint={ restart_dir: "
          "'saved/trainer0/sgd.shared.training_batch_begin.epoch.1.step.11' }";
      std::ostringstream warnings;
      ExpectSameRun(Train(With(experiment, {from}), team.options, {nullptr, &warnings}), unbroken, 0);
      EXPECT_THAT(warnings.str(), HasSubstr(team.rank == 0 ? "continuing" : ""));
    });
  }
}

TEST_P(Averaging, AStopFileEndsAllAtAGlobalStepWithTheMeanModel) {
  const WorkingFolder folder;
  const Experiment experiment = Averaged(Network(kAdam), Periods("level { period: 4 }"));
  TrainingResult stopped;
  InTeamsOf(4, [&](const Team& team) {
    // It appears during the first step. The first rank looks four times a second.
    const Stopping stopping = {[&] {
                                 folder.Write("stop", "");
                                 std::this_thread::sleep_for(std::chrono::milliseconds(300));
                                 return false;
                               },
                               "stop"};
    stopped = Train(experiment, team.options, kQuiet, stopping);
    EXPECT_EQ(stopped.ending, Ending::kStopFile);
  });
  EXPECT_EQ(std::filesystem::exists("saved/trainer0/sgd.shared.training_batch_begin.epoch.0.step.4"), WorldRank() == 0);
  InTeamsOf(3, [&](const Team& team) {
    if (team.size != 3) return;
    const TrainingResult fewer = Train(experiment, team.options, kQuiet, After(0));
    EXPECT_THAT(fewer.weights.at("w").values, ArrayNear(stopped.weights.at("w").values, 1e-7));
    EXPECT_EQ(Train(experiment, team.options, kQuiet).training.size(), 4);
  });
}

// Bluefog's test of its optimizers.
TEST_P(Averaging, BothOptimizersFitALinearModelToItsNoise) {
  constexpr int64_t kInputs = 16, kOutputs = 3, kBatch = 128, kBatches = 8;
  constexpr double kNoise = 1e-5;
  if (GetParam() == Fabric::kReference)
    GTEST_SKIP() << "it is slow, and the other tests compare it with the same formulas";
  const Graph graph;
  const Layer x = Input(graph, DataField::kSamples, {.dims = {kInputs}});
  const Layer loss = MeanSquaredError(FullyConnected(x, {.num_neurons = kOutputs}),
                                      Input(graph, DataField::kResponses, {.dims = {kOutputs}}));
  InTeamsOfEverySize([&](const Team& team) {
    std::vector<float> samples, responses;
    for (int64_t sample = 0; sample < (kBatches + 1) * kBatch; ++sample) {
      for (int64_t i = 0; i < kInputs; ++i)
        samples.push_back(static_cast<float>(RandomNormal(10 + team.rank, samples.size())));
      for (int64_t output = 0; output < kOutputs; ++output) {
        double sum = kNoise * RandomNormal(20 + team.rank, responses.size());
        for (int64_t i = 0; i < kInputs; ++i)
          sum += samples[sample * kInputs + i] * RandomNormal(1, output * kInputs + i) / 4;
        responses.push_back(static_cast<float>(sum));
      }
    }
    const auto batch = [&](int64_t index) -> Batch {
      return {kBatch * team.size,
              std::span(samples).subspan(index * kBatch * kInputs, kBatch * kInputs),
              {},
              std::span(responses).subspan(index * kBatch * kOutputs, kBatch * kOutputs)};
    };
    for (const bool with_combine : {false, true}) {
      Session session(
          Export({.objective = {loss}}, {.averaging = NeighborAveraging{.adapt_with_combine = with_combine}},
                 Adam{.learn_rate = 0.01 * team.size}),
          {.samples = {{kInputs}}, .responses = {{kOutputs}}}, team.options);
      for (int epoch = 0; epoch < 50; ++epoch) {
        for (int64_t index = 0; index < kBatches; ++index) session.Step(Mode::kTraining, batch(index));
        if (session.Step(Mode::kTest, batch(kBatches)); epoch < 47) {
          session.FinishPass(Mode::kTraining), session.FinishPass(Mode::kTest);
          continue;
        }
        EXPECT_LT(session.FinishPass(Mode::kTraining).objective, 1.5 * kNoise * kNoise) << with_combine;
        EXPECT_LT(session.FinishPass(Mode::kTest).objective, 1.5 * kNoise * kNoise) << with_combine;
      }
    }
  });
}

INSTANTIATE_TEST_SUITE_P(Fabrics, Averaging, ::testing::ValuesIn(kAllFabrics), ::testing::PrintToStringParamName());

compiler::Plan PlanOf(const std::string& settings, const compiler::Mesh& mesh, int phase = 0) {
  return compiler::Compile(Averaged(Line(), settings),
                           {.data = {.samples = {{1000}}}, .batch_size = 16, .mesh = mesh, .averaging_phase = phase},
                           {compiler::Backend::kCuda});
}

TEST(AveragingPlans, SendWhatTheMethodSaysAndNothingElse) {
  constexpr int64_t kModel = 8000;
  EXPECT_EQ(PlanOf(Neighbors("topology: 'ring'"), {8}).BytesSent({8}), 2 * kModel);
  EXPECT_EQ(PlanOf(Neighbors("topology: 'one_peer_exponential'"), {8}, 2).BytesSent({8}), kModel);
  EXPECT_EQ(PlanOf(Periods("level { period: 4 }"), {8}, -1).BytesSent({8}), 0);
  EXPECT_EQ(PlanOf(Periods("level { period: 4 }"), {8}).BytesSent({8}), 2 * kModel * 7 / 8);
  // Nodes need not be equal, nor their ranks neighbours.
  const compiler::Mesh scattered = {6, 0, 4, {0, 1, 0, 0, 1, 0}};
  EXPECT_EQ(PlanOf(Periods("level { period: 1 group_size: -1 } level { period: 4 }"), scattered).BytesSent(scattered),
            2 * kModel * 3 / 4);
}

TEST(AveragingPlans, AdaptWithCombineStartsItsExchangeBeforeTheProducts) {
  const compiler::Plan plan = PlanOf(Neighbors("topology: 'ring' adapt_with_combine: true"), {8});
  const auto exchange = std::ranges::find_if(plan.steps, &compiler::Step::IsCollective);
  ASSERT_NE(exchange, plan.steps.end());
  EXPECT_LE(exchange - plan.steps.begin(), 1);
}

TEST(AveragingPlans, ImpossibleSettingsAreErrors) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {Periods("level { period: 1 group_size: 3 } level { period: 2 }"), "groups of 3 do not divide 4 ranks"},
      {Periods("level { period: 1 group_sizes: [1, 2] } level { period: 2 }"),
       "the group_sizes do not add up to 4 ranks"},
      {Periods("level { period: 1 group_size: 2 }"), "the last level must have all ranks"},
      {Periods("level { period: 2 group_size: 2 } level { period: 2 }"),
       "the levels' periods must rise, but 2 follows 2"},
      {Periods("level {}"), "period in AveragingLevel must be from 1"},
      {Neighbors("topology: 'rign'"), "did you mean \"ring\"?"},
      {Neighbors("topology: 'custom' mixing { neighbors { sources: 0 weights: 0.9 } }"),
       "weights that sum to 0.9, not to 1"}};
  for (const auto& [settings, message] : cases)
    EXPECT_THAT(ErrorOf([&] { PlanOf(settings, {4}); }), HasSubstr(message));
  EXPECT_THAT(ErrorOf([] {
                Session(With(Averaged(Line(), Periods("")), {"model.weights[0].sharded=true"}), {.samples = {{1}}});
              }),
              HasSubstr("averaging gives every rank a whole replica"));
}

}  // namespace
}  // namespace weft::testing
