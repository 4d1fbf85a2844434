// `Run`, with programs that stand in for weft. The real one runs in tests/runtime/cli/launch_test.cc.

#include "frontend/launcher/experiment_paths.h"
#include "tests/frontend/launcher/fixture.h"
#include "weft/external.h"

namespace weft::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

const std::string kModel = R"(model {
  layer { name: "x" input { data_field: "samples" } }
  layer { name: "y" parents: "x" relu {} }
})";

class Running : public Launching {
 protected:
  Running() { AddProgram("trainer", R"(printf '%s\n' "$@" >words; exit 4)"); }

  static LaunchOptions Options() {
    return {.job = {.work_dir = "job", .scheduler = Scheduler::kMpiexec}, .executable = "trainer"};
  }
  LaunchResult Launch(const std::string& text, const LaunchOptions& options) {
    return weft::Run(Experiment::FromText(text, "in"), options, streams());
  }
};

TEST_F(Running, NeedsNoRuntimeLibrary) {
  const std::string maps = ReadFile("/proc/self/maps");
  EXPECT_THAT(maps, HasSubstr("libprotobuf"));
  for (const char* library : {"libmpi", "libcuda", "libdnnl"}) EXPECT_THAT(maps, Not(HasSubstr(library)));
}

TEST_F(Running, StartsTheExecutableOnTheSavedExperiment) {
  LaunchOptions options = Options();
  options.prototext_file_name = "my model.protobin";
  options.procs_per_trainer = 1;
  options.arguments = {"--num_epochs=2", kAwkward};
  EXPECT_EQ(Launch(kModel, options).status, 4);
  EXPECT_THAT(Lines("job/words"),
              ElementsAre("--prototext=my model.protobin", "--procs_per_trainer=1", "--num_epochs=2", kAwkward));
  EXPECT_EQ(Experiment::Load("job/my model.protobin").ToText(), Experiment::FromText(kModel).ToText());
}

TEST_F(Running, ARefusalKeepsTheEarlierExperiment) {
  Launch(kModel, Options());
  fs::remove("job/batch.sh");
  const auto before = Disk();
  EXPECT_THAT(ErrorOf([&] { Launch(kModel + "trainer { mini_batch_size: 9 }", Options()); }),
              HasSubstr("already holds experiment.prototext"));
  EXPECT_EQ(Disk(), before);
}

TEST_F(Running, ReadsFromHereAndWritesThere) {
  Launch(R"(
    model {
      layer { name: "w" weights: "w" weights_layer { dims: 1 } }
      weights { name: "w" initializer { numpy_initializer { file: "w.npy" } } }
      callback { load_model { dirs: "one /two" } }
      callback { dump_weights { directory: "dumps" } }
    }
    trainer { callback { checkpoint { checkpoint_dir: "saves" restart_dir: "./saves/" } }
              callback { checkpoint { checkpoint_dir: "saves" restart_dir: "earlier" } } }
    data_reader {
      reader { name: "numpy" data_filedir: "unused" data_filename: "x.npy" }
      reader { name: "mnist" data_filedir: "mnist" data_filename: "images" }
      reader { name: "mnist" data_filename: "/images" label_filename: "labels" }
      reader { name: "python" python { module: "m" } }
      reader { name: "python_dataset" python_dataset { dataset_path: "set.pkl" module_dir: "lib" } }
    })",
         Options());
  const std::string saved = ReadFile("job/experiment.prototext"), here = fs::current_path();
  for (const char* input : {"w.npy", "one /two", "earlier", "x.npy", "mnist", "labels", "set.pkl", "lib"}) {
    EXPECT_THAT(saved, HasSubstr(absl::StrCat(": \"", here, "/", input, "\"")));
  }
  for (const std::string& kept : std::vector<std::string>{"dumps", "saves", "./saves/", "images", "/images", here}) {
    EXPECT_THAT(saved, HasSubstr(absl::StrCat(": \"", kept, "\"")));
  }
}

TEST(Outputs, ThatLeaveTheWorkDirectoryAreAllFound) {
  const Experiment experiment = Experiment::FromText(R"(model {
      summarizer { dir: "/events" }
      callback { dump_weights { directory: "a/../inside" } }
      callback { dump_weights { directory: "a/../../dumps" } }
      callback { ltfb { checkpoint_basedir: "/callback" } }
    }
    trainer { training_algorithm { parameters { [type.googleapis.com/lbann_data.LTFB] {
      meta_learning_strategy { [type.googleapis.com/lbann_data.RandomPairwiseExchange] {
        exchange_strategy { checkpoint_file { checkpoint_dir: "/exchange" } } } } } } } })");
  std::vector<std::string> found;
  for (const launcher::OutputPath& output : launcher::OutputsElsewhere(experiment)) {
    found.push_back(absl::StrCat(output.position.line, ": ", output.path.string()));
  }
  EXPECT_THAT(found, ElementsAre("4: ../dumps", "5: /callback", "2: /events", "7: /exchange"));
  EXPECT_TRUE(launcher::OutputsElsewhere(Experiment::FromText(kModel)).empty());
}

TEST_F(Running, ProfilesEachProcessIntoTheWorkDirectory) {
  LaunchOptions options = Options();
  options.job = {.scheduler = Scheduler::kFlux, .procs_per_node = 2};
  options.nsys = true;
  options.nsys_output = "100% run";
  const LaunchResult result = Launch(kModel, options);
  EXPECT_EQ(result.status, 4);
  for (const char* name : {"100% run.0.PID.nsys-rep", "100% run.1.PID.nsys-rep"}) {
    EXPECT_TRUE(fs::exists(result.work_dir / name)) << err();
  }
}

TEST_F(Running, RefusesWhatWouldFailInTheJob) {
  const auto refusal = [&](const std::string& text, const std::function<void(LaunchOptions&)>& change) {
    LaunchOptions options = Options();
    change(options);
    return ErrorOf([&] { Launch(text, options); });
  };
  const auto none = [](LaunchOptions&) {};
  EXPECT_THAT(refusal("trainer {}", none), HasSubstr("has no model"));
  EXPECT_THAT(refusal("model {\n layer { name: \"y\" parents: \"z\" relu {} } }", none),
              AllOf(HasSubstr("in:2: error: "), HasSubstr("\"z\"")));
  EXPECT_THAT(refusal(kModel, [](LaunchOptions& o) { o.executable = "./absent"; }), HasSubstr("is no executable file"));
  EXPECT_THAT(refusal(kModel, [](LaunchOptions& o) { o.procs_per_trainer = 2; }), HasSubstr("into trainers of 2"));
  EXPECT_THAT(refusal(kModel, [](LaunchOptions& o) { o.prototext_file_name = "batch.sh"; }), HasSubstr("already has"));

  const Experiment external = DefineExternal(Experiment::FromText(R"(model {
      layer { name: "x" input { data_field: "samples" } }
      layer { name: "y" parents: "x" external { layer_name: "mine" } } })",
                                                                  "in"),
                                             "mine", [](const ExternalCall& call) { return call.parents[0]; });
  EXPECT_THAT(ErrorOf([&] { weft::Run(external, {.job = Options().job}); }),
              HasSubstr("in:3: error: the external layer \"y\" cannot be launched"));
  EXPECT_THAT(Disk(), ::testing::IsEmpty());
}

}  // namespace
}  // namespace weft::testing
