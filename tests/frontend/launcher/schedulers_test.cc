// What each scheduler is told. A real Slurm runs in tests/runtime/cli/slurm_test.cc.

#include <absl/strings/str_replace.h>

#include "tests/frontend/launcher/fixture.h"

namespace weft::testing {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::IsSupersetOf;
using ::testing::Not;
using ::testing::StartsWith;
using ::testing::UnorderedElementsAre;
using namespace std::chrono_literals;

class Schedulers : public Launching {
 protected:
  static JobOptions Everything(Scheduler scheduler) {
    return {.work_dir = "my job",
            .scheduler = scheduler,
            .nodes = 2,
            .procs_per_node = 2,
            .gpus_per_node = 4,
            .cores_per_proc = 8,
            .time_limit = 1565min,
            .warning_time = 90s,
            .job_name = "a name",
            .partition = "gpu",
            .account = "m123",
            .reservation = scheduler == Scheduler::kFlux ? "" : "course"};
  }

  // Each process leaves its rank in the file "ranks".
  LaunchResult LaunchRanks(const JobOptions& options, const std::string& rank_variable, LaunchMode mode) {
    BatchScript script(options);
    script.AddParallelCommand({"sh", "-c", "echo $" + rank_variable + " >>ranks"}, {.exits_together = true});
    return script.Launch(mode, streams());
  }
};

TEST_F(Schedulers, SlurmIsToldEverything) {
  JobOptions options = Everything(Scheduler::kSlurm);
  options.scheduler_args = {"--comment=x y", "-C", "a&b"};
  options.launcher_args = {"--mpi=pmix"};
  const std::string script = ScriptOf(options);
  const std::string header = R"(#!/bin/bash
#SBATCH --nodes=2
#SBATCH --ntasks=4
#SBATCH --ntasks-per-node=2
#SBATCH --cpus-per-task=8
#SBATCH --gpus-per-node=4
#SBATCH --job-name="a name"
#SBATCH --time=1-02:05:00
#SBATCH --partition=gpu
#SBATCH --account=m123
#SBATCH --reservation=course
#SBATCH --signal=B:USR1@90
#SBATCH --requeue
#SBATCH --chdir="HERE/my job"
#SBATCH --output="HERE/my job/out.log"
#SBATCH --error="HERE/my job/err.log"
#SBATCH --open-mode=append
#SBATCH --comment="x y"
#SBATCH -C "a&b"

)";
  EXPECT_THAT(script, StartsWith(absl::StrReplaceAll(header, {{"HERE", fs::current_path().string()}})));
  EXPECT_THAT(script, HasSubstr(" --nodes=2 --ntasks=4 --ntasks-per-node=2 --cpus-per-task=8 --gpus-per-node=4 "
                                "--cpu-bind=cores --mpi=pmix "));
}

TEST_F(Schedulers, SrunAsksForAnAllocationOnlyOutsideOne) {
  AddProgram("srun", R"(printf '%s\n' "$@" >words)");
  JobOptions options = Everything(Scheduler::kSlurm);
  LaunchRanks(options, "", LaunchMode::kRun);
  EXPECT_THAT(Lines("my job/words"), IsSupersetOf({"--time=1-02:05:00", "--partition=gpu", "--account=m123",
                                                   "--reservation=course", "--job-name=a name", "--signal=USR1@90"}));
  SetVariable("SLURM_JOB_ID", "7");
  EXPECT_EQ(LaunchRanks({.work_dir = "inside", .time_limit = 9min}, "", LaunchMode::kRun).status, 0);
  EXPECT_THAT(Lines("inside/words"), AllOf(Contains("--ntasks-per-node=1"), Not(Contains(StartsWith("--time")))));
}

TEST_F(Schedulers, TheWarningLeavesAShortJobTimeToRun) {
  EXPECT_THAT(ScriptOf({.scheduler = Scheduler::kSlurm}), HasSubstr("--signal=B:USR1@300\n"));
  EXPECT_THAT(ScriptOf({.scheduler = Scheduler::kSlurm, .time_limit = 4min}), HasSubstr("--signal=B:USR1@60\n"));
  EXPECT_THAT(ScriptOf({.scheduler = Scheduler::kLsf, .time_limit = 1min}), Not(HasSubstr("#BSUB -wt")));
}

TEST_F(Schedulers, LsfRunsASubmittedJob) {
  JobOptions options = Everything(Scheduler::kLsf);
  options.scheduler_args = {"-alloc_flags", "gpumps smt1"};
  const LaunchResult result = LaunchRanks(options, "JSM_NAMESPACE_RANK", LaunchMode::kSubmit);
  EXPECT_EQ(result.job_id, "4711");
  EXPECT_THAT(
      StandInLog(),
      UnorderedElementsAre("bsub -nnodes 2", "bsub -J a name", "bsub -W 26:05", "bsub -q gpu", "bsub -P m123",
                           "bsub -U course", "bsub -wa USR1", "bsub -wt 2", "bsub -cwd " + result.work_dir.string(),
                           "bsub -o out.log", "bsub -e err.log", "bsub -alloc_flags gpumps smt1", "jsrun --nrs 2",
                           "jsrun --rs_per_host 1", "jsrun --tasks_per_rs 2", "jsrun --launch_distribution packed",
                           "jsrun --cpu_per_rs ALL_CPUS", "jsrun --gpu_per_rs 4", "jsrun --bind packed:8"));
  EXPECT_THAT(Lines("my job/ranks"), UnorderedElementsAre("0", "1", "2", "3"));
  EXPECT_THAT(ReadFile("my job/out.log"), AllOf(HasSubstr("with status 0"), Not(HasSubstr("4711"))));
}

TEST_F(Schedulers, LsfNeedsNoAccountInsideAnAllocation) {
  SetVariable("LSB_JOBID", "7");
  EXPECT_EQ(LaunchRanks({.work_dir = "job"}, "JSM_NAMESPACE_RANK", LaunchMode::kRun).status, 0) << err();
  EXPECT_THAT(StandInLog(), IsSupersetOf({"jsrun --gpu_per_rs ALL_GPUS", "jsrun --bind rs"}));
}

TEST_F(Schedulers, FluxRunsASubmittedJob) {
  const LaunchResult result = LaunchRanks(Everything(Scheduler::kFlux), "FLUX_TASK_RANK", LaunchMode::kSubmit);
  EXPECT_EQ(result.job_id, "f2oDh3X");
  EXPECT_THAT(StandInLog(),
              UnorderedElementsAre("flux batch --nodes 2", "flux batch --exclusive", "flux batch --job-name a name",
                                   "flux batch --time-limit 1565m", "flux batch --queue gpu", "flux batch --bank m123",
                                   "flux batch --signal USR1@90s", "flux batch --cwd " + result.work_dir.string(),
                                   "flux batch --output out.log", "flux batch --error err.log",
                                   "flux batch --setopt output.mode=append", "flux run --nodes 2",
                                   "flux run --tasks-per-node 2", "flux run --exclusive", "flux run --gpus-per-node 4",
                                   "flux run --setopt cpu-affinity=per-task"));
  EXPECT_THAT(Lines("my job/ranks"), UnorderedElementsAre("0", "1", "2", "3"));
}

TEST_F(Schedulers, FluxRunAsksForItsOwnAllocation) {
  JobOptions options = Everything(Scheduler::kFlux);
  options.job_name = kAwkward;
  EXPECT_EQ(LaunchRanks(options, "FLUX_TASK_RANK", LaunchMode::kRun).status, 0) << err();
  EXPECT_THAT(StandInLog(), IsSupersetOf(std::vector<std::string>{"flux run --time-limit 1565m", "flux run --queue gpu",
                                                                  "flux run --job-name " + kAwkward}));
}

TEST_F(Schedulers, AnAwkwardDirectoryReachesTheJob) {
  for (const Scheduler scheduler : {Scheduler::kLsf, Scheduler::kFlux}) {
    LaunchRanks({.work_dir = kAwkward, .scheduler = scheduler}, "$", LaunchMode::kSubmit);
    EXPECT_THAT(ReadFile(kAwkward + "/out.log"), HasSubstr("with status 0"));
    EXPECT_EQ(Lines(kAwkward + "/ranks").size(), 1);
    fs::remove_all(kAwkward);
  }
}

TEST_F(Schedulers, AUsersFlagReplacesTheGeneratedOne) {
  const std::string script = ScriptOf({.scheduler = Scheduler::kMpiexec,
                                       .launcher_args = {"--bind-to", "socket", "-x", "B"},
                                       .environment = {{"A", "1"}}});
  EXPECT_THAT(script, HasSubstr("mpiexec -n 1 --map-by ppr:1:node -x A --bind-to socket -x B "));
}

TEST_F(Schedulers, MpiexecNamesWhatItCannotDo) {
  ScriptOf(Everything(Scheduler::kMpiexec));
  EXPECT_THAT(err(), HasSubstr("no effect: time limit, partition, account, reservation\n"));
}

TEST_F(Schedulers, AreDetected) {
  SetVariable("PATH", tools() / "bin");
  AddProgram("sbatch", "true");
  EXPECT_THAT(ScriptOf({}), HasSubstr("#SBATCH"));
  EXPECT_THAT(ScriptOf({.site = "summit"}), HasSubstr("#BSUB"));
  SetVariable("FLUX_URI", "local:///x");
  EXPECT_THAT(ScriptOf({.site = "summit"}), AllOf(HasSubstr("# flux:"), Not(HasSubstr("alloc_flags"))));
  SetVariable("FLUX_URI", "");
  AddProgram("sbatch", "echo 'fatal: Could not establish a configuration source' >&2; exit 1");
  EXPECT_THAT(ScriptOf({}), HasSubstr("#BSUB"));
  fs::remove(tools() / "bin/bsub");
  EXPECT_THAT(ScriptOf({}), HasSubstr("# flux:"));
  fs::remove(tools() / "bin/flux");
  EXPECT_THAT(ScriptOf({}), HasSubstr("weft_run mpiexec"));
}

}  // namespace
}  // namespace weft::testing
