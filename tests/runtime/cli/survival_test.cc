// Jobs that are signalled, killed or stalled from outside.

#include <absl/strings/str_format.h>

#include <csignal>
#include <random>

#include "tests/runtime/cli/command_line.h"
#include "tests/support/training.h"

namespace weft::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

constexpr const char* kWeights = "/trainer0/model0/weights.safetensors";
constexpr const char* kEndless = "--num_epochs=100000000";

// The sample function's body is the argument, and `rank` is known in it.
std::string PythonModule(const std::string& body) {
  return absl::StrCat(
      "import os, time\nrank = int(os.environ['RANK'])\ndef size(): return 60\ndef dims(): return (2,)\n"
      "def get(i):\n    ",
      body, "\n    return [i / 60, 1.0]\n");
}

class Survival : public CommandLine {
 protected:
  // The command for `weft train ARGUMENTS`. Rank r leaves its process's number in the file pid.r.
  static std::string Train(int ranks, const std::string& arguments) {
    return absl::StrCat(
        "env OMPI_MCA_odls_base_sigkill_timeout=0 ", ranks == 1 ? "" : absl::StrCat("\"$mpiexec\" -n ", ranks),
        R"( sh -c 'export RANK=${OMPI_COMM_WORLD_RANK:-${PMI_RANK:-0}}; echo $$ >pid.$RANK; exec "$@"' - "$weft" train )",
        "--device=cpu --threads=1 ", arguments);
  }

  void UsePython(const std::string& body) const {
    folder().Write("m.py", PythonModule(body));
    WriteVariant(R"(name: "numpy" role: "train" data_filename: "x.npy")",
                 R"(name: "python" role: "train" python { module: "m" module_dir: "." sample_function: "get"
                    num_samples_function: "size" sample_dims_function: "dims" })");
  }

  enum class Kills { kAtAnyTime, kWhileSaving };
  void ExpectKillsToChangeNoBit(int ranks, int count, Kills when, const std::string& flags = "");
};

void Survival::ExpectKillsToChangeNoBit(int ranks, int count, Kills when, const std::string& flags) {
  const std::string model = "callback { save_model { dir: 'model' } }";
  const std::string train = Train(
      ranks, "run --num_epochs=1000 --set 'model.callback[2].early_stopping.patience=25' --results=results " + flags);
  folder().Write("run", RestartableText("", model));
  ASSERT_THAT(Shell(train).out, HasSubstr("terminating training due to early stopping"));
  const auto ending = [&] { return ReadFile(folder() / "model" + kWeights) + ReadFile(folder() / "results"); };
  const std::string unbroken = ending();

  folder().Write("run", RestartableText("checkpoint_dir: 'saved' checkpoint_steps: 2", model));
  std::mt19937 random(ranks);
  int kills = 0, kills_while_saving = 0;
  const auto needs_more = [&] {
    return kills < count || kills_while_saving < (when == Kills::kWhileSaving ? count : 1);
  };
  for (bool has_ended = false; !has_ended || needs_more();) {
    // If the run gets to its end between the kills, another begins.
    if (has_ended) std::filesystem::remove_all(folder() / "saved");
    std::filesystem::remove_all(folder() / "model");
    // Where steps are slow, chance alone would not hit a save.
    const std::string pause = when == Kills::kWhileSaving || kills % 4 == 3
                                  ? "until [ -e saved/trainer0/.incoming ] || ! kill -0 $job; do :; done"
                                  : absl::StrFormat("sleep 0.%04d", random() % 30);
    const std::string kill = absl::StrFormat("read pid <pid.%d; %s; kill -KILL $pid", random() % ranks, pause);
    const Outcome outcome =
        Meanwhile(train, "wrote the checkpoint", needs_more() ? kill : ":", static_cast<int>(1 + random() % 3));
    ASSERT_THAT(outcome.out, Not(HasSubstr("damaged")));
    has_ended = outcome.status == 0;
    if (has_ended) {
      ASSERT_TRUE(ending() == unbroken) << "after " << kills << " kills";
      continue;
    }
    ASSERT_EQ(outcome.status, 128 + SIGKILL) << outcome.out;
    ASSERT_LT(++kills, 10 * count) << "too few came during a save";
    kills_while_saving += Has("saved/trainer0/.incoming") ? 1 : 0;
  }
}

TEST_F(Survival, FiftyKillsDuringSavesInPartsChangeNoBit) {
  ExpectKillsToChangeNoBit(2, 50, Kills::kWhileSaving, "--set 'model.weights[0].sharded=true'");
  EXPECT_EQ(Shell("ls saved/trainer0/*/part1.safetensors").status, 0);
}

class SurvivalOnRanks : public Survival, public ::testing::WithParamInterface<int> {};

TEST_P(SurvivalOnRanks, TwentyKillsChangeNoBit) { ExpectKillsToChangeNoBit(GetParam(), 20, Kills::kAtAnyTime); }

TEST_P(SurvivalOnRanks, ASignalToOneRankGivesACheckpointAnd75) {
  const std::string job = Train(GetParam(), absl::StrCat("good ", kEndless));
  for (const std::string signal : {"TERM", "USR1", "INT"}) {
    const Outcome outcome =
        Meanwhile(job, "objective", absl::StrCat("kill -", signal, " $(cat pid.", GetParam() - 1, ")"));
    EXPECT_EQ(outcome.status, 75) << outcome.out;
    EXPECT_EQ(Occurrences(outcome.out, "wrote the checkpoint"), 1);
    EXPECT_EQ(Occurrences(outcome.out, "continuing from the checkpoint"), signal == "TERM" ? 0 : 1);
    EXPECT_EQ(Occurrences(outcome.out, "training epoch 0 objective"), signal == "TERM" ? 1 : 0);
  }
}

TEST_P(SurvivalOnRanks, AStopFileGivesACheckpointAnd0) {
  const Outcome outcome = Meanwhile(Train(GetParam(), absl::StrCat("good --checkpoint_dir=saved ", kEndless)),
                                    "objective", "touch weft.stop");
  EXPECT_EQ(outcome.status, 0);
  EXPECT_FALSE(Has("weft.stop"));
  EXPECT_THAT(Shell(Train(1, "good --restart_dir=saved")).err,
              HasSubstr("continuing from the checkpoint \"saved/trainer0/sgd.shared."));
}

INSTANTIATE_TEST_SUITE_P(Ranks, SurvivalOnRanks, ::testing::Values(1, 2), ::testing::PrintToStringParamName());

TEST_F(Survival, AFullDiskLeavesTheEarlierCheckpoints) {
  folder().Write("run", RestartableText("checkpoint_dir: 'saved' checkpoint_epochs: 1 keep: 1"));
  ASSERT_EQ(Shell(Train(1, "run --num_epochs=1")).status, 0);
  // In blocks of 512 bytes: the weights fit, but the state does not.
  const Outcome full = Shell("ulimit -f 5; " + Train(1, "run"));
  EXPECT_EQ(full.status, 1);
  EXPECT_THAT(full.err, AllOf(HasSubstr("run:24: error: no checkpoint was written: cannot write"),
                              HasSubstr("state.safetensors\": File too large")));
  EXPECT_FALSE(Has("saved/trainer0/.incoming"));
  EXPECT_THAT(Shell(Train(1, "run")).err,
              HasSubstr("continuing from the checkpoint \"saved/trainer0/sgd.shared.training_end.epoch.1.step.7"));
}

TEST_F(Survival, TwoJobsCannotShareTheirCheckpoints) {
  const std::string job = absl::StrCat(
      "good --checkpoint_dir=saved --set 'trainer.callback[0].checkpoint.checkpoint_secs=1000' ", kEndless);
  const Outcome outcome =
      Meanwhile(Train(1, job), "objective", "kill -STOP $job; \"$weft\" train " + job + "; kill $job; kill -CONT $job");
  EXPECT_THAT(outcome.err, HasSubstr("another job is writing to \"saved/trainer0\""));
  EXPECT_EQ(outcome.status, 75);
}

TEST_F(Survival, TheWatchdogNamesTheCollectiveThatAStalledRankMisses) {
  const Outcome outcome =
      Meanwhile(Train(2, absl::StrCat("good --watchdog=2 ", kEndless)), "objective", "kill -STOP $(cat pid.1)");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(
      outcome.out,
      ::testing::ContainsRegex(
          "error: rank 0 has waited for more than 2 s in [a-z]+ all(reduce|gather).*, at training step [0-9]+"));
}

TEST_F(Survival, TheWatchdogNamesAReaderThatHangs) {
  UsePython("if i == 11: time.sleep(1000)");
  const Outcome outcome = Shell(Train(1, "bad --watchdog=2"));
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("rank 0 has waited for more than 2 s for its data reader, at training step 5"));
}

TEST_F(Survival, OneRanksReaderFailingEndsAllWithItsCause) {
  UsePython("if rank == 1 and i >= 15: raise ValueError('a torn record')");
  const Outcome outcome = Shell(Train(3, "bad --mini_batch_size=3 --num_io_threads=1"));
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("a torn record"), HasSubstr("this happened on rank 1")));
}

TEST_F(Survival, PythonReadersOutliveTheWarningAndAreKnownByTheirSamples) {
  // As a scheduler does, it signals the workers too.
  UsePython("if i == 11: os.killpg(0, 15)");
  const std::string job = Train(1, absl::StrCat("bad --checkpoint_dir=saved ", kEndless));
  EXPECT_EQ(Meanwhile(job, "objective", "kill $job").status, 75);
  UsePython("i += 1");
  EXPECT_THAT(Shell(Train(1, "bad --checkpoint_dir=saved")).err,
              HasSubstr("the data set of the train reader has other samples"));
  EXPECT_EQ(Meanwhile(job + " --allow_changes", "objective", "kill $job").status, 75);
}

TEST_F(Survival, TheFlagLoadsWeightsFromADirectoryWithABlank) {
  WriteVariant("print {}", "save_model { dir: 'my models' }");
  ASSERT_EQ(Shell(Train(1, "bad")).status, 0);
  EXPECT_EQ(Occurrences(Shell(Train(1, "good --load_model_weights_dir='my models'")).out, "loaded from \"my models\""),
            2);
}

}  // namespace
}  // namespace weft::testing
