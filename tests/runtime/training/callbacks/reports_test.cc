// The callbacks that write files or lines of the log.

#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include <numeric>

#include "base/files.h"
#include "tests/support/experiments.h"
#include "tests/support/training.h"

namespace weft::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::StartsWith;
using Numbers = std::vector<double>;

// Each runs in a scratch folder, because the files' paths are relative.
class Reports : public TrainingTest {
 protected:
  // The samples are (1, 2), (3, 4) and (5, 6), in mini-batches of 2. y = Wx with W = (1 0; 10 1; 0 -1).
  LoggedResult RunWith(const std::string& more, const std::vector<std::string>& overrides = {}) const {
    folder_.WriteNpy("x.npy", 3, {1, 2, 3, 4, 5, 6});
    const std::string reader =
        "name: 'numpy' data_filename: 'x.npy' fraction_of_data_to_use: 1 disable_labels: true disable_responses: true";
    const std::string text = absl::StrCat("model { ", more, R"( num_epochs: 1
        layer { name: "x" input { data_field: "samples" } }
        layer { name: "y" parents: "x" weights: "w" fully_connected { num_neurons: 3 } }
        layer { name: "r" parents: "y" relu {} }
        weights { name: "w" initializer { value_initializer { values: [1, 10, 0, 0, 1, -1] } } }
        objective_function { layer_term { layer: "r" } } metric { layer_metric { layer: "x" name: "total" } } }
      data_reader { reader { role: "train" )",
                                          reader, " } reader { role: 'test' ", reader, R"( } }
      trainer { mini_batch_size: 2 } optimizer { sgd {} })");
    return Run(Experiment::Load(fs::path(folder_.Write("f", text)).filename(), overrides));
  }

  static std::vector<Numbers> Csv(const std::string& path) {
    std::vector<Numbers> rows;
    for (const auto line : absl::StrSplit(ReadFile(path), '\n', absl::SkipEmpty())) {
      rows.emplace_back();
      for (const auto cell : absl::StrSplit(line, ',')) rows.back().push_back(std::stod(std::string(cell)));
    }
    return rows;
  }

  // Whether the system's NumPy finds the expression true.
  static bool NumpySays(const std::string& expression) {
    const std::string command = "/usr/bin/python3 -c \"import numpy as np; assert " + expression + "\"";
    return std::system(command.c_str()) == 0;  // NOLINT(bugprone-command-processor)
  }

 private:
  WorkingFolder folder_;
};

TEST_P(Reports, DumpOutputsKeepsAValueThatFusionWouldDrop) {
  RunWith("callback { dump_outputs { layers: 'y' directory: 'out' } }");
  EXPECT_THAT(FilesUnder("out/trainer0/model0"),
              ElementsAre("sgd.testing.epoch.0.step.0_y_output0.csv", "sgd.testing.epoch.0.step.1_y_output0.csv",
                          "sgd.training.epoch.0.step.0_y_output0.csv", "sgd.training.epoch.0.step.1_y_output0.csv"));
  EXPECT_EQ(ReadFile("out/trainer0/model0/sgd.training.epoch.0.step.0_y_output0.csv"), "1,12,-2\n3,34,-4\n");
  EXPECT_EQ(ReadFile("out/trainer0/model0/sgd.testing.epoch.0.step.1_y_output0.csv"), "5,56,-6\n");
}

TEST_P(Reports, DumpOutputsFollowsItsModesIntervalAndFormat) {
  RunWith(
      "name: 'm' callback { dump_outputs { directory: 'out' execution_modes: 'train' batch_interval: 3 format: 'tsv' } "
      "}",
      {"model.num_epochs=2", "trainer.name=t", "model.metric=[]", "model.layer[2].name=../r",
       "model.objective_function.layer_term[0].layer=../r"});
  EXPECT_THAT(
      FilesUnder("out"),
      ElementsAre("t/m/sgd.training.epoch.0.step.0_..%2Fr_output0.tsv", "t/m/sgd.training.epoch.0.step.0_x_output0.tsv",
                  "t/m/sgd.training.epoch.0.step.0_y_output0.tsv", "t/m/sgd.training.epoch.1.step.3_..%2Fr_output0.tsv",
                  "t/m/sgd.training.epoch.1.step.3_x_output0.tsv", "t/m/sgd.training.epoch.1.step.3_y_output0.tsv"));
  EXPECT_EQ(ReadFile("out/t/m/sgd.training.epoch.1.step.3_x_output0.tsv"), "5\t6\n");
}

TEST_P(Reports, NumpyReadsDumpedArrays) {
  if (!NumpySays("True")) GTEST_SKIP() << "/usr/bin/python3 has no NumPy";
  RunWith(R"(layer { name: "z" parents: "y" reshape { dims: [3, 1] } }
             callback { dump_outputs { layers: "z" format: "npy" } } callback { dump_outputs { layers: "z" format: "npz" } })");
  const std::string file = "np.load('trainer0/model0/sgd.testing.epoch.0.step.0_z_output0.";
  const std::string values = ".tolist() == [[[1], [12], [-2]], [[3], [34], [-4]]]";
  EXPECT_TRUE(NumpySays(file + "npy')" + values));
  EXPECT_TRUE(NumpySays(file + "npz')['z_output0']" + values));
}

TEST_P(Reports, DumpedLayersOfARecurrenceKeepTheirSteps) {
  std::string steps =
      "layer { name: 's0' parents: 'x' identity {} } weights { name: 'twice' initializer { "
      "value_initializer { values: [2, 0, 0, 2] } } }";
  for (int i = 1; i <= 9; ++i) {
    absl::StrAppend(&steps, "layer { name: 's", i, "' parents: 's", i - 1,
                    "' weights: 'twice' fully_connected { num_neurons: 2 } } ");
  }
  RunWith(steps + "metric { layer_metric { layer: 's9' } } callback { dump_outputs { layers: 's5' } }");
  EXPECT_EQ(ReadFile("trainer0/model0/sgd.training.epoch.0.step.0_s5_output0.csv"), "32,64\n96,128\n");
}

TEST_P(Reports, DumpWeightsWritesMatricesRowByRow) {
  RunWith("callback { dump_weights { directory: 'out' epoch_interval: 2 } }", {"model.num_epochs=3"});
  EXPECT_THAT(FilesUnder("out/trainer0"),
              ElementsAre("sgd.last.shared.checkpoint", "sgd.shared.epoch_end.epoch.2.step.4/model0/w.txt",
                          "sgd.shared.training_begin.epoch.0.step.0/model0/w.txt"));
  EXPECT_EQ(ReadFile("out/trainer0/sgd.shared.epoch_end.epoch.2.step.4/model0/w.txt"), "1 0 \n10 1 \n0 -1 \n\n");
  EXPECT_EQ(ReadFile("out/trainer0/sgd.last.shared.checkpoint"), "hook=epoch_end epoch=2 step=4\n");
}

TEST_P(Reports, DumpGradientsSeesEarlierClippingAndNoL2Term) {
  Run(With(Bowl("sgd {}",
                "callback { dump_gradients { basename: 'out/raw-' interval: 2 } } "
                "callback { clip_gradient_norm { value: 5 } } callback { dump_gradients { basename: 'out/' } }"),
           {"model.objective_function.l2_weight_regularization={}"}));
  EXPECT_THAT(FilesUnder("out"), ElementsAre("model0-epoch0-step0-w-Gradient.txt", "model0-epoch1-step1-w-Gradient.txt",
                                             "raw-model0-epoch0-step0-w-Gradient.txt"));
  EXPECT_EQ(ReadFile("out/raw-model0-epoch0-step0-w-Gradient.txt"), "6 \n-8 \n\n");
  EXPECT_EQ(ReadFile("out/model0-epoch1-step1-w-Gradient.txt"), "3 \n-4 \n\n");
}

TEST_P(Reports, MixupGivesTheListedLayersOnePartnerAndOneShare) {
  constexpr int kSamples = 400;
  const std::string one_hot = "parents: 'i' one_hot { size: 400 } }";
  Run(With(
      Bowl("sgd {}", "layer { name: 'i' mini_batch_index {} } layer { name: 'a' " + one_hot + " layer { name: 'b' " +
                         one_hot +
                         "callback { mixup { layers: 'a b' alpha: 1 } } callback { dump_outputs { layers: 'a b' } }"),
      {"trainer.mini_batch_size=400", "data_reader.reader[0].num_samples=400"}));
  const auto dumped = [](const std::string& name) { return Csv("trainer0/model0/sgd." + name + "_output0.csv"); };
  const std::vector<Numbers> a = dumped("training.epoch.0.step.0_a");
  EXPECT_EQ(a, dumped("training.epoch.0.step.0_b"));
  EXPECT_NE(a, dumped("training.epoch.1.step.1_a"));
  EXPECT_EQ(dumped("testing.epoch.0.step.0_a")[3][3], 1);

  std::set<int64_t> partners;
  double own_shares = 0;
  for (int i = 0; i < kSamples; ++i) {
    Numbers row = a[i];
    const double own = std::exchange(row[i], 0);
    const auto partner = std::ranges::max_element(row);
    EXPECT_GE(own, 0.5);
    EXPECT_NEAR(own + *partner, 1, 2e-6);
    partners.insert(*partner > 0 ? partner - row.begin() : i);
    own_shares += own;
  }
  EXPECT_EQ(partners.size(), kSamples);
  EXPECT_NEAR(own_shares / kSamples, 0.75, 0.03);  // Beta(1, 1) is uniform.
}

TEST_P(Reports, TheConfusionMatrixHasARowPerPrediction) {
  RunWith(R"(layer { name: "i" mini_batch_index {} } layer { name: "one" constant { value: 1 num_neurons: 1 } }
             layer { name: "guess" parents: "i" one_hot { size: 2 } } layer { name: "truth" parents: "one" one_hot { size: 2 } }
             callback { confusion_matrix { prediction: "guess" label: "truth" prefix: "out/c-" } })");
  EXPECT_THAT(FilesUnder("out"), ElementsAre("c-test.csv", "c-train-epoch1.csv"));
  EXPECT_EQ(ReadFile("out/c-test.csv"), "0,0.666667\n0,0.333333\n");
}

TEST_P(Reports, SaveImagesWritesBothFormats) {
  RunWith(R"(layer { name: "z" parents: "y" reshape { dims: [1, 3] } }
             callback { save_images { layers: "z" image_prefix: "out/" } }
             callback { save_images { layers: "z" image_prefix: "out/" image_format: "png" } })");
  EXPECT_THAT(FilesUnder("out"), ElementsAre("epoch1-z.jpg", "epoch1-z.png", "test-z.jpg", "test-z.png"));
  EXPECT_THAT(ReadFile("out/test-z.jpg"), StartsWith("\xff\xd8\xff"));
  const std::string png = ReadFile("out/test-z.png");
  EXPECT_THAT(png, AllOf(StartsWith("\x89PNG"), HasSubstr("IHDR" + std::string{0, 0, 0, 3, 0, 0, 0, 1, 8, 0})));
}

TEST_P(Reports, CheckNanNamesTheCauseAndLeavesTheTensors) {
  const std::string check = "callback { check_nan {} }";
  EXPECT_THAT(FinalWeights(Bowl("sgd { learn_rate: 0.25 }", check)), ArrayNear(std::vector{0.75, -1.0}, 1e-7));
  EXPECT_THAT(FilesUnder("."), IsEmpty());
  EXPECT_THAT(ErrorOf([&] { Run(Bowl("sgd {}", check, Operator("Sqrt"))); }),
              StartsWith("bowl:1: error: check_nan failed in training step 0: the output of layer \"link\" has a NaN"));
  EXPECT_EQ(ReadFile("model0-rank0-epoch0-step0-w-Weights.txt"), "3 \n-4 \n\n");
  if (GetParam() != Device::kReference) {  // In float64 this update is finite.
    EXPECT_THAT(ErrorOf([&] { Run(Bowl("sgd { learn_rate: 3e38 }", check)); }),
                HasSubstr("the updated value of weights \"w\" has an infinity"));
  }
  const Experiment root_of_zero =
      With(Bowl("sgd {}", check, Operator("Sqrt")), {"model.weights[0].initializer={ constant_initializer {} }"});
  EXPECT_THAT(ErrorOf([&] { Run(root_of_zero); }), HasSubstr("the error signal of layer \"link\" has a NaN"));
}

TEST_P(Reports, EvaluateProgressInterruptsAnEpochWithoutChangingIt) {
  const LoggedResult result = RunWith("callback { evaluate_progress { batch_interval: 1 metric: 'total' } }");
  EXPECT_THAT(result.log, ContainsRegex("Finished evaluate progress using .testing data set. .* step 1.* = 7\n$"));
  EXPECT_EQ(result.training[0].metric("total"), 7);
  EXPECT_EQ(result.test->metric("total"), 7);
}

TEST_P(Reports, TheModelDescriptionShowsHiddenLayers) {
  EXPECT_THAT(RunWith("callback { print_model_description {} }").log,
              AllOf(StartsWith("\nmodel0\n\n  Layer topology:\n    x (input): {} -> {x_split (2)}\n"
                               "    x_split (split): {x (2)} -> {y (2), x_eval (2)}\n"),
                    HasSubstr("    y (fully connected)\n      Input dimensions: 2 (from split layer \"x_split\")\n"
                              "      Output dimensions: 3 (to ReLU layer \"r\")\n      Weights: w (3x2)\n"),
                    HasSubstr("\n\n  Weights:\n    w\n"), HasSubstr("\n\n  Callbacks:\n")));
}

TEST_P(Reports, TheProgressBarShowsEachStepsObjective) {
  EXPECT_THAT(RunWith("callback { progress_bar { bar_width: 4 } }").log,
              AllOf(StartsWith("Step 1/2    Objective: 25.0000 [##  ] 50% "),
                    HasSubstr("\rStep 2/2    Objective: 61.0000 [####] 100% ")));
}

TEST_P(Reports, GpuMemoryIsReportedOnlyOnAGpu) {
  const std::string log = RunWith("callback { gpu_memory_usage {} }").log;
  const char* line = "^Model 0 GPU memory usage statistics : [0-9.]+ GiB mean, .* GiB total.\n$";
  EXPECT_THAT(log, ContainsRegex(GetParam() == Device::kCuda ? line : "^$"));
}

TEST_P(Reports, AnInspectorGetsOneNotice) {
  const LoggedResult result = RunWith("callback { debug {} }", {"model.num_epochs=3"});
  EXPECT_THAT(result.warnings, ContainsRegex("^weft: running on [^\n]*\nf:1: notice: the callback debug [^\n]*\n$"));
  EXPECT_THAT(result.log, IsEmpty());
}

INSTANTIATE_TEST_SUITE_P(Devices, Reports, ::testing::ValuesIn(kAllDevices), ::testing::PrintToStringParamName());

}  // namespace
}  // namespace weft::testing
