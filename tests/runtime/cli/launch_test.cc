#include "weft/launch.h"

#include <absl/strings/str_format.h>
#include <nlohmann/json.hpp>

#include "tests/runtime/cli/launch_fixture.h"

namespace weft::testing {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;

class LaunchCommand : public LaunchCommandLine {
 protected:
  Outcome Launch(const std::string& words) const { return Bash("$weft launch --scheduler=mpiexec " + words); }

  // The cells of a table's rows.
  static std::vector<std::vector<std::string>> Cells(const std::string& table) {
    std::vector<std::vector<std::string>> rows;
    for (const absl::string_view line : absl::StrSplit(table, '\n', absl::SkipEmpty())) {
      std::vector<std::string>& row = rows.emplace_back(absl::StrSplit(line, "  ", absl::SkipWhitespace()));
      for (std::string& cell : row) absl::StripAsciiWhitespace(&cell);
    }
    return rows;
  }
};

TEST_F(LaunchCommand, TrainsInANewDirectoryOnDataThatIsHere) {
  const Outcome outcome = Launch(
      "good --procs-per-node=2 --job-name=try --num_epochs=2 --device=reference --launcher-arg --tag-output "
      "--env 'NOTE=a b' -- --results=r.json && mv 20*_try_n1_ppn2 job");
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.out, ContainsRegex("<stdout>:.*training epoch 1 objective function"));
  EXPECT_EQ(Read("job/out.log"), outcome.out);
  EXPECT_THAT(Read("job/err.log"), AllOf(HasSubstr("reference"), HasSubstr("2 ranks")));
  EXPECT_THAT(Read("job/batch.sh"), HasSubstr("export NOTE=\"a b\"\n"));
  EXPECT_TRUE(Has("job/r.json"));
  EXPECT_EQ(Shell("(cd job && $weft check experiment.prototext)").status, 0);
}

TEST_F(LaunchCommand, ReturnsTheStatusOfAJobThatFails) {
  WriteVariant("x.npy", "absent.npy");
  EXPECT_EQ(Launch("bad --work-dir=job --no-check-data").status, 1);
  EXPECT_THAT(Read("job/err.log"), HasSubstr("absent.npy"));
}

TEST_F(LaunchCommand, RefusesBadInputBeforeItWritesAnything) {
  struct Case {
    std::string words;
    int status;
    std::string cause;
  };
  WriteVariant("x.npy", "absent.npy");
  for (const Case& c : std::vector<Case>{
           {"bad", 1, "bad:9: error: the data file \"absent.npy\""},
           {"good --set model.layer[0].input.data_field=labels", 1, "reads labels, but the data has none"},
           {"good --set 'model.layer[1].external={ layer_name: \"f\" }'", 1, "cannot be launched"},
           {"good --procs-per-node=3 --procs_per_trainer=2", 1, "cannot be divided into trainers of 2"},
           {"good --site=absent.yaml", 1, "absent.yaml: error: cannot read"},
           {"good --batch", 1, "no scheduler"},
           {"good --sweep trainer.mini_batch_size=1,0", 1, "positive mini_batch_size"},
           {"good --sweep model.num_epoch=1,2", 1, "num_epochs"},
           {"good --sweep model.num_epochs=1,2 --checkpoint_dir=/tmp/shared", 1, "would all write to \"/tmp/shared\""},
           {"good --sweep model.num_epochs=1,,2", 2, "has an empty value"},
           {"good --batch --setup-only", 2, "excludes"},
           {"good --nodes=0", 2, "--nodes"},
           {"good --env=A", 2, "expected NAME=VALUE"},
           {"good --partiton=a", 2, "--partition"},
           {"good -- --thread=2", 2, "--threads"},
           {"", 2, "no experiment"},
       }) {
    const Outcome outcome = Launch("--work-dir=job " + c.words);
    EXPECT_EQ(outcome.status, c.status) << c.words;
    EXPECT_THAT(outcome.err, HasSubstr(c.cause));
    ASSERT_FALSE(Has("job")) << c.words;
  }
}

TEST_F(LaunchCommand, CtrlCLeavesACheckpointThatTheScriptContinuesFrom) {
  // A terminal signals the whole process group.
  const Outcome stopped = Bash(R"(set -m
$weft launch slow --scheduler=mpiexec --work-dir=job --procs-per-node=2 --device=cpu -- --threads=1 --results=r.json &
await grep 'epoch 1 ' job/out.log
kill -s INT -- -$!
wait $!)");
  ASSERT_EQ(stopped.status, 75) << stopped.err;
  const std::string unbroken = UnbrokenResults("$mpiexec");
  const Outcome resumed = Bash("job/batch.sh");
  EXPECT_EQ(resumed.status, 0) << resumed.err;
  EXPECT_THAT(resumed.out, Not(HasSubstr("training epoch 0 ")));
  EXPECT_EQ(Read("job/r.json"), unbroken);
}

TEST_F(LaunchCommand, SigtermEndsASweepAfterACheckpoint) {
  const Outcome outcome = Bash(R"(
$weft launch slow --scheduler=mpiexec --work-dir=all --sweep trainer.random_seed=1,2 &
await grep 'epoch 1 ' all/1_1/out.log
kill -s TERM $!
wait $!)");
  EXPECT_EQ(outcome.status, 75) << outcome.err;
  EXPECT_THAT(Read("all/1_1/out.log"), HasSubstr("with status 75"));
  EXPECT_FALSE(Has("all/2_2"));
}

TEST_F(LaunchCommand, ASweepTabulatesWhatEachRunAloneGives) {
  const std::string settings =
      " good --device=reference --set data_reader.reader[0].validation_fraction=0.34"
      " --set 'model.metric=[{ layer_metric { layer: \"loss\" name: \"mse\" } }]' ";
  const Outcome outcome =
      Launch(settings + "--work-dir=all --sweep optimizer.sgd.learn_rate=0.01,0.02 --sweep model.num_epochs=1,3");
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  const auto rows = Cells(outcome.out);
  ASSERT_EQ(rows.size(), 5) << outcome.out;
  EXPECT_THAT(rows[0], ElementsAre("run", "optimizer.sgd.learn_rate", "model.num_epochs", "epochs",
                                   "validation objective", "validation mse"));
  Shell("$weft train" + settings + "--set optimizer.sgd.learn_rate=0.02 --num_epochs=3 --results=alone.json");
  const double alone = nlohmann::json::parse(Read("alone.json"))["validation"][2]["objective"];
  EXPECT_THAT(rows[4], ElementsAre("4", "0.02", "3", "3", absl::StrFormat("%g", alone), absl::StrFormat("%g", alone)));
  EXPECT_NE(rows[2][4], rows[4][4]);
  EXPECT_TRUE(Has("all/2_0.01_3/batch.sh"));
  EXPECT_EQ(Shell("$weft launch --tabulate all").out, outcome.out);
}

TEST_F(LaunchCommand, ASweepThatRunsLaterIsTabulatedLater) {
  const std::string words =
      "good --setup-only --work-dir=all --sweep 'optimizer={ sgd { learn_rate: 0.1, momentum: 0.5 } },"
      "{ adagrad { learn_rate: 0.1 eps: 1e-8 } }'";
  ASSERT_EQ(Launch(words).status, 0);
  EXPECT_THAT(Launch(words).err, HasSubstr("already holds sweep.json"));
  ASSERT_EQ(Bash("all/2_*/batch.sh").status, 0);
  const auto rows = Cells(Shell("$weft launch --tabulate all").out);
  ASSERT_EQ(rows.size(), 3);
  EXPECT_THAT(rows[0], ElementsAre("run", "optimizer", "epochs", "training objective"));
  EXPECT_THAT(rows[1], ElementsAre("1", "{ sgd { learn_rate: 0.1, momentum: 0.5 } }", "-", "-"));
  EXPECT_THAT(rows[2], ElementsAre("2", StartsWith("{ adagrad"), "1", ContainsRegex("^[0-9]")));

  ASSERT_EQ(Launch(words + " --overwrite").status, 0);
  EXPECT_EQ(Cells(Shell("$weft launch --tabulate all").out)[2].back(), "-");
  folder().Write("all/sweep.json", "{");
  EXPECT_THAT(Shell("$weft launch --tabulate all").err, HasSubstr("all/sweep.json: error: the file is damaged"));
}

TEST_F(LaunchCommand, ASweepGoesOnAfterARunFails) {
  const Outcome outcome = Launch("good --no-check-data --sweep data_reader.reader[0].data_filename=absent.npy,x.npy");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("1_absent.npy ended with status 1"));
  EXPECT_THAT(outcome.out, ContainsRegex("absent.npy +- +-\n2 +x.npy +1 +[0-9]"));
}

TEST_F(LaunchCommand, TheLibraryFindsWeftAndHasItCheckTheData) {
  const auto run = [&](const std::string& data) {
    const Experiment experiment =
        Experiment::Load(folder() / "good", {"data_reader.reader[0].data_filename=" + folder() / data});
    return weft::Run(experiment,
                     {.job = {.work_dir = folder() / "job", .scheduler = Scheduler::kMpiexec, .site = "none"}},
                     {nullptr, nullptr});
  };
  EXPECT_THAT(ErrorOf([&] { run("absent.npy"); }),
              AllOf(StartsWith(folder() / "good:"), HasSubstr(": error: the data file"), Not(HasSubstr("stdin"))));
  EXPECT_FALSE(Has("job"));
  EXPECT_EQ(run("x.npy").status, 0);
  EXPECT_THAT(Read("job/out.log"), HasSubstr("training epoch 0 objective function"));
}

}  // namespace
}  // namespace weft::testing
