// Runs under scripts/with-slurm.

#include <cstdlib>

#include "tests/runtime/cli/launch_fixture.h"

namespace weft::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

class Slurm : public LaunchCommandLine {
 protected:
  void SetUp() override {
    if (std::getenv("WEFT_TEST_SLURM") == nullptr) GTEST_SKIP() << "run this program with scripts/with-slurm";
  }

  // Submits the slow experiment on two ranks, waits until it trains, and goes on with `code`. $id is the job.
  Outcome WhileTraining(const std::string& code) const {
    return Bash(R"(
is() { [[ $(squeue --noheader --states=all --jobs="$id" --format=%T) == "$1" ]]; }
trap 'cat job/err.log >&2' EXIT
mkdir 'a $dir'
ln -s 'a $dir/100%j "job"' job
cd 'a $dir'
ln -s ../slow.py ../hurry .
reply=$($weft launch ../slow --batch --work-dir='100%j "job"' --procs-per-node=2 --time-limit=60 --partition=main \
  --job-name='a "b" #c \d' --launcher-arg=--mpi=pmix --device=cpu -- --threads=1 --results=r.json)
id=${reply##* }
cd ..
await grep 'epoch 1 ' job/out.log
)" + code);
  }
};

TEST_F(Slurm, ASignalledJobRequeuesItselfAndFinishes) {
  const Outcome outcome = WhileTraining(R"(
scancel --batch --signal=USR1 "$id"
await is PENDING
touch hurry
await is COMPLETED
scontrol show job "$id")");
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.out,
              AllOf(HasSubstr("Restarts=1"), HasSubstr("NumTasks=2"), HasSubstr(R"(JobName=a "b" #c \d)")));
  const std::string log = Read("job/out.log");
  EXPECT_THAT(log, AllOf(HasSubstr("with status 75\nStarted at"), ::testing::EndsWith("with status 0\n")));
  EXPECT_EQ(Occurrences(log, "training epoch 0 objective function"), 1);
  EXPECT_THAT(Read("job/err.log"), HasSubstr("2 ranks"));
  EXPECT_EQ(Read("job/r.json"), UnbrokenResults("srun --mpi=pmix"));
}

TEST_F(Slurm, TheWarningBeforeTheTimeLimitRequeuesTheJob) {
  const Outcome outcome = WhileTraining(R"(
scontrol update JobId="$id" TimeLimit=4
await is PENDING
scancel "$id")");
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(Read("job/out.log"), HasSubstr("with status 75"));
}

TEST_F(Slurm, SigtermToOneRankRequeuesTheJob) {
  const Outcome outcome = WhileTraining(R"bash(
kill -s TERM "$(scontrol listpids "$id.0" | awk '$5 == 1 { print $1 }')"
await is PENDING
scancel "$id")bash");
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(Read("job/out.log"), HasSubstr("with status 75"));
}

TEST_F(Slurm, ACancelledJobLeavesACheckpointAndStaysCancelled) {
  const Outcome outcome = WhileTraining(R"(
scancel "$id"
await is CANCELLED
scontrol show job "$id")");
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.out, HasSubstr("Restarts=0"));
  EXPECT_THAT(Read("job/err.log"), HasSubstr("wrote the checkpoint"));
}

// Pre-emption does the first. Both signal srun itself, which would kill the ranks of a job that still runs.
TEST_F(Slurm, AJobThatSlurmStopsGoesOnFromItsCheckpoint) {
  for (const std::string stop : {"scontrol requeue", "scancel --full --signal=TERM"}) {
    Shell("rm -rf job 'a $dir' hurry");
    const Outcome outcome = WhileTraining(stop + R"( "$id"
await is PENDING
touch hurry
await is COMPLETED)");
    ASSERT_EQ(outcome.status, 0) << stop << outcome.err;
    EXPECT_EQ(Occurrences(Read("job/out.log"), "training epoch 0 objective function"), 1) << stop;
  }
}

TEST_F(Slurm, RunsAtOnceInsideAndOutsideAnAllocation) {
  for (const std::string allocate : {"", "salloc --ntasks=4 "}) {
    const Outcome outcome =
        Bash(allocate + "$weft launch good --procs-per-node=2 --time-limit=30 --launcher-arg=--mpi=pmix");
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    EXPECT_THAT(outcome.err, HasSubstr("2 ranks"));
  }
}

TEST_F(Slurm, WritesItsLogsInADirectoryWithABackslash) {
  EXPECT_EQ(Bash(R"($weft launch good --batch --work-dir='a\b %j' --scheduler-arg=--wait)").status, 0);
  EXPECT_THAT(Read(R"(a\b %j/out.log)"), HasSubstr("training epoch 0"));
}

TEST_F(Slurm, ARefusedJobLeavesNothing) {
  const Outcome outcome = Bash("$weft launch good --batch --work-dir=job --reservation=absent");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("sbatch refused the job"), HasSubstr("reservation is invalid")));
  EXPECT_THAT(outcome.out, Not(HasSubstr("Submitted")));
  EXPECT_FALSE(Has("job"));
}

}  // namespace
}  // namespace weft::testing
