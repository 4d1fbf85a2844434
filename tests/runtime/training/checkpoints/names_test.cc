// The names of layers, weights, models and trainers stay text when they become part of a path or a stored key.

#include <absl/strings/str_cat.h>

#include <set>

#include "base/file_names.h"
#include "base/files.h"
#include "runtime/formats/checkpoint_manifest.h"
#include "tests/support/training.h"
#include "weft/weights_set.h"

namespace weft::testing {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;

TEST(NamesInPaths, AreEscapedOnlyWhereTheyMustBe) {
  for (const auto& [name, want] : std::vector<std::pair<std::string, std::string>>{{"conv1.weight", "conv1.weight"},
                                                                                   {"top5%", "top5%"},
                                                                                   {"a/b", "a%2Fb"},
                                                                                   {"a%2Fb", "a%252Fb"},
                                                                                   {"../x", "..%2Fx"},
                                                                                   {".", "%2E"},
                                                                                   {"..", "%2E%2E"}})
    EXPECT_EQ(InFileName(name), want);
}

TEST(NamesInPaths, AllDiffer) {
  constexpr size_t kLongest = 5;
  std::vector<std::string> names = {""};
  for (size_t i = 0; names[i].size() < kLongest; ++i) {
    for (const char letter : {'/', '.', '\0', '%', '0', '2', '5', 'E', 'F'}) names.push_back(names[i] + letter);
  }
  std::set<std::string> parts;
  for (const std::string& name : names) {
    const std::string part = InFileName(name);
    ASSERT_TRUE(parts.insert(part).second) << part;
    ASSERT_TRUE(part != "." && part != ".." && part.find_first_of(std::string{'/', '\0'}) == std::string::npos) << part;
  }
}

// Each name is that of a layer and of its weights, which stay at the name's place in the list, from 1.
Experiment WithLayersNamed(const std::vector<std::string>& names, std::string callbacks) {
  int value = 0;
  for (const std::string& name : names) {
    absl::StrAppend(&callbacks, " layer { name: '", name, "' weights: '", name, "' weights_layer { dims: 1 } }",
                    " weights { name: '", name, "' initializer { constant_initializer { value: ", ++value, " } } }");
  }
  return Bowl("sgd {}", callbacks);
}

TEST(NamesInPaths, LeadNoFileOutOfItsFolderOrOverAnother) {
  const WorkingFolder folder;
  const Experiment experiment = With(WithLayersNamed({"a/b", "a%2Fb", "../../x"}, R"(
               callback { dump_outputs { directory: "in/in/outputs" layers: "a/b a%2Fb ../../x" execution_modes: "train" batch_interval: 2 } }
               callback { dump_weights { directory: "in/in/weights" epoch_interval: 3 } }
               callback { dump_gradients { basename: "in/in/gradients/" } }
               callback { save_model { dir: "in/in/models" } }
               callback { checkpoint { checkpoint_dir: "in/in/checkpoints" checkpoint_epochs: 1 } }
               summarizer { dir: "in/in/summaries" })"),
                                     {"model.name=../m", "trainer.name=.."});
  Train(experiment, {.device = Device::kCpu}, kQuiet);

  EXPECT_THAT(FilesUnder("."), Each(StartsWith("in/in/")));
  EXPECT_THAT(Listing("in/in"), ElementsAre("checkpoints", "gradients", "models", "outputs", "summaries", "weights"));
  EXPECT_THAT(Listing("in/in/checkpoints"), ElementsAre("%2E%2E"));
  EXPECT_THAT(FilesUnder("in/in/gradients"), Each(Not(HasSubstr("/"))));
  EXPECT_THAT(Listing("in/in/models/%2E%2E/..%2Fm"),
              ElementsAre("experiment.prototext", "model_weights_..%2F..%2Fx_1x1.bin", "model_weights_a%252Fb_1x1.bin",
                          "model_weights_a%2Fb_1x1.bin", "model_weights_w_2x1.bin", "weights.safetensors"));
  int value = 0;
  for (const char* name : {"a%2Fb", "a%252Fb", "..%2F..%2Fx"}) {
    const std::string first = absl::StrCat(++value);
    EXPECT_THAT(
        ReadFile(absl::StrCat("in/in/outputs/%2E%2E/..%2Fm/sgd.training.epoch.0.step.0_", name, "_output0.csv")),
        StartsWith(first));
    EXPECT_THAT(
        ReadFile(absl::StrCat("in/in/weights/%2E%2E/sgd.shared.training_begin.epoch.0.step.0/..%2Fm/", name, ".txt")),
        StartsWith(first));
  }
  std::ostringstream warnings;
  Train(experiment, {.device = Device::kCpu}, {nullptr, &warnings});
  EXPECT_THAT(warnings.str(), HasSubstr("continuing from the checkpoint \"in/in/checkpoints/%2E%2E/"));
}

TEST(NamesInPaths, OfAManifestStayInItsCheckpoint) {
  const ScratchFolder folder;
  std::filesystem::create_directory(folder / "checkpoint");
  runtime::Manifest manifest;
  manifest.files["../beside"] = runtime::WriteNewFile(folder / "beside", "text");
  EXPECT_THAT(ErrorOf([&] { runtime::VerifyFiles(folder / "checkpoint", manifest); }),
              HasSubstr("lists \"../beside\", which is no file of a checkpoint"));
}

TEST(NamesOfTensors, AllComeBackFromAFile) {
  WeightsSet set;
  double value = 0;
  for (const char* name :
       {"__metadata__", R"(\__metadata__)", R"(\\\__metadata__)", "\xff", R"(\\xff)", R"(\xff)", R"(\plain)", "a/b"})
    set.tensors[name] = {{1}, {++value}};
  const ScratchFolder folder;
  set.Save(folder / "weights");
  const WeightsSet loaded = WeightsSet::Load(folder / "weights");
  EXPECT_EQ(loaded.tensors.size(), set.tensors.size());
  for (const auto& [name, tensor] : set.tensors) EXPECT_EQ(loaded.tensors.at(name).values, tensor.values) << name;
}

}  // namespace
}  // namespace weft::testing
