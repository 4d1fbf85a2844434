// tests/python/weft_kfac_test.py compares the numbers of every kind of block with NumPy's.

#include <absl/strings/str_cat.h>

#include "compiler/ir/text.h"
#include "tests/support/training.h"
#include "weft/weft.h"

namespace weft::testing {
namespace {

using ::testing::AllOf;
using ::testing::DoubleNear;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsNan;

Experiment UnderKfac(const std::string& settings, const std::string& callbacks = "", int epochs = 2) {
  return With(Restartable("checkpoint_dir: 'saved'", callbacks),
              {absl::StrCat("trainer.training_algorithm={ parameters { [type.googleapis.com/lbann_data.KFAC] { ",
                            settings, " sgd { stopping_criteria { max_epochs: ", epochs, " } } } } }")});
}

class KfacRun : public TrainingTest {
  WorkingFolder folder_;
};

TEST_P(KfacRun, InvertsPositiveDefiniteMatricesAndNoOthers) {
  FunctionRunner invert(ir::ParseFunction("%a = parameter : f64[2,2,2]  %y = inverse %a : f64[2,2,2] return %y"),
                        GetParam());
  const auto near = [](double value) { return DoubleNear(value, 1e-14); };
  EXPECT_THAT(invert({{1, 2, 2, 1, 2, 1, 1, 1}})[0],
              ElementsAre(IsNan(), IsNan(), IsNan(), IsNan(), near(1), near(-1), near(-1), near(2)));
}

// The samples are (1, 0) and (1, 2), and each has the error 1 / 2. So the gradient is (1, 1), the errors' factor is 1,
// and that of the inputs is [[1, 1], [1, 2]]. With the damping, the step is [[3, -1], [-1, 2]] / 5 * (1, 1) / 4.
TEST_P(KfacRun, TakesTheStepThatIsWorkedOutByHand) {
  const Graph graph;
  const Weights w(graph, {.initializer = ConstantInitializer{.value = 0}, .name = "w"});
  const Layer y =
      FullyConnected(Input(graph, DataField::kSamples), {.num_neurons = 1, .has_bias = false, .weights = {w}});
  Session session(
      Export({.objective = {y}}, {.kfac = Kfac{.damping_act = {1}, .damping_err = {3}, .compute_interval = 2}},
             Sgd{.learn_rate = 0.125}),
      {.samples = {{2}}}, {.device = GetParam()});
  const std::array<float, 4> samples = {1, 0, 1, 2};
  for (const int steps : {1, 2, 3, 4}) {
    session.Step(Mode::kTraining, {.size = 2, .samples = samples});
    EXPECT_THAT(session.weights("w").values,
                ElementsAre(DoubleNear(-0.0125 * steps, 1e-8), DoubleNear(-0.00625 * steps, 1e-8)));
  }
}

INSTANTIATE_TEST_SUITE_P(Devices, KfacRun, ::testing::ValuesIn(kAllDevices), ::testing::PrintToStringParamName());

// What does not depend on the device.
class KfacOnHost : public KfacRun {};

TEST_P(KfacOnHost, AStopBeforeAnyStepChangesNoBit) {
  const Experiment experiment = UnderKfac(
      "update_intervals: '2 4' update_interval_steps: 9 damping_act: '1 0.1' "
      "kfac_use_interval: '1' kronecker_decay: 0.5 print_matrix_summary: true");
  const LoggedResult unbroken = Run(experiment);
  EXPECT_THAT(unbroken.log, HasSubstr("K-FAC: L2 norm @ w: Gave(8x8)="));
  LoggedResult pieces;
  std::string log;
  int count = 0;
  do {
    pieces = Run(experiment, After(1));
    log += pieces.log;
  } while (pieces.ending != Ending::kFinished && ++count < 100);
  EXPECT_GT(count, 14);
  ExpectSameRun(pieces, unbroken, 0);
  EXPECT_EQ(log, unbroken.log);
}

TEST_P(KfacOnHost, SaysWhatHasNoEffect) {
  EXPECT_THAT(Run(UnderKfac("inverse_strategy: 'root' disable_layers: 'hiden'")).warnings,
              AllOf(HasSubstr("inverse_strategy in KFAC has no effect"), HasSubstr("\"hiden\", which is no layer")));
}

TEST_P(KfacOnHost, RefusesWhatCannotWork) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"damping_act: '1 2 3'", "damping_act in KFAC needs a number of 0 or more"},
      {"damping_bn_err: 'small'", "damping_bn_err in KFAC needs"},
      {"update_intervals: '0'", "update_intervals in KFAC needs one or two whole numbers above 0"},
      {"kfac_use_interval: '3 2'", "needs rising numbers of epochs"},
      {"kronecker_decay: 2", "kronecker_decay in KFAC must be from 0 to 1"},
      {"inverse_strategy: 'any'", "needs all, each or root"},
      {"disable_layers: 'hidden logits'", "KFAC has no layer to act on"},
      {"damping_act: '0' damping_err: '0'", "raise the dampings"}};
  for (const auto& [settings, complaint] : cases)
    EXPECT_THAT(ErrorOf([&] { Run(UnderKfac(settings)); }), HasSubstr(complaint));
  EXPECT_THAT(ErrorOf([] { Run(With(UnderKfac(""), {"trainer.periodic_averaging={}"})); }),
              HasSubstr("KFAC cannot be combined with"));
}

INSTANTIATE_TEST_SUITE_P(Devices, KfacOnHost, ::testing::Values(Device::kCpu), ::testing::PrintToStringParamName());

}  // namespace
}  // namespace weft::testing
