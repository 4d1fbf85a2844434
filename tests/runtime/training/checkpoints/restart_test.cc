#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include "base/files.h"
#include "runtime/formats/durable_files.h"
#include "tests/support/training.h"

namespace weft::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

constexpr const char* kOnStop = "checkpoint_dir: 'saved'";
constexpr const char* kEachEpoch = "checkpoint_dir: 'saved' checkpoint_epochs: 1";

class Restart : public TrainingTest {
 protected:
  // Returns the last run's result, with the logs of all.
  static LoggedResult InPiecesOf(int steps, const Experiment& experiment) {
    std::string log;
    for (int piece = 0; piece < 200; ++piece) {
      LoggedResult result = Run(experiment, After(steps));
      result.log = log += result.log;
      if (result.ending != Ending::kFinished) continue;
      EXPECT_GT(piece, 2) << "it should have been stopped several times";
      return result;
    }
    ADD_FAILURE() << "it makes no progress";
    return {};
  }

 private:
  WorkingFolder folder_;
};

TEST_P(Restart, AStopBeforeAnyStepOfAnyPassChangesNoBit) {
  const Experiment experiment =
      Restartable(kOnStop, "callback { confusion_matrix { prediction: 'scores' label: 'labels' prefix: 'c/' } }");
  const auto matrices = [] {
    std::string all;
    for (const std::string& name : Listing("c")) absl::StrAppend(&all, name, ReadFile("c/" + name));
    fs::remove_all("c");
    return all;
  };
  const LoggedResult unbroken = Run(experiment);
  const std::string want = matrices();
  ExpectSameRun(InPiecesOf(1, experiment), unbroken, 0);
  EXPECT_EQ(matrices(), want);
}

TEST_P(Restart, EveryCallbackGoesOnAsItWas) {
  for (const char* callback :
       {"adaptive_learning_rate { patience: 1 amt: 0.5 }", "poly_learning_rate { power: 2 max_iter: 50 }",
        "linear_growth_learning_rate { target: 0.05 num_epochs: 3 }",
        "optimizerwise_adaptive_learning_rate { scale: 0.1 }",
        "step_minibatch { starting_mbsize: 3 step: 2 ramp_time: 3 }",
        "perturb_adam { learning_rate_factor: 0.1 beta1_factor: 0.1 perturb_during_training: true batch_interval: 4 }",
        "perturb_dropout { keep_dropout_factor: 0.5 }", "mixup { layers: 'x labels' alpha: 0.5 }",
        "alternate_updates { layers_1: 'hidden' layers_2: 'logits' iters_1: 2 iters_2: 3 }",
        "evaluate_progress { batch_interval: 5 }"}) {
    SCOPED_TRACE(callback);
    const Experiment experiment =
        With(Restartable(kOnStop, absl::StrCat("callback { ", callback, " }")), {"model.num_epochs=7"});
    const LoggedResult unbroken = Run(experiment), pieces = InPiecesOf(13, experiment);
    ExpectSameRun(pieces, unbroken, 0);
    EXPECT_EQ(pieces.log, unbroken.log);
    fs::remove_all("saved");
  }
}

TEST_P(Restart, MoreEpochsKeepTheRatesAndThePatience) {
  const std::vector<std::string> longer = {"model.num_epochs=50"};
  const LoggedResult straight = Run(With(Restartable(""), longer));
  ASSERT_LT(straight.training.size(), 50) << "it should stop early";
  // The stop takes six epochs without a new best, and three of them come before the restart.
  const LoggedResult first =
      Run(With(Restartable(kEachEpoch), {absl::StrCat("model.num_epochs=", straight.training.size() - 3)}));
  const LoggedResult second = Run(With(Restartable(kEachEpoch), longer));
  EXPECT_EQ(first.log + second.log, straight.log);
  EXPECT_THAT(second.weights.at("w").values, straight.weights.at("w").values);
  EXPECT_THAT(Run(With(Restartable(kEachEpoch), longer)).log, IsEmpty()) << "a run that stopped early stays stopped";
}

TEST_P(Restart, MayUseAnotherDevice) {
  const LoggedResult unbroken = Run(Restartable(kOnStop));
  const Device other = GetParam() == Device::kCpu ? Device::kReference : Device::kCpu;
  Train(Restartable(kOnStop), {.device = other}, kQuiet, After(12));
  const LoggedResult rest = Run(Restartable(kOnStop));
  EXPECT_THAT(
      rest.warnings,
      HasSubstr("continuing from the checkpoint \"saved/trainer0/sgd.shared.training_batch_begin.epoch.1.step.9\""));
  ExpectSameRun(rest, unbroken, 2e-5);
}

INSTANTIATE_TEST_SUITE_P(Devices, Restart, ::testing::ValuesIn(kAllDevices), ::testing::PrintToStringParamName());

// What does not depend on the device.
class Checkpoints : public Restart {};

TEST_P(Checkpoints, ComeAtTheirIntervalsAndTheLastFewAreKept) {
  Run(Restartable("checkpoint_dir: 'a' checkpoint_epochs: 2 checkpoint_steps: 10 keep: 9"));
  EXPECT_THAT(Listing("a/trainer0"), ElementsAre("sgd.last.shared.checkpoint", "sgd.shared.epoch_begin.epoch.2.step.14",
                                                 "sgd.shared.training_batch_begin.epoch.1.step.10",
                                                 "sgd.shared.training_batch_begin.epoch.2.step.20",
                                                 "sgd.shared.training_end.epoch.4.step.28"));
  EXPECT_EQ(ReadFile("a/trainer0/sgd.last.shared.checkpoint"), "hook=training_end epoch=4 step=28\n");
  Run(Restartable("checkpoint_dir: 'b' checkpoint_secs: 1e-12"));
  EXPECT_THAT(
      Listing("b/trainer0"),
      ElementsAre("sgd.last.shared.checkpoint", "sgd.shared.testing_batch_begin.epoch.4.step.28.batch.1",
                  "sgd.shared.testing_batch_begin.epoch.4.step.28.batch.2", "sgd.shared.training_end.epoch.4.step.28"));
  Run(Restartable("checkpoint_dir: 'c'"));
  EXPECT_FALSE(fs::exists("c"));
}

TEST_P(Checkpoints, ADamagedOneIsNamedAndThePreviousOneIsUsed) {
  const LoggedResult unbroken = Run(Restartable(kEachEpoch));
  const std::string last = "saved/trainer0/sgd.shared.training_end.epoch.4.step.28";
  for (const std::string& name : Listing(last)) {
    for (const std::string damage : {"flipped", "cut", "gone"}) {
      SCOPED_TRACE(absl::StrCat(name, " ", damage));
      const fs::path path = fs::path(last) / name;
      std::string content = ReadFile(path);
      if (damage == "flipped") content[content.size() - 3] ^= 1;
      ReplaceFile(path, damage == "cut" ? content.substr(0, content.size() / 2) : content);
      if (damage == "gone") fs::remove(path);
      const LoggedResult again = Run(Restartable(kEachEpoch));
      EXPECT_THAT(
          again.warnings,
          AllOf(HasSubstr(last + "\" is damaged"), HasSubstr(name),
                HasSubstr("continuing from the checkpoint \"saved/trainer0/sgd.shared.epoch_begin.epoch.3.step.21")));
      ExpectSameRun(again, unbroken, 0);
    }
  }
  EXPECT_THAT(Run(Restartable(kEachEpoch)).warnings, Not(HasSubstr("damaged")));
}

TEST_P(Checkpoints, ThatCannotBeReadAreNeverTrainedOver) {
  Run(Restartable(kOnStop), After(2));
  const std::string only = "saved/trainer0/sgd.shared.training_batch_begin.epoch.0.step.2/";
  const std::string newer =
      absl::StrReplaceAll(ReadFile(only + "manifest.json"), {{"\"format_version\": 1", "\"format_version\": 3"}});
  const runtime::FileSum sum = runtime::WriteNewFile(only + "manifest.json", newer);
  EXPECT_THAT(ErrorOf([] { Run(Restartable(kOnStop)); }),
              AllOf(HasSubstr("restartable:24: error: no checkpoint can be read"), HasSubstr("step.2\" is damaged")));
  ReplaceFile(only + "manifest.crc32", absl::StrCat(absl::Hex(sum.crc32, absl::kZeroPad8), "\n"));
  EXPECT_THAT(ErrorOf([] { Run(Restartable(kOnStop)); }),
              HasSubstr("has format version 3, but this weft reads up to 2"));
}

// Otherwise each save would cost more than the last. A manifest that is read again would be found damaged, and kept.
TEST_P(Checkpoints, AreNotReadAgainByLaterSaves) {
  const auto damage_all = [] {
    for (const std::string& file : FilesUnder("saved")) {
      if (file.ends_with("manifest.json")) fs::resize_file("saved/" + file, 0);
    }
    return false;
  };
  Run(Restartable("checkpoint_dir: 'saved' checkpoint_steps: 1 keep: 2"), {damage_all});
  EXPECT_EQ(Listing("saved/trainer0").size(), 3) << "two checkpoints, and the marker";
}

TEST_P(Checkpoints, OfVersionOneStillOpen) {
  const LoggedResult rest = Run(Restartable("restart_dir: '" WEFT_TEST_FOLDER "/version1'"), After(31));
  EXPECT_EQ(rest.ending, Ending::kFinished) << "12 of the 43 steps had been made";
  ExpectSameRun(rest, Run(Restartable("")), 2e-5);
}

TEST_P(Checkpoints, OfAnotherExperimentAreRefusedByName) {
  Run(Restartable(kOnStop), After(9));
  const std::vector<std::array<std::string, 3>> changes = {
      {"num_neurons: 8", "num_neurons: 9",
       R"(:7: error: *: model.layer["hidden"].fully_connected.num_neurons was 8, and is now 9)"},
      {"beta1: 0.9", "beta1: 0.8", ":23: error: *: optimizer.adam.beta1 was 0.9, and is now 0.8"},
      {"softmax {}", "relu {}", R"(model.layer["scores"].softmax is gone)"},
      {"shuffle: true", "", R"(data_reader.reader["train"].shuffle was true, and is now unset)"},
      {"num_samples: 54", "num_samples: 55", "the train reader had 54 samples"},
      {"mini_batch_size: 6", "mini_batch_size: 6 random_seed: 3", "trainer.random_seed was unset, and is now 3"},
      {"callback { early_stopping { patience: 5 } }", "", "model.callback[early_stopping] is gone"}};
  for (const auto& [from, to, message] : changes) {
    const std::string error =
        ErrorOf([&] { Run(Experiment::FromText(absl::StrReplaceAll(RestartableText(kOnStop), {{from, to}}))); });
    EXPECT_THAT(error, AllOf(HasSubstr("the experiment has changed since"), HasSubstr("--allow_changes")));
    for (const auto part : absl::StrSplit(message, '*')) EXPECT_THAT(error, HasSubstr(std::string(part)));
  }
  const Experiment harmless = With(Restartable(kEachEpoch, "callback { print {} }"),
                                   {"model.num_epochs=2", "model.layer[4].device_allocation=cpu"});
  EXPECT_THAT(Run(harmless).warnings, AllOf(HasSubstr("continuing"), Not(HasSubstr("warning"))));
}

TEST_P(Checkpoints, KnowTheirDataByItsContent) {
  const ScratchFolder files;
  const auto reading = [&](const std::string& name, const std::vector<float>& values) {
    return With(
        Bowl("sgd {}", "callback { checkpoint { checkpoint_epochs: 1 } }"),
        {absl::StrCat(
            "data_reader={ reader { name: 'numpy' role: 'train' fraction_of_data_to_use: 1 disable_labels: true "
            "disable_responses: true data_filename: '",
            files.WriteNpy(name, 3, values), "' } }")});
  };
  Run(reading("x.npy", {1, 2, 3}));
  EXPECT_THAT(Run(reading("moved.npy", {1, 2, 3})).warnings, HasSubstr("continuing"));
  EXPECT_THAT(ErrorOf([&] { Run(reading("x.npy", {1, 2, 4})); }),
              HasSubstr("the data set of the train reader has other content in"));
}

TEST_P(Checkpoints, AnAllowedChangeTakesEffect) {
  const std::string callback = "callback { checkpoint { checkpoint_epochs: 1 allow_changes: true } }";
  Run(Bowl("sgd { learn_rate: 0.25 }", callback));
  const LoggedResult slower = Run(With(Bowl("sgd { learn_rate: 0.125 }", callback), {"model.num_epochs=3"}));
  EXPECT_THAT(slower.warnings, HasSubstr("optimizer.sgd.learn_rate was 0.25, and is now 0.125"));
  EXPECT_THAT(slower.weights.at("w").values, ElementsAre(3 * 0.5 * 0.5 * 0.75, -4 * 0.5 * 0.5 * 0.75));

  const LoggedResult before = Run(Restartable(kOnStop), After(3));
  const Experiment wider =
      With(Restartable(kOnStop), {"trainer.callback[0].checkpoint.allow_changes=true", "trainer.mini_batch_size=40",
                                  "model.layer[7].fully_connected.num_neurons=4", "data_reader.reader[0].num_labels=4",
                                  "data_reader.reader[1].num_labels=4"});
  const LoggedResult after = Run(wider, After(0));
  EXPECT_THAT(after.warnings, HasSubstr("weights \"v\" start afresh"));
  EXPECT_EQ(after.weights.at("w").values, before.weights.at("w").values);
  EXPECT_EQ(Run(wider).training.size(), 4);
}

TEST_P(Checkpoints, ARunFromRestartDirGoesOnFromItsOwn) {
  const LoggedResult unbroken = Run(Restartable("checkpoint_dir: 'saved' checkpoint_epochs: 1 keep: 9"));
  const Experiment back =
      Restartable("checkpoint_dir: 'saved' restart_dir: 'saved/trainer0/sgd.shared.epoch_begin.epoch.1.step.7'");
  EXPECT_THAT(Run(back, After(2)).warnings, HasSubstr("stopped after 9 training steps"));
  EXPECT_THAT(Run(back, After(2)).warnings, HasSubstr("stopped after 11 training steps"));
  ExpectSameRun(Run(back), unbroken, 0);
  EXPECT_THAT(ErrorOf([] { Run(Restartable("restart_dir: 'typo'")); }),
              HasSubstr("there is no checkpoint in the restart_dir \"typo\""));
}

TEST_P(Checkpoints, AnotherRestartDirDropsNoneOfThem) {
  Run(Restartable("checkpoint_dir: 'first'"), After(1));
  Run(Restartable("checkpoint_dir: 'second'"), After(2));
  const auto from = [](const std::string& path) {
    return Run(Restartable("checkpoint_dir: 'saved' keep: 1 restart_dir: '" + path + "'"), After(2)).warnings;
  };
  from("first");
  EXPECT_THAT(from("./first/"), HasSubstr("stopped after 5 training steps"));
  EXPECT_THAT(from("second"), AllOf(HasSubstr("restart_dir is new"), HasSubstr("stopped after 4 training steps")));
  EXPECT_TRUE(fs::exists("saved/trainer0/sgd.shared.training_batch_begin.epoch.0.step.5"));
}

TEST_P(Checkpoints, TestingOrMoreLoggingInBetweenChangesNoBit) {
  const std::string noise =
      "callback { perturb_learning_rate { learning_rate_factor: 0.5 perturb_during_training: true } }";
  const LoggedResult unbroken = Run(Restartable("", noise));
  Run(Restartable(kEachEpoch, noise), After(10));
  Run(With(Restartable(absl::StrCat(kEachEpoch, " allow_changes: true"), noise),
           {"data_reader={ reader { name: 'synthetic' role: 'test' num_samples: 3 synth_dimensions: '5' num_labels: 3 "
            "fraction_of_data_to_use: 1 } }"}));
  const LoggedResult rest = Run(Restartable(kEachEpoch, "callback { timer {} } " + noise));
  EXPECT_THAT(rest.warnings, HasSubstr("continuing"));
  ExpectSameRun(rest, unbroken, 0);
}

TEST_P(Checkpoints, WithoutADirectoryLastUntilTheRunEnds) {
  const Experiment experiment = Bowl("sgd { learn_rate: 0.25 }");
  EXPECT_THAT(Run(experiment, After(1)).weights.at("w").values, ElementsAre(1.5, -2));
  EXPECT_THAT(Run(Bowl("sgd { learn_rate: 0.5 }"), After(-1)).warnings, Not(HasSubstr("continuing")))
      << "that is another experiment";
  EXPECT_THAT(Run(experiment, After(1)).weights.at("w").values, ElementsAre(0.75, -1));
  Run(experiment, After(-1));
  EXPECT_THAT(Listing("."), IsEmpty());
}

TEST_P(Checkpoints, AStopWithoutTrainingDataPromisesNone) {
  const Experiment only_test = With(
      Bowl("sgd {}"), {"data_reader={ reader { name: 'synthetic' role: 'test' num_samples: 12 synth_dimensions: '1' "
                       "num_labels: 2 fraction_of_data_to_use: 1 } }"});
  const LoggedResult result = Run(only_test, After(1));
  EXPECT_EQ(result.ending, Ending::kRequest);
  EXPECT_THAT(result.warnings, AllOf(HasSubstr("writes no checkpoint"), Not(HasSubstr("continues"))));
  EXPECT_THAT(Listing("."), IsEmpty());
}

TEST_P(Checkpoints, ARestartKeepsTheFirstDumpAndSkipsLoadModel) {
  Run(Bowl("sgd { learn_rate: 0.25 }", "callback { save_model { dir: 'first' } }"));
  const Experiment experiment =
      Bowl("sgd { learn_rate: 0.25 }",
           "callback { load_model { dirs: 'first' } } callback { dump_weights { directory: 'saved' } }"
           "callback { checkpoint { checkpoint_dir: 'saved' } }");
  Run(experiment, After(1));
  fs::remove_all("first");
  EXPECT_THAT(Run(experiment).weights.at("w").values, ElementsAre(3. / 16, -4. / 16));
  EXPECT_EQ(ReadFile("saved/trainer0/sgd.shared.training_begin.epoch.0.step.0/model0/w.txt"), "0.75 \n-1 \n\n");
}

INSTANTIATE_TEST_SUITE_P(Devices, Checkpoints, ::testing::Values(Device::kCpu), ::testing::PrintToStringParamName());

}  // namespace
}  // namespace weft::testing
