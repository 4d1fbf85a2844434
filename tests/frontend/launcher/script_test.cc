// Work directories, and what a script does when it is run.

#include <absl/strings/str_join.h>

#include <csignal>

#include "tests/frontend/launcher/fixture.h"

namespace weft::testing {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;
using ::testing::UnorderedElementsAre;
using namespace std::chrono_literals;

class Script : public Launching {
 protected:
  static BatchScript Local(const fs::path& work_dir = "job") {
    return BatchScript({.work_dir = work_dir, .scheduler = Scheduler::kMpiexec});
  }
};

TEST_F(Script, WritesATimestampedDirectoryOfItsOwn) {
  const BatchScript script(
      {.scheduler = Scheduler::kMpiexec, .nodes = 3, .procs_per_node = 2, .job_name = "../my job"});
  const fs::path first = script.Launch(LaunchMode::kSetupOnly, streams()).work_dir;
  EXPECT_EQ(first.parent_path(), fs::current_path());
  EXPECT_THAT(first.filename(), ContainsRegex("^20[0-9]{6}_[0-9]{6}_.._my_job_n3_ppn2$"));
  EXPECT_NE(fs::status(first / "batch.sh").permissions() & fs::perms::owner_exec, fs::perms::none);
  EXPECT_EQ(ReadFile(first / "out.log") + ReadFile(first / "err.log"), "");
  for (int i = 0; i < 3; ++i) script.Launch(LaunchMode::kSetupOnly, streams());
  EXPECT_EQ(std::distance(fs::directory_iterator("."), {}), 4);
}

TEST_F(Script, FindsItsDefaultsWhenItIsLaunched) {
  const auto parent = [&] { return Local("").Launch(LaunchMode::kSetupOnly, streams()).work_dir.parent_path(); };
  fs::create_directory("later");
  fs::current_path("later");
  EXPECT_EQ(parent(), fs::current_path());
  SetVariable("LBANN_EXPERIMENT_DIR", "old/runs");
  EXPECT_EQ(parent(), fs::current_path() / "old/runs");
  SetVariable("WEFT_EXPERIMENT_DIR", folder() / "new");
  EXPECT_EQ(parent(), folder() / "new");
}

TEST_F(Script, WordsPathsAndVariablesStayText) {
  const std::string lines = "one\n#BSUB -q other\n$(touch injected)\t'";
  BatchScript script({.work_dir = kAwkward, .scheduler = Scheduler::kMpiexec, .environment = {{"A", kAwkward}}});
  script.AddCommand({"mkdir", "--", "-" + lines});
  script.AddCommand({"sh", "-c", R"(printf '[%s]' "$@" "$A" "$B" >seen)", "sh", kAwkward, "", lines, "!x", "{a,b}"},
                    {.directory = "-" + lines, .environment = {{"B", lines}}});
  script.AddCommand({"sh", "-c", R"(echo "${B-unset}" >after)"});
  EXPECT_EQ(script.Launch(LaunchMode::kRun, streams()).status, 0) << err();
  EXPECT_EQ(
      ReadFile(fs::path(kAwkward) / ("-" + lines) / "seen"),
      absl::StrCat("[", absl::StrJoin<std::string>({kAwkward, "", lines, "!x", "{a,b}", kAwkward, lines}, "]["), "]"));
  EXPECT_EQ(ReadFile(fs::path(kAwkward) / "after"), "unset\n");
  EXPECT_THAT(ReadFile(fs::path(kAwkward) / "batch.sh"), Not(HasSubstr("\n#BSUB")));
}

TEST_F(Script, EndsAtTheFirstFailureWithItsStatus) {
  BatchScript script = Local();
  script.AddShellCode("export GREETING=hello");
  script.AddCommand({"sh", "-c", "echo $GREETING; echo oops >&2; exit 3"});
  script.AddCommand({"touch", "reached"});
  EXPECT_EQ(script.Launch(LaunchMode::kRun, streams()).status, 3);
  EXPECT_FALSE(fs::exists("job/reached"));
  EXPECT_THAT(Lines("job/out.log"),
              ElementsAre(StartsWith("Started at "), "hello", ContainsRegex("^Finished at .* 3$")));
  EXPECT_THAT(Lines("job/err.log"), ElementsAre("oops"));
  EXPECT_EQ(out(), ReadFile("job/out.log"));
  EXPECT_THAT(err(), HasSubstr("oops\n"));
}

TEST_F(Script, ParallelCommandsHaveTheirOwnSettings) {
  BatchScript script(
      {.work_dir = "job", .scheduler = Scheduler::kMpiexec, .procs_per_node = 2, .environment = {{"WHO", "job"}}});
  const std::vector<std::string> report = {
      "sh", "-c", "echo $WHO $OMPI_COMM_WORLD_RANK/$OMPI_COMM_WORLD_SIZE $CUDA_VISIBLE_DEVICES $EXTRA >>seen"};
  script.AddParallelCommand(report);
  script.AddParallelCommand(report, {.environment = {{"WHO", "own"}},
                                     .procs_per_node = 1,
                                     .gpus_per_node = 2,
                                     .launcher_args = {{"-x", "EXTRA=extra"}}});
  EXPECT_EQ(script.Launch(LaunchMode::kRun, streams()).status, 0) << err();
  EXPECT_THAT(Lines("job/seen"), UnorderedElementsAre("job 0/2", "job 1/2", "own 0/1 0,1 extra"));
}

// The command signals the script, as a scheduler or a terminal would, and waits to hear of it.
TEST_F(Script, TurnsEveryRequestToStopIntoSigusr1AndWaits) {
  std::signal(SIGINT, SIG_DFL);
  std::signal(SIGHUP, SIG_DFL);
  for (const std::string signal : {"USR1", "TERM", "INT", "HUP"}) {
    BatchScript script = Local(signal);
    script.AddCommand({"sh", "-c",
                       "trap 'sleep 0.1; touch saved; exit 75' USR1; kill -s " + signal +
                           " $PPID; for i in $(seq 600); do sleep 0.05; done"});
    EXPECT_EQ(script.Launch(LaunchMode::kRun, streams()).status, 75) << signal;
    EXPECT_TRUE(fs::exists(signal + "/saved")) << signal;
  }
}

TEST_F(Script, ASecondInterruptDoesNotWait) {
  std::signal(SIGINT, SIG_DFL);
  BatchScript script = Local();
  script.AddCommand(
      {"sh", "-c", "trap 'kill -s INT $PPID' USR1; kill -s INT $PPID; for i in $(seq 600); do sleep 0.05; done"});
  EXPECT_EQ(script.Launch(LaunchMode::kRun, streams()).status, 128 + SIGTERM);
}

TEST_F(Script, StartsNoFurtherCommandOnceToldToStop) {
  BatchScript script = Local();
  script.AddCommand({"sh", "-c", "trap 'exit 0' USR1; kill -s TERM $PPID; for i in $(seq 600); do sleep 0.05; done"});
  script.AddCommand({"touch", "reached"});
  EXPECT_EQ(script.Launch(LaunchMode::kRun, streams()).status, 75);
  EXPECT_FALSE(fs::exists("job/reached"));
}

TEST_F(Script, OverwritesOnlyWhenAskedAndKeepsTheLogs) {
  const auto launch = [&](const std::string& content, bool overwrite) {
    BatchScript script({.work_dir = "job", .overwrite = overwrite, .scheduler = Scheduler::kMpiexec});
    script.AddFile("input", content);
    script.AddCommand({"cat", "input"});
    script.Launch(LaunchMode::kRun, streams());
  };
  launch("first\n", false);
  const auto before = Disk();
  EXPECT_THAT(ErrorOf([&] { launch("second\n", false); }), HasSubstr("\"job\" already holds batch.sh"));
  EXPECT_EQ(Disk(), before);
  launch("third\n", true);
  EXPECT_THAT(ReadFile("job/out.log"), AllOf(HasSubstr("first"), HasSubstr("third")));
  EXPECT_EQ(Disk().size(), before.size());
}

TEST_F(Script, AJobThatTheSchedulerRefusesLeavesTheDiskAsItWas) {
  Local().Launch(LaunchMode::kSetupOnly, streams());
  const auto before = Disk();
  for (const char* work_dir : {"job", "new/deep/job", ""}) {
    BatchScript script({.work_dir = work_dir, .overwrite = true, .scheduler = Scheduler::kLsf, .partition = "absent"});
    script.AddFile("input", "text");
    EXPECT_THAT(ErrorOf([&] { script.Launch(LaunchMode::kSubmit, streams()); }),
                HasSubstr("bsub refused the job, with status 1: absent: No such queue"));
    EXPECT_EQ(Disk(), before) << work_dir;
  }
}

TEST_F(Script, RefusesBadOptionsAtTheCallersLine) {
  struct Case {
    JobOptions options;
    std::string cause;
    LaunchMode mode = LaunchMode::kSetupOnly;
  };
  folder().Write("file", "");
  const auto before = Disk();
  for (Case c : std::vector<Case>{
           {{.job_name = "a\ntouch x"}, R"(the job name "a\ntouch x" has a line break)"},
           {{.partition = "a\rb"}, "the partition"},
           {{.account = "a\nb"}, "the account"},
           {{.reservation = "a\nb"}, "the reservation"},
           {{.work_dir = "a\nb"}, "the work directory"},
           {{.scheduler_args = {"--qos=a\nb"}}, "the scheduler argument"},
           {{.launcher_args = {"pmix"}}, "\"pmix\" follows no flag"},
           {{.environment = {{"A=1; B", ""}}}, "cannot name a variable"},
           {{.environment = {{"A", std::string("a\0b", 3)}}}, "null character"},
           {{.nodes = 0}, "nodes must be at least 1, but is 0"},
           {{.procs_per_node = -2}, "processes per node must be at least 1"},
           {{.nodes = 1 << 20, .procs_per_node = 1 << 20}, "more than MPI can number"},
           {{.site = "summit", .gpus_per_node = 7}, "7 GPUs per node, but summit has 6"},
           {{.site = "summit", .cores_per_proc = 8}, "48 cores per node, but summit has 42"},
           {{.site = "sumit"}, "summit"},
           {{.time_limit = 0min}, "the time limit cannot be 0"},
           {{.time_limit = 2min, .warning_time = 120s}, "from 1 to 119 seconds"},
           {{.work_dir = "file/job"}, "cannot make the directory"},
           {{.scheduler = Scheduler::kFlux, .reservation = "r"}, "Flux has no reservations"},
           {{.scheduler = Scheduler::kLsf, .job_name = "a\" -q \"b"}, "a #BSUB line cannot hold"},
           {{.scheduler = Scheduler::kLsf, .job_name = "a[1-9]"}, "for an array"},
           {{.scheduler = Scheduler::kLsf}, "jsrun runs only inside an allocation", LaunchMode::kRun},
           {{.scheduler = Scheduler::kMpiexec}, "no scheduler to submit the job to", LaunchMode::kSubmit},
       }) {
    if (c.options.scheduler == Scheduler::kAuto) c.options.scheduler = Scheduler::kSlurm;
    const std::string position = absl::StrCat(__FILE__, ":", __LINE__ + 2, ": error: ");
    const auto launch = [&] {
      BatchScript script(c.options);
      script.AddParallelCommand({"true"});
      script.Launch(c.mode, streams());
    };
    EXPECT_THAT(ErrorOf(launch), AllOf(StartsWith(position), HasSubstr(c.cause)));
    EXPECT_EQ(Disk(), before) << c.cause;
  }
}

TEST_F(Script, RefusesBadCommandsAndFiles) {
  BatchScript script = Local();
  EXPECT_THAT(ErrorOf([&] { script.AddCommand({}); }), HasSubstr("must begin with the name of a program"));
  EXPECT_THAT(ErrorOf([&] { script.AddParallelCommand({"--help"}); }), HasSubstr("the name of a program"));
  EXPECT_THAT(ErrorOf([&] { script.AddParallelCommand({"echo", ":", "id"}); }), HasSubstr("another command"));
  EXPECT_THAT(ErrorOf([&] { script.AddParallelCommand({"id"}, {.nodes = 2}); }),
              HasSubstr("2 nodes, but the job has 1"));
  EXPECT_THAT(ErrorOf([&] { script.AddFile("../x", ""); }), HasSubstr("cannot name a file"));
  EXPECT_THAT(ErrorOf([&] { script.AddFile("out.log", ""); }), HasSubstr("already has a file"));
  script.AddParallelCommand({"true"});
  SetVariable("PATH", tools() / "bin");
  EXPECT_THAT(ErrorOf([&] { script.Launch(); }), HasSubstr("mpiexec is not on PATH"));
}

TEST_F(Script, PassesShellcheck) {
  for (const char* site : {"none", "cori-gpu", "frontier", "perlmutter", "summit"}) {
    for (const Scheduler scheduler : {Scheduler::kSlurm, Scheduler::kLsf, Scheduler::kFlux, Scheduler::kMpiexec}) {
      BatchScript script({.scheduler = scheduler, .site = site, .partition = "a,b", .environment = {{"A", kAwkward}}});
      script.AddCommand({"echo", kAwkward, "a\nb"}, {.directory = kAwkward});
      script.AddParallelCommand({"echo", kAwkward});
      script.Launch(LaunchMode::kSetupOnly, streams());
    }
  }
  BatchScript check = Local("check");
  check.AddShellCode("shellcheck ../2*/batch.sh");
  const int status = check.Launch(LaunchMode::kRun, streams()).status;
  if (status == 127) GTEST_SKIP() << "shellcheck is not installed";
  EXPECT_EQ(status, 0) << out();
}

}  // namespace
}  // namespace weft::testing
