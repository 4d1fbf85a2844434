#include "weft/experiment.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <iterator>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/files.h"
#include "proto/document.h"

namespace weft {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;
using testing::ThrowsMessage;

// In the form that weft prints, so that a round trip must give these very bytes.
constexpr std::string_view kText = R"(model {
  num_epochs: 2
  layer {
    name: "größe"
    reshape {
      dims: 2
      dims: 3
    }
  }
  layer {
    name: "clamp"
    parents: "a"
    parents: "b"
    datatype: DOUBLE
    operator_layer {
      ops {
        parameters {
          [type.googleapis.com/lbann_data.ClampOperator] {
            max: 0.30000000000000004
          }
        }
      }
    }
  }
}
)";

std::string WithCrlf(std::string_view text) {
  std::string result;
  for (const char c : text) result += c == '\n' ? "\r\n" : std::string(1, c);
  return result;
}

const lbann_data::Model& ModelOf(const Experiment& experiment) { return DocumentOf(experiment).root.model(); }

class ExperimentTest : public testing::Test {
 protected:
  void SetUp() override { ASSERT_NE(mkdtemp(scratch_.data()), nullptr); }
  void TearDown() override { std::filesystem::remove_all(scratch_); }

  std::filesystem::path Path(const std::string& name) const { return std::filesystem::path(scratch_) / name; }
  Experiment LoadWith(const std::vector<std::string>& overrides) const {
    ReplaceFile(Path("e.prototext"), kText);
    return Experiment::Load(Path("e.prototext"), overrides);
  }

 private:
  std::string scratch_ = testing::TempDir() + "weft-proto-XXXXXX";
};

TEST_F(ExperimentTest, TextAndBinaryRoundTrip) {
  const Experiment experiment = Experiment::FromText(kText);
  EXPECT_EQ(experiment.ToText(), kText);
  const Experiment copy = Experiment::FromBinary(experiment.ToBinary());
  EXPECT_EQ(copy.ToText(), kText);
  EXPECT_EQ(copy.ToBinary(), experiment.ToBinary());
}

TEST_F(ExperimentTest, TheFilesOwnNameChoosesItsForm) {
  const Experiment experiment = Experiment::FromText(kText);
  std::filesystem::create_directory(Path("protobin"));
  for (const auto& [name, bytes] :
       {std::pair{"e.protobin", experiment.ToBinary()}, std::pair{"protobin/e.prototext", std::string(kText)}}) {
    experiment.Save(Path(name));
    EXPECT_EQ(ReadFile(Path(name)), bytes);
    EXPECT_EQ(Experiment::Load(Path(name)).ToText(), kText);
  }
}

TEST_F(ExperimentTest, SaveReplacesTheTargetOfALinkAndLeavesNothingElse) {
  ReplaceFile(Path("target"), std::string(10'000, '#'));
  std::filesystem::create_symlink("target", Path("link"));
  Experiment::FromText(kText).Save(Path("link"));
  EXPECT_EQ(ReadFile(Path("target")), kText);
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(Path("")), {}), 2);
}

TEST_F(ExperimentTest, SaveKeepsThePermissionsOfTheFileItReplaces) {
  ReplaceFile(Path("private"), "");
  std::filesystem::permissions(Path("private"), std::filesystem::perms::owner_all);
  Experiment::FromText(kText).Save(Path("private"));
  EXPECT_EQ(ReadFile(Path("private")), kText);
  EXPECT_EQ(std::filesystem::status(Path("private")).permissions(), std::filesystem::perms::owner_all);
}

TEST_F(ExperimentTest, FileErrorsGiveThePathAndTheCause) {
  EXPECT_THAT([&] { Experiment::Load(Path("none")); },
              ThrowsMessage<Error>(HasSubstr("/none: error: cannot read the file: No such file")));
  EXPECT_THAT([&] { Experiment::Load(Path("")); }, ThrowsMessage<Error>(HasSubstr("Is a directory")));
  EXPECT_THAT([&] { Experiment::FromText(kText).Save(Path("none/e")); },
              ThrowsMessage<Error>(HasSubstr("/none/e: error: cannot write the file: No such file")));
}

TEST_F(ExperimentTest, DamagedBinaryIsRefused) {
  const std::string bytes = Experiment::FromText(kText).ToBinary();
  EXPECT_THAT([&] { Experiment::FromBinary(bytes.substr(0, bytes.size() - 1), "e"); },
              ThrowsMessage<Error>(StartsWith("e: error: the file is not a binary experiment, or it was cut short")));
  const std::string field_15 = "\x78\x01";
  EXPECT_THAT([&] { Experiment::FromBinary(bytes + field_15); },
              ThrowsMessage<Error>(HasSubstr("fields that are not in weft's schema")));
}

TEST_F(ExperimentTest, ANewerFormatIsRefusedAsSuchEvenWithUnknownFields) {
  EXPECT_EQ(DocumentOf(Experiment::FromText("weft_format_version: 1")).root.weft_format_version(), 1);
  const auto is_too_new = ThrowsMessage<Error>(HasSubstr("format version 2, but this weft reads versions up to 1"));
  EXPECT_THAT([] { Experiment::FromText("weft_format_version: 2"); }, is_too_new);
  EXPECT_THAT([] { Experiment::FromText("model { future { a: 1 } } weft_format_version: 2"); }, is_too_new);
  lbann_data::LbannPB newer;
  newer.set_weft_format_version(2);
  EXPECT_THAT([&] { Experiment::FromBinary(newer.SerializeAsString()); }, is_too_new);
}

TEST_F(ExperimentTest, KnowsTheLineOfEveryPartWhateverEditorWroteIt) {
  for (const std::string& text : {std::string(kText), WithCrlf(kText), "\xEF\xBB\xBF" + std::string(kText)}) {
    const Experiment experiment = Experiment::FromText(text, "e");
    const proto::SourceMap& sources = DocumentOf(experiment).sources;
    const lbann_data::Layer& clamp = ModelOf(experiment).layer(1);
    EXPECT_EQ(experiment.ToText(), kText);
    EXPECT_EQ(sources.Of(ModelOf(experiment), "num_epochs").ToString(), "e:2");
    EXPECT_EQ(sources.Of(clamp).line, 10);
    EXPECT_EQ(sources.Of(clamp, "parents", 1).line, 13);
    EXPECT_EQ(sources.Of(clamp, "hint_layer").line, 10);
    EXPECT_EQ(sources.Of(clamp.operator_layer().ops(0)).line, 16);
    EXPECT_EQ(sources.Of(DocumentOf(experiment).root.trainer()).ToString(), "e");
  }
}

TEST_F(ExperimentTest, ValuesInBracketsShareTheLineOfTheirList) {
  const Experiment experiment = Experiment::FromText("model { layer {\nparents: ['a',\n'b'] } }");
  EXPECT_EQ(DocumentOf(experiment).sources.Of(ModelOf(experiment).layer(0), "parents", 1).line, 2);
}

TEST_F(ExperimentTest, OverridesSetScalarsInOrder) {
  const Experiment experiment =
      LoadWith({"model.num_epochs=5", "model.num_epochs=0", "model.layer[1].datatype=FLOAT", "model.name=a=b c",
                R"(model.layer[0].name="x\ty")", "trainer.mini_batch_size=8"});
  EXPECT_EQ(ModelOf(experiment).num_epochs(), 0);
  EXPECT_EQ(ModelOf(experiment).layer(1).datatype(), lbann_data::FLOAT);
  EXPECT_EQ(ModelOf(experiment).name(), "a=b c");
  EXPECT_EQ(ModelOf(experiment).layer(0).name(), "x\ty");
  EXPECT_EQ(DocumentOf(experiment).root.trainer().mini_batch_size(), 8);
}

TEST_F(ExperimentTest, OverridesSetListsAndMessages) {
  const Experiment experiment = LoadWith({"model.layer[0].reshape.dims=[6, 1, 1]", "model.layer[1].parents[0]=c",
                                          "optimizer.adam.beta1=0.5", "optimizer.sgd={ momentum: 0.25 }"});
  EXPECT_THAT(ModelOf(experiment).layer(0).reshape().dims(), ElementsAre(6, 1, 1));
  EXPECT_THAT(ModelOf(experiment).layer(1).parents(), ElementsAre("c", "b"));
  EXPECT_EQ(DocumentOf(experiment).root.optimizer().sgd().momentum(), 0.25);
}

TEST_F(ExperimentTest, AnOverrideOfOneFieldSwapsNoKind) {
  const auto swap = [&] { LoadWith({"optimizer.adam={ beta1: 0.5 }", "optimizer.sgd.learn_rate=1"}); };
  EXPECT_THAT(swap, testing::ThrowsMessage<Error>(testing::AllOf(testing::HasSubstr("optimizer is adam, not sgd"),
                                                                 testing::HasSubstr("'optimizer.sgd={ ... }'"))));
}

TEST_F(ExperimentTest, AnOverrideIsTheSourceOfWhatItSets) {
  const Experiment experiment = LoadWith({"model.layer[1].parents[0]=c"});
  const proto::SourceMap& sources = DocumentOf(experiment).sources;
  EXPECT_EQ(sources.Of(ModelOf(experiment).layer(1), "parents", 0).ToString(), "--set model.layer[1].parents[0]=c");
  EXPECT_EQ(sources.Of(ModelOf(experiment).layer(1), "parents", 1).line, 13);
}

TEST_F(ExperimentTest, AReplacedMessageKeepsNoLinesOfTheOldOne) {
  const std::string assignment = "model.layer=[{ name: 'a' reshape { dims: 1 } }]";
  const Experiment experiment = LoadWith({assignment});
  const proto::SourceMap& sources = DocumentOf(experiment).sources;
  ASSERT_EQ(ModelOf(experiment).layer_size(), 1);
  EXPECT_EQ(sources.Of(ModelOf(experiment).layer(0), "name").ToString(), "--set " + assignment);
  EXPECT_EQ(sources.Of(ModelOf(experiment).layer(0).reshape(), "dims").ToString(), "--set " + assignment);
}

TEST_F(ExperimentTest, BadOverridesAreQuotedWithTheirCause) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"model.num_epochs", "expected path=value"},
      {"model.num_epoch=1", "did you mean \"num_epochs\"?"},
      {"model.num_epochs=many", "expected integer"},
      {"model.num_epochs=1 2", "is not a single value"},
      {"model.num_epochs=", "the value is missing"},
      {"model.num_epochs[0]=1", "num_epochs is not a list"},
      {"model.num_epochs.x=1", "num_epochs has no fields"},
      {"model.layer.name=x", "write layer[0]"},
      {"model.layer[2].name=x", "is not in the list, which has 2 values"},
      {"model.layer[-1].name=x", "is not in the list"},
      {"model.layer[0].datatype=FLAOT", "did you mean \"FLOAT\"?"},
      {"model.layer[0].reshape.dims=[1, x]", "expected integer"},
  };
  for (const auto& bad : cases) {
    EXPECT_THAT([&] { LoadWith({bad.first}); },
                ThrowsMessage<Error>(AllOf(StartsWith("--set " + bad.first + ": error: "), HasSubstr(bad.second))));
  }
}

TEST_F(ExperimentTest, TextCutAtAnyByteIsRefusedAtItsLastLine) {
  for (size_t size = 1; size < kText.size() - 1; ++size) {
    const std::string_view text = kText.substr(0, size);
    const std::string_view written = text.substr(0, text.find_last_not_of(" \n"));
    const std::string line = std::to_string(std::ranges::count(written, '\n') + 1);
    EXPECT_THAT([&] { Experiment::FromText(text, "e"); }, ThrowsMessage<Error>(StartsWith("e:" + line + ": "))) << text;
  }
}

struct BadText {
  std::string name, text;
  int line;
  std::string cause;
};

const std::vector<BadText> kBadTexts = {
    {"MisspeltField", "model {\n  num_epocs: 1\n}", 2,
     "Model has no field \"num_epocs\"\n  note: in: num_epocs: 1\n  hint: did you mean \"num_epochs\"?"},
    {"MisspeltFieldBeforeALineBreak", "model { layer {\nrelo\n\n{} } }", 2, "did you mean \"relu\"?"},
    {"MisspeltEnum", "model { layer {\ndatatype: DOUBEL\n} }", 2, "did you mean \"DOUBLE\"?"},
    {"MisspeltType",
     "model { layer { operator_layer { ops { parameters {\n[type.googleapis.com/lbann_data.TanOperater]\n{}", 2,
     "did you mean \"lbann_data.TanOperator\"?"},
    {"WordForANumber", "model {\nnum_epochs: two\n}", 2, "expected integer"},
    {"WordForABool", "model {\ndisable_cuda: yes\n}", 2, "\"yes\" is not a value of disable_cuda"},
    {"NumberOutOfRange", "model {\nnum_epochs: 99999999999999999999\n}", 2, "out of range"},
    {"RepeatedScalar", "model { name: 'a'\nname: 'b' }", 2, "\"name\" is specified multiple times"},
    {"TwoLayerTypes", "model { layer { relu {}\nsoftmax {} } }", 2,
     R"("softmax" is specified along with field "relu")"},
    {"OpenString", "model {\nname: \"a\n}", 2, "cannot cross line boundaries"},
    {"SurplusBrace", "model {\n}\n}\n", 3, "expected identifier, got: }"},
    {"MissingBrace", "model {\n  layer {\n}\n", 3, "the file ends in the middle of a message"},
    {"Crlf", "model {\r\n\r\n  nmae: 'a'\r\n}\r\n", 3, "in: nmae: 'a'\n  hint: did you mean \"name\"?"},
    {"ByteOrderMark", "\xEF\xBB\xBFmodle {}", 1, "in: modle {}\n  hint: did you mean \"model\"?"},
    {"Utf16", std::string("\xFF\xFEm\0o", 5), 1, "a character other than plain ASCII"},
    {"LongLine", "model {" + std::string(5000, ' ') + "nmae: 'a' }", 1, "in: nmae: 'a' }"},
};

class SyntaxErrorTest : public testing::TestWithParam<BadText> {};

TEST_P(SyntaxErrorTest, GivesTheLineAndTheCause) {
  const BadText& bad = GetParam();
  EXPECT_THAT(
      [&] { Experiment::FromText(bad.text, "e"); },
      ThrowsMessage<Error>(AllOf(StartsWith("e:" + std::to_string(bad.line) + ": error: "), HasSubstr(bad.cause))));
}
INSTANTIATE_TEST_SUITE_P(Experiment, SyntaxErrorTest, testing::ValuesIn(kBadTexts),
                         [](const auto& test) { return test.param.name; });

}  // namespace
}  // namespace weft
