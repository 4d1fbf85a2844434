#include <absl/strings/str_cat.h>

#include "base/files.h"
#include "runtime/formats/safetensors.h"
#include "tests/support/training.h"

namespace weft::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

template <class Number>
std::string Bytes(const std::vector<Number>& numbers) {
  return {reinterpret_cast<const char*>(numbers.data()), numbers.size() * sizeof(Number)};
}

std::string Safetensors(const std::string& header, const std::string& data) {
  return Bytes<uint64_t>({header.size()}) + header + data;
}

// Three matrices of two columns, which nothing trains. "a" is (1 4; 2 5; 3 6) unless it is loaded.
Experiment Matrices(const std::string& callback, const std::string& first_values = "[1, 2, 3, 4, 5, 6]",
                    int rows_of_b = 1, const std::string& third = "c") {
  return Bowl("sgd {}", absl::StrCat("callback { ", callback,
                                     " }"
                                     " layer { name: 'a' parents: 'w' weights: 'a' fully_connected { num_neurons: 3 } }"
                                     " layer { name: 'b' parents: 'w' weights: 'b' fully_connected { num_neurons: ",
                                     rows_of_b,
                                     " } }"
                                     " layer { name: 'c' parents: 'w' weights: '",
                                     third,
                                     "' fully_connected { num_neurons: 1 } }"
                                     " weights { name: 'a' initializer { value_initializer { values: ",
                                     first_values,
                                     " } } }"
                                     " weights { name: 'b' initializer { constant_initializer { value: ",
                                     rows_of_b, " } } } weights { name: '", third, "' }"));
}

constexpr const char* kZeros = "[0, 0, 0, 0, 0, 0]";

class SavedModels : public TrainingTest {
  WorkingFolder folder_;
};

TEST_P(SavedModels, HaveLbannsFilesAndSafetensors) {
  const Experiment experiment = Matrices("save_model { dir: 'out' }");
  Run(experiment);
  EXPECT_THAT(Listing("out/trainer0/model0"),
              ElementsAre("experiment.prototext", "model_weights_a_3x2.bin", "model_weights_b_1x2.bin",
                          "model_weights_c_1x2.bin", "model_weights_w_2x1.bin", "weights.safetensors"));
  EXPECT_EQ(ReadFile("out/trainer0/model0/model_weights_a_3x2.bin"),
            Bytes<int64_t>({3, 2}) + Bytes<float>({1, 2, 3, 4, 5, 6}));
  const Tensor a = *runtime::SafetensorsFile("out/trainer0/model0/weights.safetensors").Read("a");
  EXPECT_THAT(a.dims, ElementsAre(3, 2));
  EXPECT_THAT(a.values, ElementsAre(1, 4, 2, 5, 3, 6));
  const Experiment written = Experiment::Load("out/trainer0/model0/experiment.prototext");
  EXPECT_EQ(written.ToBinary(), experiment.ToBinary());
  ExpectSameRun(Run(With(written, {})), Run(experiment), 0);
}

TEST_P(SavedModels, LoadByNameWithAReport) {
  Run(
      Matrices("save_model { dir: 'new' } } callback { save_model { dir: 'old' } } callback { checkpoint { "
               "checkpoint_dir: 'saved' checkpoint_epochs: 1 }"));
  std::filesystem::remove("old/trainer0/model0/weights.safetensors");
  for (const std::string source :
       {"new", "new/trainer0/model0", "new/trainer0/model0/weights.safetensors", "old/trainer0/model0", "saved",
        "saved/trainer0/sgd.shared.epoch_begin.epoch.1.step.1"}) {
    const LoggedResult result = Run(Matrices("load_model { dirs: '" + source + "' }", kZeros, 2, "d"));
    EXPECT_THAT(result.weights.at("a").values, ElementsAre(1, 4, 2, 5, 3, 6)) << source;
    EXPECT_THAT(result.weights.at("b").values, ElementsAre(2, 2, 2, 2));
    EXPECT_THAT(result.log, AllOf(HasSubstr("\"a\" loaded from"), HasSubstr("\"w\" loaded from"),
                                  HasSubstr("\"b\" have the wrong shape"), HasSubstr("[1, 2] for [2, 2]"),
                                  HasSubstr("\"d\" are missing")));
  }
}

TEST_P(SavedModels, OfOtherProgramsLoadOrAreRefusedByName) {
  const auto load = [](const std::string& content) {
    ReplaceFile("my weights", content);
    return Run(Matrices("load_model { dirs: 'my weights' }")).weights.at("w").values;
  };
  const auto header = [](const char* dtype, const char* shape, int end) {
    return absl::StrCat(R"({"__metadata__":{"format":"pt"},"w":{"dtype":")", dtype, R"(","shape":)", shape,
                        R"(,"data_offsets":[0,)", end, "]}}");
  };
  EXPECT_THAT(load(Safetensors(header("F16", "[2]", 4), Bytes<uint16_t>({0xC100, 0x0001}))),
              ElementsAre(-2.5, 0x1p-24));
  EXPECT_THAT(load(Safetensors(header("BF16", "[2]", 4), Bytes<uint16_t>({0x3FC0, 0xC000}))), ElementsAre(1.5, -2));
  const std::string data = Bytes<float>({1, 2});
  for (const auto& [content, cause] : std::vector<std::pair<std::string, std::string>>{
           {"", "is cut short"},
           {"not the format at all", "is not a safetensors file"},
           {Safetensors("[1]", ""), "its header is malformed"},
           {Safetensors(header("F32", "[2]", 8), "1234"), "the tensor \"w\" lies outside it"},
           {Safetensors(header("F32", "[3]", 8), data), "of shape [3] has 8 bytes"},
           {Safetensors(header("F32", "[-1,-2]", 8), data), "is damaged"},
           {Safetensors(header("F32", "[4611686018427387906]", 8), data), "is damaged"}}) {
    EXPECT_THAT(ErrorOf([&] { load(content); }), AllOf(HasSubstr("bowl:1: error: \"my weights\""), HasSubstr(cause)));
  }
  EXPECT_THAT(ErrorOf([&] { load(Safetensors(header("C64", "[2]", 16), data + data)); }),
              AllOf(HasSubstr("bowl:1: error: "), HasSubstr("a type that weft cannot read")));
  std::filesystem::create_directory("old");
  ReplaceFile("old/model_weights_w_2x1.bin", Bytes<int64_t>({2, 1}) + "123456");
  EXPECT_THAT(ErrorOf([] { Run(Matrices("load_model { dirs: 'old' }")); }),
              HasSubstr("model_weights_w_2x1.bin\" is cut short"));
}

TEST_P(SavedModels, TheBestEpochsAreKeptAcrossARestart) {
  // The rate is too high from the fourth epoch on: w is multiplied by 1/2 three times, and then by -3.
  const Experiment experiment =
      With(Bowl("sgd { learn_rate: 0.25 }",
                "callback { set_learning_rate { step: 3 val: 2 } } callback { checkpoint { checkpoint_dir: 'saved' } }"
                "callback { save_topk_models { dir: 'top' k: 2 metric: 'loss' ascending_ordering: true } }"),
           {"model.num_epochs=5", "data_reader.reader[0].validation_fraction=0.4"});
  Run(experiment, After(5));
  Run(experiment);
  EXPECT_THAT(Listing("top/trainer0"), ElementsAre("model0", "model0.epoch.2", "model0.epoch.3"));
  EXPECT_THAT(runtime::SafetensorsFile("top/trainer0/model0.epoch.3/weights.safetensors").Read("w")->values,
              ElementsAre(3. / 8, -4. / 8));
}

INSTANTIATE_TEST_SUITE_P(Devices, SavedModels, ::testing::ValuesIn(kAllDevices), ::testing::PrintToStringParamName());

}  // namespace
}  // namespace weft::testing
