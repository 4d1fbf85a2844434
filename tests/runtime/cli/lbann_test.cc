// LBANN's command line, and `weft upgrade`.

#include "tests/runtime/cli/command_line.h"

namespace weft::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;

constexpr const char* kLbann = R"(OMP_NUM_THREADS=1 "${weft%/*}/lbann" --disable_cuda )";

std::string Part(const std::string& from, const std::string& to) {
  const std::string whole = kExperiment;
  return whole.substr(whole.find(from), whole.find(to) - whole.find(from));
}

// The same experiment, as v0.101 had it.
std::string OldExperiment() {
  return absl::StrReplaceAll(kExperiment, {{R"(data_field: "samples")", R"(target_mode: "N/A")"},
                                           {R"(["hidden", "x"])", R"("hidden x")"},
                                           {"fraction_of", "percent_of"}});
}

TEST_F(CommandLine, LbannMergesItsFilesAndKeepsTheirLines) {
  folder().Write("m", Part("model", "data_reader"));
  folder().Write("r", absl::StrReplaceAll(Part("data_reader", "trainer"), {{"fraction_of", "percent_of"}}));
  folder().Write("my_trainer_file", Part("trainer", "optimizer"));
  folder().Write("o", Part("optimizer", "\n\n"));
  const std::string parts = "--model=m --reader r --trainer=my_trainer_file --metadata= --optimizer=o";
  const Outcome merged = Shell(kLbann + parts);
  EXPECT_EQ(merged.status, 0) << merged.err;
  EXPECT_THAT(merged.out,
              AllOf(HasSubstr("objective function : "), Shell(absl::StrCat(kLbann, "--prototext=good")).out));
  folder().Write("o", "\noptimizer { adam { beta1: 2 } }");
  EXPECT_THAT(Shell(kLbann + parts).err, StartsWith("o:2: error: beta1"));
}

TEST_F(CommandLine, LbannsOverridesAreTheSameAsSet) {
  folder().WriteNpy("other.npy", 4, {1, 0, 0, 1, 2, 2, 3, 1});
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"--num_epochs=3", "model.num_epochs=3"},
      {"--mini_batch_size 1", "trainer.mini_batch_size=1"},
      {"--random_seed=-7", "trainer.random_seed=-7"},
      {"--data_reader_fraction=0.7", "'data_reader.reader[0].fraction_of_data_to_use=0.7'"},
      {"--absolute_sample_count=2", "'data_reader.reader[0].fraction_of_data_to_use=0.7'"},
      {"--data_filename_train=other.npy", "'data_reader.reader[0].data_filename=other.npy'"},
  };
  const std::string run = absl::StrCat(kLbann, "--prototext=good "), plain = Shell(run).out;
  for (const auto& [flag, assignment] : cases) {
    EXPECT_THAT(Shell(run + flag).out, AllOf(Shell(absl::StrCat(run, "--set ", assignment)).out, Not(plain), Not("")))
        << flag;
  }
}

TEST_F(CommandLine, TuningFlagsGetANoticeAndOthersAreRefused) {
  const std::string run = absl::StrCat(kLbann, "--prototext=good ");
  const Outcome tuned = Shell(run + "--num-subgrids 2 --use_data_store --num_io_threads=2 --procs_per_trainer=1");
  EXPECT_EQ(tuned.out, Shell(run).out);
  EXPECT_THAT(tuned.err,
              AllOf(HasSubstr("notice: --num-subgrids has no effect"), ::testing::Not(HasSubstr("--use_data_store"))));
  for (const auto& [flag, cause] : {std::pair{"--num_epoch=1", "did you mean \"--num_epochs\"?"},
                                    {"--num_epochs=x", "takes a whole number"},
                                    {"--num_epochs", "needs a value"},
                                    {"--create_tarball", "is not supported"}}) {
    const Outcome outcome = Shell(run + flag);
    EXPECT_EQ(outcome.status, 2) << flag;
    EXPECT_THAT(outcome.err, HasSubstr(cause));
  }
}

TEST_F(CommandLine, EachTrainerMayHaveAFileOfItsOwn) {
  folder().Write("run.trainer0", kExperiment);
  folder().Write("run.trainer1", absl::StrReplaceAll(kExperiment, {{"num_epochs: 1", "num_epochs: 2"}}));
  const std::string run =
      R"("$mpiexec" -n 4 "$weft" train run.trainer0 --device=cpu --procs_per_trainer=2 --generate_multi_proto)";
  const Outcome outcome = Shell(run);
  EXPECT_EQ(outcome.status, 0);
  EXPECT_EQ(Occurrences(outcome.out, "(instance 0) training"), 1);
  EXPECT_EQ(Occurrences(outcome.out, "(instance 1) training"), 2);

  // One trainer's failed check ends the other too, and is printed once.
  folder().Write(
      "run.trainer1",
      absl::StrReplaceAll(kExperiment, {{"callback { print {} }",
                                         "metric { layer_metric { layer: 'loss' } } "
                                         "callback { check_metric { metric: 'loss' error_on_failure: true } }"}}));
  const Outcome failed = Shell(run);
  EXPECT_EQ(failed.status, 1);
  EXPECT_EQ(Occurrences(failed.err, "run.trainer1:7: error: check_metric failed"), 1);
  EXPECT_THAT(failed.err, HasSubstr("this is trainer 1"));
}

TEST_F(CommandLine, ExitAfterSetupChecksButDoesNotTrain) {
  const Outcome outcome = Shell(absl::StrCat(kLbann, "--prototext=good --exit_after_setup"));
  EXPECT_EQ(outcome.status, 0);
  EXPECT_EQ(outcome.out, "");
  WriteVariant("print {}", "clip_gradient_norm {}");
  EXPECT_EQ(Shell(absl::StrCat(kLbann, "--prototext=bad --exit_after_setup --num_epochs=0")).status, 1);
}

TEST_F(CommandLine, AnOldFileTrainsAsItIsAndUpgraded) {
  folder().Write("old", OldExperiment());
  EXPECT_EQ(Shell(R"("$weft" upgrade old)").out, kExperiment);
  EXPECT_EQ(Shell(R"("$weft" upgrade old -o new.protobin)").status, 0);
  const std::string want = Shell(absl::StrCat(kLbann, "--prototext=good")).out;
  for (const char* file : {"old", "new.protobin"})
    EXPECT_EQ(Shell(absl::StrCat(kLbann, "--prototext=", file)).out, want);
}

TEST_F(CommandLine, UpgradingInPlaceLosesNothing) {
  folder().Write("old", OldExperiment());
  folder().Write("old.orig", "precious");
  folder().Write("broken", "model {");
  EXPECT_EQ(Shell(R"("$weft" upgrade old -o ./old)").status, 1);
  EXPECT_EQ(Shell(R"("$weft" upgrade --in-place old broken)").status, 1);
  EXPECT_EQ(ReadFile(folder() / "old"), OldExperiment());

  EXPECT_THAT(Shell(R"("$weft" upgrade --in-place old good)").err, HasSubstr("good: already in the current dialect"));
  EXPECT_EQ(ReadFile(folder() / "old"), kExperiment);
  EXPECT_EQ(ReadFile(folder() / "old.orig"), "precious");
  EXPECT_EQ(ReadFile(folder() / "old.orig2"), OldExperiment());
}

TEST_F(CommandLine, UpgradeMendsAFileThatMixesDialects) {
  WriteVariant("fraction_of", "percent_of");
  folder().Write("mixed", absl::StrReplaceAll(kExperiment, {{R"(["hidden", "x"])", R"("hidden x")"}}));
  EXPECT_EQ(Shell(R"("$weft" check bad)").status, 0) << "that is v0.103";
  EXPECT_THAT(Shell(R"("$weft" check mixed)").err,
              AllOf(StartsWith("mixed:5: error: "), HasSubstr("mixes"), HasSubstr("weft upgrade")));
  EXPECT_EQ(Shell(R"("$weft" upgrade mixed)").out, kExperiment);
}

}  // namespace
}  // namespace weft::testing
