#include "frontend/launcher/find_site.h"
#include "frontend/launcher/placement.h"
#include "tests/frontend/launcher/fixture.h"

namespace weft::testing {
namespace {

using launcher::ParseSite;
using launcher::Place;
using launcher::SiteOfHost;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::StartsWith;

const std::string kVersion = "format_version: 1\n";

using Sites = Launching;

TEST_F(Sites, AreChosenByTheWholeHostName) {
  for (const auto& [host, site] : std::map<std::string, std::string>{{"cgpu07", "cori-gpu"},
                                                                     {"login29.chn.perlmutter.nersc.gov", "perlmutter"},
                                                                     {"login2.summit.olcf.ornl.gov", "summit"},
                                                                     {"Frontier00123", "frontier"},
                                                                     {"", ""},
                                                                     {"sum", ""},
                                                                     {"login29", ""},
                                                                     {"summit-laptop", ""}}) {
    EXPECT_EQ(SiteOfHost({host}).name, site) << host;
  }
  EXPECT_THAT(ErrorOf([&] { ScriptOf({.site = "sum"}); }), HasSubstr("there is no site \"sum\""));
}

TEST_F(Sites, ShippedProfilesDescribeTheirMachines) {
  EXPECT_THAT(ScriptOf({.site = "cori-gpu"}),
              AllOf(HasSubstr("--ntasks-per-node=8 --cpus-per-task=10 --gpus-per-node=8 --cpu-bind=mask_cpu:0x1f,0x3e0,"
                              "0x7c00,0xf8000,0x1f00000,0x3e000000,0x7c0000000,0xf800000000 "),
                    HasSubstr("#SBATCH --constraint=gpu\n"), HasSubstr("${OMP_NUM_THREADS-4}")));
  EXPECT_THAT(
      ScriptOf({.site = "perlmutter", .scheduler_args = {"--qos=debug"}}),
      AllOf(HasSubstr("--ntasks-per-node=4 --cpus-per-task=32 --gpus-per-node=4 --cpu-bind=cores --gpu-bind=none"),
            HasSubstr("#SBATCH --qos=debug\n"), Not(HasSubstr("regular")), HasSubstr("${OMP_NUM_THREADS-16}")));
  EXPECT_THAT(ScriptOf({.site = "frontier"}),
              AllOf(HasSubstr("--cpus-per-task=7 --gpus-per-node=8 --cpu-bind=mask_cpu:0x00fe000000000000,0xfe00"),
                    HasSubstr("#SBATCH --partition=batch\n")));
  EXPECT_THAT(ScriptOf({.site = "frontier", .procs_per_node = 4}), HasSubstr("--cpu-bind=cores"));
  BatchScript summit({.site = "summit"});
  summit.AddParallelCommand({"true"});
  summit.Launch(LaunchMode::kSubmit, streams());
  EXPECT_THAT(StandInLog(), ::testing::IsSupersetOf({"jsrun --tasks_per_rs 6", "jsrun --bind packed:7"}));
  for (const char* name : {"Cori", "Perlmutter", "Frontier", "Summit"}) {
    EXPECT_THAT(err(), HasSubstr(absl::StrCat("has not been tried on ", name)));
  }
}

TEST_F(Sites, WarnOfGpusThatWeftCannotUse) {
  ScriptOf({.site = "perlmutter"});
  ScriptOf({.site = "frontier", .gpus_per_node = 0});
  EXPECT_THAT(err(), Not(HasSubstr("warning")));
  ScriptOf({.site = "frontier"});
  EXPECT_THAT(err(), HasSubstr("warning: site frontier: weft cannot use its GPUs (gfx90a): they are not NVIDIA's"));
  ScriptOf({.site = "cori-gpu"});
  EXPECT_THAT(err(), HasSubstr("(sm_70): unless it was built against CUDA 12"));
  EXPECT_THAT(ErrorOf([] { ParseSite(kVersion + "gpu_architecture: A100", "own.yaml"); }),
              StartsWith("own.yaml:2: error: gpu_architecture takes a name such as sm_80"));
}

TEST_F(Sites, EveryProcessHasAThreadHoweverManyThereAre) {
  for (const char* name : {"cori-gpu", "perlmutter", "summit", "frontier"}) {
    const launcher::Site site = launcher::FindSite(name, {});
    for (int procs = 1; procs <= 2 * *site.cores_per_node; ++procs) {
      const launcher::Placement placement = Place({.procs_per_node = procs}, site, {});
      EXPECT_GE(placement.threads, 1) << name << " " << procs;
      EXPECT_LE(placement.cores_per_proc * procs, site.cores_per_node) << name << " " << procs;
    }
  }
}

TEST_F(Sites, MasksStayInsideNumaDomainsAndMayBeWide) {
  const auto masks = [](int cores, int procs) {
    const launcher::Site site = {
        .cores_per_node = cores, .numa_domains_per_node = 2, .cpu_binding = launcher::CpuBinding::kMasks};
    return Place({.procs_per_node = procs}, site, {}).cpu_masks;
  };
  EXPECT_THAT(masks(10, 1), ElementsAre("0x3ff"));
  EXPECT_THAT(masks(10, 3), ElementsAre("0x3", "0xc", "0x60"));
  EXPECT_THAT(masks(128, 2), ElementsAre("0xffffffffffffffff", "0xffffffffffffffff0000000000000000"));
  EXPECT_THAT(masks(10, 11), IsEmpty());
}

TEST_F(Sites, TheUserBeatsTheEnvironmentWhichBeatsTheProfile) {
  folder().Write("mine.yaml", kVersion + R"(threads_per_proc: 3
environment: {USERS: profile, INHERITED: profile, EMPTIED: profile, DEFAULT: "} $HOME 'x' 010"})");
  for (const char* name : {"USERS", "INHERITED"}) SetVariable(name, "environment");
  SetVariable("EMPTIED", "");
  const auto seen = [&](const std::map<std::string, std::string>& environment) {
    BatchScript script({.scheduler = Scheduler::kMpiexec, .site = "mine.yaml", .environment = environment});
    script.AddParallelCommand({"sh", "-c", "printenv USERS INHERITED EMPTIED DEFAULT OMP_NUM_THREADS >seen"});
    return ReadFile(script.Launch(LaunchMode::kRun, streams()).work_dir / "seen");
  };
  EXPECT_EQ(seen({{"USERS", "user"}}), "user\nenvironment\n\n} $HOME 'x' 010\n3\n");
  SetVariable("OMP_NUM_THREADS", "5");
  EXPECT_THAT(seen({}), ::testing::EndsWith("\n5\n"));
  EXPECT_THAT(seen({{"OMP_NUM_THREADS", "7"}}), ::testing::EndsWith("\n7\n"));
}

TEST_F(Sites, UsersAddAndReplaceProfiles) {
  fs::create_directories(tools() / "config/weft/sites");
  tools().Write("config/weft/sites/lab.yml", kVersion + "hosts: [gpu*.lab]\nscheduler: slurm\naccount: home\n");
  tools().Write("config/weft/sites/summit.yaml", kVersion + "scheduler: flux\n");
  EXPECT_EQ(SiteOfHost({"gpu1", "gpu1.lab"}).name, "lab");
  EXPECT_EQ(SiteOfHost({"summit1"}).name, "");
  EXPECT_THAT(ScriptOf({.site = "summit"}), HasSubstr("# flux:"));
  SetVariable("WEFT_SITE", "lab");
  EXPECT_THAT(ScriptOf({}), HasSubstr("--account=home\n"));
  EXPECT_THAT(ScriptOf({.account = "own"}), HasSubstr("--account=own\n"));
  folder().Write("lab.yaml", kVersion + "scheduler: slurm\naccount: path\n");
  SetVariable("WEFT_SITE_PATH", "absent:" + folder() / "");
  EXPECT_THAT(ScriptOf({}), HasSubstr("--account=path\n"));
}

TEST(SiteFormat, TakesAnyLineEndsAndAByteOrderMark) {
  EXPECT_EQ(ParseSite("# A\rformat_version: 1\raccount: m1\r", "a.yaml").account, "m1");
  EXPECT_EQ(ParseSite("\xEF\xBB\xBF"
                      "format_version: 1\r\naccount: m1\r\n",
                      "a.yaml")
                .account,
            "m1");
}

TEST(SiteFormat, NamesTheLineAndTheCauseOfAMistake) {
  struct Case {
    std::string yaml;
    int line;
    std::string cause;
  };
  for (const Case& c : std::vector<Case>{
           {"cores_per_node: 4\n", 1, "no format_version"},
           {"new_key: 1\nformat_version: 2\n", 2, "format_version 2, but this weft reads up to 1"},
           {"- a\n", 1, "but has a list"},
           {kVersion + "hosts: a: b\n", 2, "not valid YAML"},
           {"# A stray comma.\n, a\n", 2, "not valid YAML"},
           {kVersion + "\ncore_per_node: 4\n", 3, "cores_per_node"},
           {kVersion + "cores_per_node: 4.5\n", 2, "a whole number from 1 to 65536, but has \"4.5\""},
           {kVersion + "cores_per_node:\naccount: a\n", 2, "but has nothing"},
           {kVersion + "account: a\naccount: b\n", 3, "\"account\" is given twice"},
           {kVersion + "account: \"a\\nb\"\n", 2, "one line of text"},
           {kVersion + "scheduler: slrm\n", 2, "slurm"},
           {kVersion + "scheduler: \"\"\n", 2, "there is no scheduler"},
           {kVersion + "environment:\n\tA: 1\n", 3, "not tabs"},
           {kVersion + "hosts: a\n", 2, "takes a list"},
           {kVersion + "launcher_args: [-l]\n", 2, "needs the scheduler"},
           {kVersion + "launcher_args: [pmix]\n", 2, "which is no flag"},
           {kVersion + "cpu_masks:\n  - 0xf\n  - 12\n", 4, "such as 0xff00"},
           {kVersion + "cpu_masks: [0xf]\n", 2, "needs \"cpu_binding: masks\""},
           {kVersion + "cpu_binding: cores\n", 2, "needs cores_per_node"},
           {kVersion + "cores_per_node: 6\nnuma_domains_per_node: 4\n", 3, "must divide"},
           {kVersion + "environment:\n  A: 1\n  B C: 2\n", 4, "cannot name a variable"},
           {kVersion + "environment:\n  A:\n", 3, "for empty text"},
           {kVersion + "---\nformat_version: 1", 3, "a second profile"},
       }) {
    EXPECT_THAT(ErrorOf([&] { ParseSite(c.yaml, "a.yaml"); }),
                AllOf(StartsWith(absl::StrCat("a.yaml:", c.line, ": error: ")), HasSubstr(c.cause)));
  }
}

}  // namespace
}  // namespace weft::testing
