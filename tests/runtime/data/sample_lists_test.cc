// Sample lists, and the other text files of the readers that use them. tests/interop has the HDF5 files.

#include <absl/strings/str_cat.h>
#include <gmock/gmock.h>

#include "runtime/data/data.h"
#include "runtime/formats/entries.h"
#include "tests/support/experiments.h"

namespace weft::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::StartsWith;

const std::string kSmiles = "name: 'smiles' sample_list: 'list' metadata_filename: 'metadata' vocab_filename: 'vocab' ";
const std::string kGroups =
    "name: 'hdf5_data_reader' sample_list: 'list' data_schema_filename: 'data' experiment_schema_filename: "
    "'experiment' ";
const std::string kMarks = "<bos> 90\n<eos> 91\n<pad> 92\n<unk> 93\n";
const std::string kHeader = "CONDUIT_HDF5_INCLUSION\n2 0 1\nd\n";

std::string Offsets(const std::vector<std::pair<int64_t, uint16_t>>& places) {
  std::string bytes;
  for (const auto& [offset, length] : places) {
    runtime::AppendBytes(offset, bytes);
    runtime::AppendBytes(length, bytes);
  }
  return bytes;
}

// The molecules of d/a are the digits 0 to 4, and those of d/b the digits 5 to 9. Each is its own id.
class ListedData : public ::testing::Test {
 protected:
  ListedData() {
    std::filesystem::current_path(folder_ / "");
    std::filesystem::create_directory("d");
    Write("d/a", "0\n1\n2\n3\n4\n");
    Write("d/b", "5\n6\n7\n8\n9");
    Write("offsets", Offsets({{0, 1}, {2, 1}, {4, 1}, {6, 1}, {8, 1}}));
    Write("metadata", "# count, molecules, offsets\n5 d/a offsets\n5 ./d//b offsets\n");
    Write("vocab", "0 0\n1 1\n2 2\n3 3\n4 4\n5 5\n6 6\n7 7\n8 8\n9 9\n# 10\n" + kMarks);
    Write("list", kHeader + "a 2 0 0 1\n");
    Write("data", "x:\ny:\n");
    Write("experiment", "x:\n  metadata:\n    pack: samples\n");
  }
  ~ListedData() override { std::filesystem::current_path(origin_); }

  void Write(const std::string& name, const std::string& content) const { folder_.Write(name, content); }

  static runtime::Data Open(const std::string& fields, int trainer = 0) {
    const std::string text = absl::StrCat(
        "model { name: 'm' } data_reader { reader { role: 'train' fraction_of_data_to_use: 1 ", fields, " } }");
    return runtime::OpenData(Experiment::FromText(text, "e"), 1, {.trainer = trainer});
  }

  static std::vector<float> Ids(const runtime::Data& data, int64_t index) {
    std::vector<float> ids(EntryCount(data.training->dataset->dims().samples));
    data.training->dataset->Read(index, 0, {ids});
    return ids;
  }

  static std::string Digits(const std::string& fields = "", int trainer = 0) {
    const runtime::Data data = Open(kSmiles + "sequence_length: 1 " + fields, trainer);
    std::string digits;
    for (const int64_t index : data.training->indices) absl::StrAppend(&digits, Ids(data, index)[1]);
    return digits;
  }

 private:
  std::filesystem::path origin_ = std::filesystem::current_path();
  ScratchFolder folder_;
};

TEST_F(ListedData, EveryKindOfListGivesItsSamplesInItsOrder) {
  const std::vector<std::pair<std::string, std::string>> lists = {
      {"CONDUIT_HDF5_INCLUSION\n4 6 2\nd\nb 1 4 3\na 3 2 4 0 0\n", "8400"},
      {"conduit_hdf5_inclusion\n5 0 3\nd/\n/a 0 5\n/b 5 0 4 0 ... 2 3 ... 3\n/a 0 5\n", "95678"},
      {"CONDUIT_HDF5_EXCLUSION\n7 3 2\nd\na 2 3 3 0 ... 1\nb 5 0\n", "2456789"},
      {"MULTI-SAMPLE_INCLUSION\n2 3 1\nd\nlabels\na 2 3 1 ... 2\n", "12"},
      {"MULTI-SAMPLE_EXCLUSION\n4 1 1\nd\nlabels\nb 4 1 4\n", "5678"},
      {"MULTI-SAMPLE_INCLUSION_V2\n5 1\n.\nd/a 5 00 ... 2 ... 4\n", "01234"},
      {"\xEF\xBB\xBF\r\nMULTI-SAMPLE_INCLUSION_V2 \r\n 2\t1\r\n\r\nd \rb\t2  1 0 ", "65"},
  };
  for (const auto& [list, digits] : lists) {
    Write("list", list);
    EXPECT_EQ(Digits(), digits) << list;
  }
}

TEST_F(ListedData, TrainersAndModelsHaveListsOfTheirOwn) {
  Write("t1_list", kHeader + "a 2 0 2 3\n");
  Write("m_t1_list", kHeader + "b 2 0 2 3\n");
  EXPECT_EQ(Digits("sample_list_per_trainer: true", 1), "23");
  EXPECT_EQ(Digits("sample_list_per_trainer: true sample_list_per_model: true", 1), "78");
  EXPECT_THAT(ErrorOf([] { Digits("sample_list_per_trainer: true"); }),
              AllOf(HasSubstr("\"t0_list\" does not exist"), HasSubstr("sample_list_per_trainer puts \"t0_\" before")));
}

TEST_F(ListedData, MoleculesAreMarkedCutAndPadded) {
  Write("d/a", "\xEF\xBB\xBF#1,name\r\n2x 0.5\r\n34567\r\n");
  Write("offsets", Offsets({{0, 5}, {12, 7}, {20, 6}}));
  Write("metadata", "3 d/a offsets");
  Write("list", "MULTI-SAMPLE_INCLUSION_V2\n3 1\nd\na 3 0 ... 2");
  const runtime::Data data = Open(kSmiles + "sequence_length: 3");
  EXPECT_THAT(Ids(data, 0), ElementsAre(90, 10, 1, 91, 92));
  EXPECT_EQ(data.warning->text(), "");
  EXPECT_THAT(Ids(data, 1), ElementsAre(90, 2, 93, 91, 92));
  EXPECT_THAT(data.warning->text(), HasSubstr("the molecule \"d/a:1\" has \"x\""));
  const runtime::Data again = Open(kSmiles + "sequence_length: 3");
  EXPECT_THAT(Ids(again, 2), ElementsAre(90, 3, 4, 5, 91));
  EXPECT_THAT(again.warning->text(), HasSubstr("has 5 characters"));
}

TEST_F(ListedData, WhatLbannPassesOverIsPointedOut) {
  Write("list", "MULTI-SAMPLE_INCLUSION\n3 0 1\nd\nlabels\na 2 0 0 1\n");
  Write("vocab", kMarks + "Cl 0\nBr 1\n");
  EXPECT_THAT(Open(kSmiles + "sequence_length: 1").notices,
              ElementsAre(AllOf(StartsWith("vocab:5: warning"), HasSubstr("\"Cl\" are never used")),
                          "list:2: warning: the list announces 3 samples, but its lines have 2",
                          "list:4: notice: the smiles reader has no use for a file of labels"));
}

struct BadText {
  std::string name, file, content, position, cause;
};

const std::string kExclusion = "CONDUIT_HDF5_EXCLUSION\n3 2 1\nd\n";
const std::string kPacked = "x:\n  metadata:\n    pack: samples\n    ";

const std::vector<BadText> kBadTexts = {
    {"EmptyList", "list", "", "list", "ends before its kind"},
    {"UnknownKind", "list", "CONDUIT_HDF_INCLUSION\n", "list:1", "did you mean \"CONDUIT_HDF5_INCLUSION\"?"},
    {"BinaryList", "list", std::string(3, '\0'), "e:1", "\"list\" is not text"},
    {"TooFewCounts", "list", "CONDUIT_HDF5_INCLUSION\n2 1\nd\n", "list:2", "nothing where the number of files belongs"},
    {"TooManyCounts", "list", "MULTI-SAMPLE_INCLUSION_V2\n2 0 1\n", "list:2", "nothing after its number of files"},
    {"NoFolder", "list", "CONDUIT_HDF5_INCLUSION\n2 0 1\n\n", "list:2", "ends before the folder of its files"},
    {"CutShort", "list", kHeader, "list:2", "announces 1 file, but has 0"},
    {"ExtraFile", "list", kHeader + "a 1 0 0\nb 1 0 0\n", "list:2", "announces 1 file, but has 2"},
    {"NoSamples", "list", kHeader + "a 0 5\n", "list:2", "has no samples"},
    {"NegativeCount", "list", kHeader + "\na -2 0\n", "list:5", "\"-2\" where the number of used samples belongs"},
    {"HugeCount", "list", kHeader + "a 2147483648 0\n", "list:4", "can be at most 2147483647"},
    {"HugeSum", "list", kExclusion + "a 2147483647 0\nb 1 0\n", "list:5", "at most 2147483647 samples"},
    {"HugeRange", "list", kHeader + "a 2 0 0 ... 9223372036854775807\n", "list:4", "at most 2147483647 ids"},
    {"TooFewIds", "list", kHeader + "a 2 0 1\n", "list:4", "announces 2 used samples, but has 1 id"},
    {"OpenRange", "list", kHeader + "a 2 0 1 ...\n", "list:4", "a whole number on each side"},
    {"RangeFirst", "list", kHeader + "a 2 0 ... 1\n", "list:4", "a whole number on each side"},
    {"BackwardRange", "list", kHeader + "a 2 0 3 ... 2\n", "list:4", "3 ... 2 runs backwards"},
    {"IdPastTheEnd", "list", kHeader + "a 2 0 4 ... 5\n", "list:4",
     "the id 5, but the molecules of \"d/a\" are numbered"},
    {"NameForId", "list", kHeader + "a 2 0 0 x\n", "list:4", "the id \"x\""},
    {"LeftOutTwice", "list", kExclusion + "a 3 2 1 1\n", "list:4", "leaves out 1 twice"},
    {"OtherTotal", "list", kExclusion + "a 3 1 1\n", "list:4", "has 5 molecules, but the line announces 3 used and 1"},
    {"FilePerMolecule", "list", "SINGLE-SAMPLE\n1\nd\nlabels\na\n", "e:1", "needs a sample list with ids"},
    {"FileWithoutOffsets", "list", kHeader + "c 2 0 0 1\n", "list:4", R"("metadata" has no line for "d/c")"},

    {"ShortMetadata", "metadata", "\n5 d/a\n", "metadata:2", "a line needs a number of molecules"},
    {"TwoOffsets", "metadata", "5 d/a offsets\n5 d/a other\n", "metadata:2", "line 1 gives \"d/a\" other offsets"},
    {"MissingOffsets", "metadata", "5 d/a other\n", "metadata:1", "\"other\" cannot be read: No such file"},
    {"OtherCount", "metadata", "6 d/a offsets\n", "metadata:1", "announces 6 molecules, but \"offsets\" has 50 bytes"},
    {"NewLineEnds", "d/a", "0\r\n1\r\n2\r\n3\r\n4\r\n", "metadata:2", "molecule 1 of \"d/a\""},
    {"LongerMolecule", "d/a", "0\n11\n", "metadata:2", "is not followed by a blank or a comma"},
    {"ShorterFile", "d/a", "0\n", "metadata:2", "lies outside the file"},

    {"NoId", "vocab", kMarks + "C\n", "vocab:5", "\"C\" needs an id from 0 to 16777216 after it, but has none"},
    {"IdFirst", "vocab", "0 C\n", "vocab:1", "but has \"C\""},
    {"TokenTwice", "vocab", "C 0\nC 1\n", "vocab:2", "already has an id in line 1"},
    {"NoMark", "vocab", "<bos> 0 <eos> 1 <unk> 2", "vocab", "has no id for \"<pad>\""},
    {"HugeVocabulary", "vocab", std::string(2 << 20, ' '), "e:1", "is larger than the 1.0 MiB"},

    {"EmptySchema", "data", "# nothing\n", "data", "the schema is empty"},
    {"NoYaml", "data", "x:\n\ty:\n", "data:2", "indent with spaces, not tabs"},
    {"Outdented", "data", " x:\ny:\n", "data:2", "a second schema begins here"},
    {"ListOfNames", "data", "x:\n  - a\n", "data:1", "x takes only indented lines"},
    {"NameTwice", "data", "x:\ny:\nx:\n", "data:3", "\"x\" is given twice"},
    {"EndlessSchema", "data", "x: &a\n  y: *a\n", "data:2", "at most 1024 characters"},
    {"UnknownName", "experiment", "x:\n  z:\n", "experiment:2", R"(the data schema "data" has no "x/z")"},
    {"NoMetadataLine", "experiment", "x:\n  pack: samples\n", "experiment:2", "below a line \"metadata:\""},
    {"MisspeltKey", "experiment", kPacked + "sacle: 2", "experiment:4", "did you mean \"scale\"?"},
    {"EmptyScale", "experiment", kPacked + "scale:", "experiment:4", "scale takes numbers, but has nothing"},
    {"DecimalComma", "experiment", kPacked + "bias: 0,5", "experiment:4", "bias takes numbers, but has \"0,5\""},
    {"NoChannels", "experiment", kPacked + "channels: 0", "experiment:4", "takes whole numbers from 1"},
    {"ScalesOfOneChannel", "experiment", kPacked + "scale: [1, 2]", "experiment:4", "but \"x\" has 1 channel"},
    {"NoLayout", "experiment", kPacked + "channels: 2\n    transpose: chw", "experiment:5", "needs layout, dims"},
    {"UnknownPack", "experiment", "x:\n  metadata: {pack: volume}", "experiment:2", "takes one of samples, labels"},
    {"NoSamplesPacked", "experiment", "x:\n", "experiment", "selects no dataset with \"pack: samples\""},
    {"NoOrdering", "experiment", "metadata: {pack: samples}\nx:\ny:\n", "data:1", "\"x\" needs an ordering"},
};

class BadTextTest : public ListedData, public ::testing::WithParamInterface<BadText> {};

TEST_P(BadTextTest, IsRefusedAtItsLineWhenTheReaderOpens) {
  const BadText& bad = GetParam();
  Write(bad.file, bad.content);
  const bool is_schema = bad.file == "data" || bad.file == "experiment";
  EXPECT_THAT(ErrorOf([&] { Open(is_schema ? kGroups : kSmiles + "sequence_length: 1"); }),
              AllOf(StartsWith(bad.position + ": error: "), HasSubstr(bad.cause)));
}
INSTANTIATE_TEST_SUITE_P(Lists, BadTextTest, ::testing::ValuesIn(kBadTexts),
                         [](const auto& test) { return test.param.name; });

}  // namespace
}  // namespace weft::testing
