// What a command has computed is kept, and costs no input.

#include "tests/runtime/cli/command_line.h"
#include "tests/support/training.h"

namespace weft::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

class Outputs : public CommandLine {
 protected:
  Outcome Weft(const std::string& words) const { return Shell("$weft " + words + " --device=cpu"); }
};

TEST_F(Outputs, WeightsThatNothingSavesGoToAFreshFolder) {
  ASSERT_EQ(Weft("train good --save_weights=asked").status, 0);
  ASSERT_EQ(Weft("train good --no_save").status, 0);
  ASSERT_EQ(Weft("train good --set 'model.callback[0].save_model={ dir: \"models\" }'").status, 0);
  EXPECT_FALSE(Has("weft-runs"));
  EXPECT_THAT(Weft("train good").err, HasSubstr("saved the weights in \"weft-runs/1/weights.safetensors\""));
  EXPECT_TRUE(Read("weft-runs/1/weights.safetensors") == Read("asked"));
  ASSERT_EQ(Shell("$mpiexec -n 2 $weft train good --device=cpu --procs_per_trainer=1").status, 0);
  EXPECT_THAT(Listing(folder() / "weft-runs/2"), ElementsAre("weights.safetensors", "weights.safetensors.1"));
}

TEST_F(Outputs, ThatCannotBeWrittenAreRefusedBeforeTheFirstStep) {
  std::filesystem::create_directory(folder() / "models");
  for (const auto& [flags, cause] : {std::pair{"--save_weights=models", "\"models\" is a folder"},
                                     {"--save_weights=fresh/", "\"fresh/\" is a folder"},
                                     {"--results=models", "\"models\" is a folder"},
                                     {"--results=good/r.json", "cannot write into \"good\": Not a directory"},
                                     {"--results=both --save_weights=./both", "is named for two outputs"},
                                     {"--checkpoint_dir=good/saved", "Not a directory"}}) {
    const Outcome outcome = Weft(absl::StrCat("train good ", flags));
    EXPECT_EQ(outcome.status, 1);
    EXPECT_THAT(outcome.err, HasSubstr(cause));
    EXPECT_EQ(outcome.out, "");
  }
  for (const char* blocked : {"weft-stopped", "weft-runs"}) {
    folder().Write(blocked, "");
    EXPECT_THAT(Weft("train good").err, HasSubstr(absl::StrCat("cannot write into \"", blocked)));
  }
}

TEST_F(Outputs, NeverReplaceAnInput) {
  ASSERT_EQ(Weft("train good --save_weights=w.safetensors --set 'model.callback[0].save_model={ dir: \"m\" }'").status,
            0);
  std::filesystem::copy(folder() / "x.npy", folder() / "new.npy");
  std::filesystem::create_symlink("x.npy", folder() / "link.npy");
  const auto inputs = [&] { return Read("good") + Read("x.npy") + Read("new.npy") + Read("w.safetensors"); };
  const std::string before = inputs();
  for (const char* command :
       {"predict good --weights=w.safetensors --input=new.npy -o new.npy",
        "predict good --weights=w.safetensors -o link.npy", "export good --weights=w.safetensors -o ./w.safetensors",
        "export good --weights=m -o m/trainer0/model0/weights.safetensors", "draw good -o good",
        "train good --results=x.npy", "train good --stop_file=x.npy", "upgrade good -o x.npy",
        "train good --save_weights=good",
        "train good --load_model_weights_dir=w.safetensors --save_weights=w.safetensors",
        "train good --load_model_weights_dir=m --set 'model.callback[0].save_model={ dir: \"m\" }'",
        "train good --set 'model.callback[0].dump_model_graph={ basename: \"x.npy\" }'"}) {
    EXPECT_THAT(Shell(absl::StrCat("CUDA_VISIBLE_DEVICES= $weft ", command)).err,
                HasSubstr("is an input of this command"))
        << command;
    ASSERT_TRUE(inputs() == before) << command;
  }
}

TEST_F(Outputs, ARunThatTestsASavedModelLeavesItAlone) {
  WriteVariant("print {}", "save_model { dir: 'm' }");
  ASSERT_EQ(Weft("train bad").status, 0);
  const std::string saved = Read("m/trainer0/model0/experiment.prototext");
  for (const char* command : {"train bad", "train good --save_weights=m/trainer0/model0/weights.safetensors"})
    EXPECT_THAT(Weft(absl::StrCat(command, " --num_epochs=0")).err, HasSubstr("by initial ones")) << command;
  EXPECT_EQ(Weft("train bad --load_model_weights_dir=m --num_epochs=0").status, 0);
  EXPECT_EQ(Read("m/trainer0/model0/experiment.prototext"), saved);
}

TEST_F(Outputs, AFailedSaveLeavesACheckpointFromWhichTheCommandContinues) {
  ASSERT_EQ(Weft("train good --num_epochs=3 --save_weights=unbroken").status, 0);
  const Outcome full = Weft("train good --num_epochs=3 --save_weights=/dev/full");
  EXPECT_EQ(full.status, 1);
  EXPECT_THAT(full.err, AllOf(HasSubstr("No space left"), HasSubstr("safe in a checkpoint")));
  EXPECT_EQ(Weft("train good --num_epochs=3 --save_weights=/dev/full").status, 1);
  EXPECT_THAT(Weft("train good --num_epochs=3 --save_weights=later").out, Not(HasSubstr("training epoch")));
  EXPECT_TRUE(Read("later") == Read("unbroken"));
  EXPECT_FALSE(Has("weft-stopped"));
}

TEST_F(Outputs, AFailedTestCostsNoWeights) {
  ASSERT_EQ(Weft("train good --save_weights=untested").status, 0);
  folder().Write("tested", R"(model {
      metric { layer_metric { layer: "loss" name: "loss" } }
      callback { check_metric { metric: "loss" lower_bound: -2 upper_bound: -1 error_on_failure: true execution_modes: "test" } } }
    data_reader { reader { name: "numpy" role: "test" data_filename: "x.npy" fraction_of_data_to_use: 1
                           disable_labels: true disable_responses: true } })");
  EXPECT_EQ(Weft("train good --reader=tested --save_weights=kept").status, 1);
  EXPECT_TRUE(Read("kept") == Read("untested"));
}

TEST_F(Outputs, AHangupOrAClosedPipeLeavesACheckpoint) {
  const std::string train = "\"$weft\" train good --device=cpu --num_epochs=100000000";
  EXPECT_EQ(Meanwhile("env --default-signal=HUP " + train, "objective", "kill -HUP $job").status, 75);
  EXPECT_TRUE(std::filesystem::remove_all(folder() / "weft-stopped") > 0);
  EXPECT_EQ(Shell("{ { " + train + "; echo $? >status; } | head -1; cat status; } | tail -1").out, "75\n");
  EXPECT_TRUE(Has("weft-stopped"));
}

TEST_F(Outputs, UnderNohupAHangupChangesNothing) {
  const Outcome outcome = Meanwhile("env --ignore-signal=HUP \"$weft\" train good --device=cpu --num_epochs=100000000",
                                    "objective", "kill -HUP $job; sleep 0.3; touch weft.stop");
  EXPECT_EQ(outcome.status, 0);
}

TEST_F(Outputs, OfFewerEpochsThanTheCheckpointHasAreRefused) {
  const std::string train =
      "train good --checkpoint_dir=saved --set 'trainer.callback[0].checkpoint.checkpoint_epochs=1' ";
  ASSERT_EQ(Weft(train + "--num_epochs=3").status, 0);
  EXPECT_THAT(Weft(train + "--num_epochs=1 --save_weights=one").err,
              HasSubstr("error: the checkpoint is in epoch 3, but this run ends after 1"));
  EXPECT_FALSE(Has("one"));
  EXPECT_EQ(Weft(train + "--num_epochs=3").status, 0);
}

}  // namespace
}  // namespace weft::testing
