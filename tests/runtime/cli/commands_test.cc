#include <nlohmann/json.hpp>

#include "tests/runtime/cli/command_line.h"

namespace weft::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::StartsWith;

TEST_F(CommandLine, TrainsUnderBothSpellings) {
  const Outcome outcome = Shell(R"("$weft" train good --device=cpu --set model.num_epochs=2 --threads 1 --no_save)");
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.out, HasSubstr("training epoch 1 objective function : "));
  EXPECT_EQ(outcome.err, "weft: running on cpu (1 thread), 1 rank\n");
  EXPECT_EQ(Shell(R"("$weft" --set model.num_epochs=2 --prototext=good --device cpu)").out, outcome.out);
}

TEST_F(CommandLine, BadInputExitsWithOneBeforeTheFirstStep) {
  folder().Write("cut.npy", ReadFile(folder() / "x.npy").substr(0, 140));
  const std::vector<std::array<std::string, 4>> cases = {
      {"num_epochs: 1", "num_epochs 1", "bad:2: error: ", "expected"},
      {"num_neurons", "num_nuerons", "bad:4: error: ", "did you mean \"num_neurons\"?"},
      {"[\"hidden\"", "[\"hiden\"", "bad:5: error: ", "did you mean \"hidden\"?"},
      {"parents: \"x\"", "parents: \"loss\"", "bad:4: error: ", R"(cycle: "hidden" -> "loss" -> "hidden")"},
      {"num_neurons: 2", "num_neurons: 3", "bad:5: error: ", "got [3] and [2]\n  bad:4: note: "},
      {"\"samples\"", "\"labels\"", "bad:3: error: ", "bad:9: note: the data comes from this numpy reader"},
      {"x.npy", "absent.npy", "bad:9: error: ", "absent.npy"},
      {"x.npy", "cut.npy", "bad:9: error: ", "cut.npy"},
  };
  for (const auto& [from, to, start, detail] : cases) {
    WriteVariant(from, to);
    for (const char* command : {"train", "check"}) {
      const Outcome outcome = Shell(absl::StrCat("\"$weft\" ", command, " bad --device=cpu"));
      EXPECT_EQ(outcome.status, 1) << to;
      EXPECT_THAT(outcome.err, AllOf(StartsWith(start), HasSubstr(detail)));
      EXPECT_THAT(outcome.out, IsEmpty());
    }
  }
}

TEST_F(CommandLine, CheckNamesWeightsThatNoGradientReaches) {
  WriteVariant(R"(layer { name: "loss" parents: ["hidden")",
               R"(layer { name: "cut" parents: "hidden" stop_gradient {} } layer { name: "loss" parents: ["cut")");
  EXPECT_THAT(Shell(R"("$weft" check bad)").out, ::testing::ContainsRegex("hidden_bias_weights +.2. +no gradient"));
  EXPECT_THAT(Shell(R"("$weft" check good)").out, ::testing::ContainsRegex("hidden_bias_weights +.2. +yes"));
}

TEST_F(CommandLine, BadUsageExitsWithTwo) {
  for (const char* arguments :
       {"", "train", "trian good", "train good --device=tpu", "plan good --arch=90", "train good --fast"}) {
    const Outcome outcome = Shell(absl::StrCat("\"$weft\" ", arguments));
    EXPECT_EQ(outcome.status, 2) << arguments;
    EXPECT_THAT(outcome.err, ::testing::Not(IsEmpty()));
  }
  for (const std::string command :
       {"train", "check", "plan", "bench", "predict", "export", "draw", "upgrade", "launch", "selftest"}) {
    const Outcome help = Shell(R"("$weft" )" + command + " --help");
    EXPECT_EQ(help.status, 0);
    EXPECT_THAT(help.out, ::testing::ContainsRegex("Example.*weft " + command));
  }
  EXPECT_THAT(Shell(R"("$weft" --version)").out,
              ::testing::ContainsRegex(
                  "^weft [0-9.]+\ncpu: oneDNN [0-9].*\ncuda: .*\nranks: .*MPI.*\nfiles: Protocol Buffers [0-9]"));
}

TEST_F(CommandLine, CudaNeverFallsBack) {
  const Outcome outcome = Shell(R"(CUDA_VISIBLE_DEVICES= "$weft" train good --device=cuda)");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, StartsWith("error: cannot run on cuda: "));
}

TEST_F(CommandLine, ThreadsStayWithinOpenMpsLimit) {
  const Outcome outcome = Shell(R"(OMP_THREAD_LIMIT=1 "$weft" train good --device=cpu --threads=2)");
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.err, HasSubstr("cpu (1 thread)"));
}

TEST_F(CommandLine, ThreadsSpinBrieflyUnlessTheUserChooses) {
  const auto run = [&](const std::string& setting) {
    const Outcome outcome = Shell("env -u OMP_WAIT_POLICY -u GOMP_SPINCOUNT OMP_DISPLAY_ENV=verbose " + setting +
                                  " \"$weft\" train good --device=cpu");
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return outcome.err;
  };
  EXPECT_THAT(run(""), ::testing::HasSubstr("GOMP_SPINCOUNT = '3000'"));
  EXPECT_THAT(run("GOMP_SPINCOUNT=7"), ::testing::Not(::testing::HasSubstr("GOMP_SPINCOUNT = '3000'")));
}

TEST_F(CommandLine, CheckShowsShapesParametersAndMemory) {
  EXPECT_THAT(Shell(R"("$weft" check good --device=cpu)").out,
              AllOf(HasSubstr("hidden  FullyConnected    [2]\n"),
                    HasSubstr("Parameters: 6, of which 6 are trained\nMemory: ")));
}

TEST_F(CommandLine, PlanAndBenchGiveJson) {
  const auto json = [&](const char* arguments) {
    return nlohmann::json::parse(Shell(absl::StrCat("\"$weft\" ", arguments, " good --json")).out);
  };
  const nlohmann::json plan = json("plan --device=cuda --arch=sm_90"), bench = json("bench --device=cpu");
  for (const char* key : {"launches", "distinct_kernels", "peak_bytes"})
    EXPECT_GT(plan.at(key).get<double>(), 0) << key;
  for (const char* key : {"ms_per_step", "setup_s", "peak_bytes"}) EXPECT_GT(bench.at(key).get<double>(), 0) << key;
  EXPECT_THAT(Shell(R"("$weft" plan good --device=cuda --ranks=2)").out, HasSubstr("all_reduce"));
}

TEST_F(CommandLine, BenchProfilesEachStepWithItsLayers) {
  const Outcome outcome = Shell(R"("$weft" bench good --device=cpu --profile --json)");
  const nlohmann::json profile = nlohmann::json::parse(outcome.out).at("profile");
  const auto product =
      std::ranges::find(profile, "dot [1,2,2]", [](const nlohmann::json& row) { return row.at("step"); });
  ASSERT_NE(product, profile.end());
  EXPECT_EQ(product->at("layers"), "hidden");
  EXPECT_EQ(product->at("runs"), 1);
  EXPECT_GT(product->at("ms").get<double>(), 0);
}

TEST_F(CommandLine, PrecisionComesFromTheFlagOrElseFromAmp) {
  const auto plan = [&](const char* flags) {
    return Shell(absl::StrCat(R"("$weft" plan good --device=cpu )", flags)).out;
  };
  EXPECT_THAT(plan("--precision=bf16"), HasSubstr("bf16["));
  EXPECT_EQ(plan("--set model.amp.enabled=true"), plan("--precision=bf16"));
  EXPECT_EQ(plan("--set model.amp.enabled=true --precision=fp32"), plan(""));
  EXPECT_EQ(Shell(R"("$weft" plan good --precision=fp8)").status, 2);
}

TEST_F(CommandLine, RanksLogOnceAndWarnWhenIdle) {
  const Outcome outcome = Shell(R"("$mpiexec" -n 3 "$weft" train good --device=cpu)");
  EXPECT_EQ(outcome.status, 0);
  EXPECT_EQ(outcome.out, Shell(R"("$weft" train good --device=cpu)").out);
  EXPECT_EQ(Occurrences(outcome.err, "leaves 1 of 3 ranks idle"), 1);
}

TEST_F(CommandLine, OneRanksErrorEndsAllAndIsPrintedOnce) {
  WriteVariant("x.npy", "absent.npy");
  const Outcome outcome =
      Shell(R"("$mpiexec" -n 2 "$weft" train good --device=cpu : -n 1 "$weft" train bad --device=cpu)");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_EQ(Occurrences(outcome.err, "bad:9: error: "), 1);
  EXPECT_THAT(outcome.err, HasSubstr("this happened on rank 2"));
}

TEST_F(CommandLine, AnErrorThatOneRankMeetsAfterSetUpAbortsTheJob) {
  const Outcome outcome = Shell(R"("$mpiexec" -n 2 sh -c '"$0" train good --device=cpu >/dev/full' "$weft")");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("error: cannot write to standard output\n  note: this happened on rank 0"));
}

TEST_F(CommandLine, RefusesTasksThatMpiDoesNotSee) {
  // Open MPI leaks.
  const Outcome outcome = Shell(R"(LSAN_OPTIONS=detect_leaks=0 FLUX_JOB_SIZE=2 "$weft" train good --device=cpu)");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("the launcher started 2 tasks (FLUX_JOB_SIZE), but MPI sees 1"));
  EXPECT_EQ(Shell(R"(LSAN_OPTIONS=detect_leaks=0 FLUX_JOB_SIZE=2 "$weft" check good --device=cpu)").status, 0);
}

}  // namespace
}  // namespace weft::testing
