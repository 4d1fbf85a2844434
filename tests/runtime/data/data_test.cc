#include "runtime/data/data.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <zlib.h>

#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <functional>
#include <map>
#include <numeric>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "runtime/formats/npy.h"

namespace weft::runtime {
namespace {

using testing::AllOf;
using testing::Each;
using testing::ElementsAre;
using testing::Gt;
using testing::HasSubstr;
using testing::Lt;
using testing::Not;
using testing::Optional;
using testing::Pair;
using testing::StartsWith;
using testing::ThrowsMessage;
using testing::UnorderedElementsAreArray;

template <typename T>
std::string Bytes(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

std::string Idx(const std::vector<uint32_t>& dims, const std::vector<uint8_t>& values) {
  std::string header = {0, 0, 8, static_cast<char>(dims.size())};
  for (const uint32_t dim : dims) {
    for (const int shift : {24, 16, 8, 0}) header += static_cast<char>(dim >> shift);
  }
  return header + Bytes(values);
}

std::string NpyHeaderOf(const std::string& dictionary, char version = 1) {
  const std::string length = Bytes<uint32_t>({static_cast<uint32_t>(dictionary.size())});
  return "\x93NUMPY" + std::string{version, 0} + length.substr(0, version == 1 ? 2 : 4) + dictionary;
}

std::string Dictionary(const std::string& type, const std::string& shape, const std::string& fortran = "False") {
  return absl::StrCat("{'descr': ", type, ", 'fortran_order': ", fortran, ", 'shape': ", shape, ", }   \n");
}

std::string Npy(const std::string& shape, const std::vector<float>& values) {
  return NpyHeaderOf(Dictionary("'<f4'", shape)) + Bytes(values);
}

std::string Gzip(std::string plain) {
  constexpr int kGzipWindowBits = 15 + 16, kMemoryLevel = 8;
  z_stream stream{};
  deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, kGzipWindowBits, kMemoryLevel, Z_DEFAULT_STRATEGY);
  std::string packed(deflateBound(&stream, plain.size()), '\0');
  stream.next_in = reinterpret_cast<Bytef*>(plain.data());
  stream.avail_in = plain.size();
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = packed.size();
  deflate(&stream, Z_FINISH);
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  return packed;
}

std::string Altered(std::string bytes, size_t at, char to) {
  bytes.at(at) = to;
  return bytes;
}

const std::string kImages = Idx({3, 1, 2}, {0, 255, 10, 20, 30, 40});
const std::string kLabels = Idx({3}, {9, 0, 4});
const std::string kMatrix = Npy("(3, 3)", {1, 2, 1, 3, 4, 0, 5, 6, 2});

// Each fills one line of an experiment, after the reader's role.
const std::string kAll = " fraction_of_data_to_use: 1 ";
const std::string kMnist = "name: 'mnist' data_filename: 'images' label_filename: 'labels'" + kAll;
const std::string kNumpy = "name: 'numpy' data_filename: 'a.npy'" + kAll;
const std::string kLabelled = kNumpy + "disable_responses: true ";
const std::string kPlain = kLabelled + "disable_labels: true ";
const std::string kTen = "name: 'synthetic' num_samples: 10 synth_dimensions: '3' ";

std::string Reader(const std::string& role, const std::string& fields) {
  return absl::StrCat("reader { role: '", role, "'\n", fields, "\n}\n");
}
std::string Train(const std::string& fields) { return Reader("train", fields); }

// The first reader opens on line 2 and has its fields on line 3; the second on lines 5 and 6.
Data Open(const std::string& readers, uint64_t seed = 42) {
  return OpenData(Experiment::FromText("data_reader {\n" + readers + "}", "e.prototext"), seed);
}

struct Sample {
  std::vector<float> samples, labels, responses;
};

Sample ReadSample(const Split& split, int64_t index, int64_t pass = 0) {
  const auto room = [](const std::optional<std::vector<int64_t>>& dims) {
    return std::vector<float>(dims ? std::reduce(dims->begin(), dims->end(), int64_t{1}, std::multiplies()) : 0, NAN);
  };
  const DataDims& dims = split.dataset->dims();
  Sample sample{room(dims.samples), room(dims.labels), room(dims.responses)};
  split.dataset->Read(index, split.Draw(pass), {sample.samples, sample.labels, sample.responses});
  return sample;
}

// Runs each test in a directory of its own that holds a small valid file of each kind.
class DataTest : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_NE(mkdtemp(scratch_.data()), nullptr);
    std::filesystem::current_path(scratch_);
    Write("images", kImages);
    Write("labels", kLabels);
    Write("a.npy", kMatrix);
  }
  void TearDown() override {
    std::filesystem::current_path(origin_);
    std::filesystem::remove_all(scratch_);
  }
  static void Write(const std::string& name, const std::string& bytes) {
    std::ofstream(name, std::ios::binary) << bytes;
  }

 private:
  std::filesystem::path origin_ = std::filesystem::current_path();
  std::string scratch_ = testing::TempDir() + "weft-data-XXXXXX";
};

TEST_F(DataTest, MnistGivesRawPixelsAndOneHotLabels) {
  const Split split = *Open(Train(kMnist)).training;
  EXPECT_THAT(split.dataset->dims().samples, Optional(ElementsAre(1, 1, 2)));
  EXPECT_FALSE(split.dataset->dims().responses);
  EXPECT_THAT(split.indices, ElementsAre(0, 1, 2));
  EXPECT_THAT(ReadSample(split, 0).samples, ElementsAre(0, 255));
  EXPECT_THAT(ReadSample(split, 2).samples, ElementsAre(30, 40));
  EXPECT_THAT(ReadSample(split, 2).labels, ElementsAre(0, 0, 0, 0, 1, 0, 0, 0, 0, 0));
}

TEST_F(DataTest, MnistTellsGzipByContentAndFindsTheGzName) {
  std::filesystem::create_directory("packed");
  Write("packed/images", Gzip(kImages));
  Write("packed/images.gz", "not read, because the plain name exists");
  Write("packed/labels.gz", Gzip(Idx({3}, {1, 1, 1})));
  const Sample sample = ReadSample(*Open(Train(kMnist + "data_filedir: 'packed'")).training, 1);
  EXPECT_THAT(sample.samples, ElementsAre(10, 20));
  EXPECT_EQ(sample.labels[1], 1);
}

TEST_F(DataTest, FirstNIsCappedAtTheFilesSize) {
  EXPECT_EQ(Open(Train(kMnist + "first_n: 2")).training->dataset->size(), 2);
  EXPECT_EQ(Open(Train(kMnist + "first_n: 7")).training->dataset->size(), 3);
}

TEST_F(DataTest, ScalesApplyToSamplesOnly) {
  const Split split =
      *Open(Train(kNumpy +
                  "disable_labels: true transforms { scale { scale: 0.5 } } transforms { scale { scale: -3 } }"))
           .training;
  EXPECT_THAT(ReadSample(split, 2).samples, ElementsAre(-7.5, -9));
  EXPECT_THAT(ReadSample(split, 2).responses, ElementsAre(2));
}

TEST_F(DataTest, NumpyTakesTheLabelFromTheSamplesOwnRow) {
  const Split split = *Open(Train(kLabelled)).training;
  EXPECT_THAT(ReadSample(split, 0).samples, ElementsAre(1, 2));
  EXPECT_THAT(ReadSample(split, 0).labels, ElementsAre(0, 1, 0));
  EXPECT_THAT(ReadSample(split, 2).labels, ElementsAre(0, 0, 1));
  EXPECT_THAT(ReadSample(*Open(Train(kLabelled + "num_labels: 4")).training, 1).labels, ElementsAre(1, 0, 0, 0));
}

TEST_F(DataTest, IntegerLabelsAreWhereTheOnesWouldBe) {
  for (const std::string& reader : {kMnist, kLabelled, kTen + kAll + "num_labels: 1000"}) {
    const Split one_hot = *Open(Train(reader)).training,
                integer = *Open(Train(reader + " integer_labels: true")).training;
    EXPECT_EQ(integer.dataset->dims().labels, one_hot.dataset->dims().labels);
    std::vector<float> label(1);
    integer.dataset->Read(2, integer.Draw(0), {.labels = label});
    EXPECT_EQ(ReadSample(one_hot, 2).labels.at(static_cast<size_t>(label[0])), 1) << reader;
  }
}

TEST_F(DataTest, IntegerLabelsThatCannotWorkAreRefused) {
  const std::string integer = " integer_labels: true";
  const std::vector<std::pair<std::string, std::string>> mistakes = {
      {Train(kLabelled + "num_labels: 2" + integer), "has label 2 for sample 2, but labels run from 0 to 1"},
      {Train(kPlain + integer), "e.prototext:3: error: the reader has integer_labels, but gives no labels"},
      {Train(kTen + kAll + "num_labels: 16777217" + integer),
       "can tell 16777216 classes apart, but there are 16777217"},
      {Train(kMnist + integer) + Reader("test", kMnist), "the test reader lacks integer_labels"},
  };
  for (const auto& mistake : mistakes)
    EXPECT_THAT([&] { Open(mistake.first); }, ThrowsMessage<Error>(HasSubstr(mistake.second)));
}

TEST_F(DataTest, ALaterNumpyReaderMayLackClasses) {
  Write("b.npy", Npy("(1, 3)", {7, 8, 1}));
  const Data data = Open(Reader("test", absl::StrReplaceAll(kLabelled, {{"a.npy", "b.npy"}})) + Train(kLabelled));
  EXPECT_THAT(ReadSample(*data.test, 0).labels, ElementsAre(0, 1, 0));
}

TEST_F(DataTest, NumpyWithoutATargetKeepsEveryColumn) {
  Write("a.npy", NpyHeaderOf(Dictionary("'<f8'", "(2, 1, 2)")) + Bytes<double>({1, 2, 0.1, 4}));
  const Split split = *Open(Train(kPlain)).training;
  EXPECT_THAT(split.dataset->dims().samples, Optional(ElementsAre(1, 2)));
  EXPECT_FALSE(split.dataset->dims().labels);
  EXPECT_THAT(ReadSample(split, 1).samples, ElementsAre(0.1F, 4));

  Write("a.npy", Npy("(2,)", {5, 6}));
  EXPECT_THAT(ReadSample(*Open(Train(kPlain)).training, 1).samples, ElementsAre(6));
}

TEST_F(DataTest, ReadNpyReadsEveryVersionAtFullPrecision) {
  for (const char version : {'\1', '\2', '\3'}) {
    Write("a.npy", NpyHeaderOf(Dictionary("'<f8'", "(1, 2)"), version) + Bytes<double>({0.1, -1e300}));
    const NpyArray array = ReadNpy("a.npy", {});
    EXPECT_THAT(array.dims, ElementsAre(1, 2));
    EXPECT_THAT(array.values, ElementsAre(0.1, -1e300));
  }
}

TEST_F(DataTest, ReadNpyAcceptsOtherWritersAndOddShapes) {
  Write("a.npy", NpyHeaderOf(R"({"shape":(2L,1L),"fortran_order" : False,"descr":"<f4"})") + Bytes<float>({1, 2}));
  EXPECT_THAT(ReadNpy("a.npy", {}).dims, ElementsAre(2, 1));
  Write("a.npy", Npy("()", {7}));
  EXPECT_THAT(ReadNpy("a.npy", {}).values, ElementsAre(7));
  Write("a.npy", Npy("(0, 3)", {}));
  EXPECT_THAT(ReadNpy("a.npy", {}).dims, ElementsAre(0, 3));
}

TEST_F(DataTest, ReadNpyReadsALargeFile) {
  std::vector<float> values(200'001);
  std::iota(values.begin(), values.end(), 0.0F);
  Write("a.npy", Npy("(200001,)", values));
  EXPECT_EQ(ReadNpy("a.npy", {}).values, std::vector<double>(values.begin(), values.end()));
}

TEST_F(DataTest, AFileCutAtAnyByteIsRefused) {
  const std::vector<std::tuple<std::string, std::string, std::string>> files = {
      {"a.npy", kMatrix, kPlain}, {"images", kImages, kMnist}, {"images", Gzip(kImages), kMnist}};
  for (const auto& [name, bytes, fields] : files) {
    const std::string reader = Train(fields);
    for (size_t size = 0; size < bytes.size(); ++size) {
      Write(name, bytes.substr(0, size));
      EXPECT_THAT([&] { Open(reader); }, ThrowsMessage<Error>(HasSubstr(name + "\" is cut short"))) << size;
    }
  }
}

TEST(SyntheticTest, ValuesAreIndependentStandardNormals) {
  const Split split = *Open(Train("name: 'synthetic' num_samples: 1 synth_dimensions: '11 9091'" + kAll)).training;
  const std::vector<float> values = ReadSample(split, 0).samples;
  const auto count = static_cast<double>(values.size());
  double mean = 0, variance = 0, fourth_moment = 0, lag_one = 0, previous = 0;
  for (const double value : values) {
    mean += value / count;
    variance += value * value / count;
    fourth_moment += std::pow(value, 4) / count;
    lag_one += value * std::exchange(previous, value) / count;
  }
  // Each bound is about five standard errors.
  EXPECT_NEAR(mean, 0, 0.016);
  EXPECT_NEAR(variance, 1, 0.023);
  EXPECT_NEAR(fourth_moment, 3, 0.16);
  EXPECT_NEAR(lag_one, 0, 0.016);
}

TEST(SyntheticTest, ValuesDependOnSeedRolePassAndIndexAlone) {
  const Data data = Open(Train(kTen + kAll) + Reader("test", kTen + kAll));
  const std::vector<float> values = ReadSample(*data.training, 3, 1).samples;
  EXPECT_EQ(values, ReadSample(*Open(Train(kTen + kAll + "num_labels: 5")).training, 3, 1).samples);
  EXPECT_NE(values, ReadSample(*Open(Train(kTen + kAll), 43).training, 3, 1).samples);
  EXPECT_NE(values, ReadSample(*data.test, 3, 1).samples);
  EXPECT_NE(values, ReadSample(*data.training, 3, 2).samples);
  EXPECT_NE(values, ReadSample(*data.training, 4, 1).samples);
}

TEST(SyntheticTest, LabelsAreUniformAndCanBeReadAlone) {
  const Split split = *Open(Train(kTen + kAll + "num_labels: 3")).training;
  std::map<std::vector<float>, int> counts;
  for (int pass = 0; pass < 3000; ++pass) {
    std::vector<float> label(3);
    split.dataset->Read(0, split.Draw(pass), {.labels = label});
    ++counts[label];
  }
  EXPECT_THAT(counts, AllOf(testing::SizeIs(3), Each(Pair(testing::Contains(1), AllOf(Gt(870), Lt(1130))))));
}

TEST(SyntheticTest, ResponsesAreFlatAndUnlikeTheSamples) {
  const Split split = *Open(Train(kTen + kAll + "synth_response_dimensions: '1 3'")).training;
  EXPECT_THAT(split.dataset->dims().responses, Optional(ElementsAre(3)));
  const Sample sample = ReadSample(split, 0);
  EXPECT_THAT(sample.responses, Each(AllOf(Gt(-8), Lt(8))));
  EXPECT_NE(sample.responses, sample.samples);
}

TEST(SplitTest, KeepsTheFront) {
  EXPECT_THAT(Open(Train(kTen + "fraction_of_data_to_use: 0.39")).training->Order(5), ElementsAre(0, 1, 2));
  EXPECT_THAT(Open(Train(kTen + "absolute_sample_count: 2")).training->Order(5), ElementsAre(0, 1));
}

TEST(SplitTest, SharesComeFromTheTailOfWhatIsKept) {
  const Data data = Open(Train(kTen + "absolute_sample_count: 8 validation_fraction: 0.3 tournament_fraction: 0.2"));
  EXPECT_THAT(data[Mode::kTraining]->indices, ElementsAre(0, 1, 2, 3, 4));
  EXPECT_THAT(data[Mode::kValidation]->indices, ElementsAre(6, 7));
  EXPECT_FALSE(data[Mode::kTest]);
}

TEST(SplitTest, AValidateReaderReplacesTheShareWhichIsStillRemoved) {
  const Data data =
      Open(Reader("validate", kTen + "absolute_sample_count: 1") + Train(kTen + kAll + "validation_fraction: 0.5"));
  EXPECT_THAT(data.training->indices, ElementsAre(0, 1, 2, 3, 4));
  EXPECT_THAT(data.validation->indices, ElementsAre(0));
  EXPECT_EQ(data.validation->position.ToString(), "e.prototext:2");
}

TEST(SplitTest, OnlyATrainingReaderGivesUpShares) {
  const Data data = Open(Reader("test", kTen + kAll + "validation_fraction: 1") + Reader("tournament", kTen + kAll));
  EXPECT_EQ(data.First(), &*data.test);
  EXPECT_EQ(data.test->indices.size(), 10);
  EXPECT_EQ(Open("").First(), nullptr);
}

TEST(SplitTest, ShufflesBeforeSplittingAndAgainForEachPass) {
  const std::string reader = Train(kTen + kAll + "shuffle: true validation_fraction: 0.3");
  const Data data = Open(reader);
  std::vector<int64_t> all = data.training->indices;
  all.insert(all.end(), data.validation->indices.begin(), data.validation->indices.end());
  EXPECT_THAT(all, UnorderedElementsAreArray({0, 1, 2, 3, 4, 5, 6, 7, 8, 9}));
  EXPECT_THAT(data.validation->indices, Not(UnorderedElementsAreArray({7, 8, 9})));
  EXPECT_THAT(data.training->Order(1), UnorderedElementsAreArray(data.training->indices));
  EXPECT_NE(data.training->Order(1), data.training->Order(0));
  EXPECT_EQ(data.training->Order(1), Open(reader).training->Order(1));
  EXPECT_NE(data.training->Order(1), Open(reader, 43).training->Order(1));
}

TEST(SplitTest, EveryOrderIsEquallyLikely) {
  const Split split = *Open(Train(kTen + "absolute_sample_count: 3 shuffle: true")).training;
  std::map<std::vector<int64_t>, int> counts;
  for (int pass = 0; pass < 60'000; ++pass) ++counts[split.Order(pass)];
  EXPECT_EQ(counts.size(), 6);
  for (const auto& [order, count] : counts) EXPECT_NEAR(count, 10'000, 450);
}

class EndlessSource final : public DataSource {
 public:
  int64_t size() const override { return INT64_MAX; }
  DataDims dims() const override { return {.samples = std::vector<int64_t>{1}}; }
  void Read(int64_t /*index*/, const SampleBuffers& /*into*/) const override {}
};

TEST(SplitTest, AnOrderThatMemoryCannotHoldIsRefused) {
  const Experiment experiment = Experiment::FromText("data_reader {\n" + Train("name: 'endless'" + kAll) + "}", "e");
  const ReaderSettings settings = {.sources = {{"endless", std::make_shared<EndlessSource>()}}};
  const std::string message = "e:2: error: the order of 9223372036854775807 samples needs ";
  EXPECT_THAT([&] { OpenData(experiment, 0, settings); }, ThrowsMessage<Error>(StartsWith(message)));
  EXPECT_THAT([&] { OpenRawSamples(experiment, "", std::nullopt, settings); },
              ThrowsMessage<Error>(StartsWith(message)));
}

struct BadFile {
  std::string name, file, bytes, cause;
};

const std::vector<BadFile> kBadFiles = {
    {"NotIdx", "images", "hello, world", "is not an IDX file"},
    {"IdxOfFloats", "images", Altered(kImages, 2, 0x0D), "holds IDX type 0x0d, not unsigned bytes"},
    {"SwappedIdx", "images", kLabels, "has 1 dim, but a file of images has 3"},
    {"NoImages", "images", Idx({0, 28, 28}, {}), "holds no images"},
    {"HugeIdx", "images", Idx({~0U, 1000, 1000}, {1}), "is cut short"},
    {"HugeGzipIdx", "images", Gzip(Idx({~0U, 1000, 1000}, {1})), "is cut short"},
    {"OverflowingIdx", "images", Idx({~0U, ~0U, ~0U}, {1}), "is damaged: no file can hold"},
    {"TrailingBytes", "images", kImages + "x", "is damaged: it holds more than the dims in its header, [3, 1, 2]"},
    {"WrongChecksum", "images", Altered(Gzip(kImages), Gzip(kImages).size() - 6, 'x'), "is a damaged gzip stream: inc"},
    {"FewerLabels", "labels", Idx({2}, {1, 2}), "holds 2 labels\n  e.prototext:3: note: \"images\" holds 3 images"},
    {"LabelOfTen", "labels", Idx({3}, {1, 10, 2}), "has label 10 for sample 1, but labels run from 0 to 9"},
    {"Npz", "a.npy", "PK\3\4 and so on", "is not a NumPy .npy file\n  hint: it looks like a .npz archive"},
    {"NewerNpy", "a.npy", Altered(kMatrix, 6, 4), "has .npy format version 4"},
    {"HugeNpyHeader", "a.npy", Altered(NpyHeaderOf("", 2), 11, '\xFF'), "is damaged: it claims a header of 4278190080"},
    {"Complex", "a.npy", NpyHeaderOf(Dictionary("'<c8'", "(1,)")), "holds \"<c8\" values"},
    {"Structured", "a.npy", NpyHeaderOf(Dictionary("[('x', '<f4')]", "(1,)")), "holds structured values"},
    {"NoType", "a.npy", NpyHeaderOf("{}"), "is damaged: its header has no valid \"descr\""},
    {"NegativeDim", "a.npy", Npy("(-1, 2)", {}), "is damaged: its header has no valid \"shape\""},
    {"OverflowingNpy", "a.npy", Npy("(4294967296, 4294967296)", {}), "is damaged: no file can hold"},
    {"ShortNpy", "a.npy", Npy("(2, 3)", {1}),
     "is cut short: its header gives dims [2, 3], which is 6 values, but it holds 1"},
    {"NoRows", "a.npy", Npy("(0, 3)", {}), "holds no samples"},
    {"LabelOfACube", "a.npy", Npy("(1, 1, 2)", {1, 0}), "has dims [1, 1, 2], but a label or response is the last"},
    {"FractionalLabel", "a.npy", Npy("(1, 2)", {1, 0.5}), "has label 0.5 for sample 0, but labels are whole numbers"},
    {"NegativeLabel", "a.npy", Npy("(1, 2)", {1, -1}), "has label -1 for sample 0"},
    {"NanLabel", "a.npy", Npy("(1, 2)", {1, NAN}), "has label nan for sample 0"},
    {"GapInLabels", "a.npy", Npy("(2, 2)", {1, 0, 1, 9}), "has label 9 for sample 1, but labels run from 0 to 1"},
};

class BadFileTest : public DataTest, public testing::WithParamInterface<BadFile> {};

TEST_P(BadFileTest, IsNamedWithItsCauseAtTheExperimentsLine) {
  const BadFile& bad = GetParam();
  Write(bad.file, bad.bytes);
  EXPECT_THAT(
      [&] { Open(Train(bad.file == "a.npy" ? kLabelled : kMnist)); },
      ThrowsMessage<Error>(StartsWith("e.prototext:3: error: the data file \"" + bad.file + "\" " + bad.cause)));
}
INSTANTIATE_TEST_SUITE_P(Data, BadFileTest, testing::ValuesIn(kBadFiles),
                         [](const auto& test) { return test.param.name; });

TEST(ReadersTest, WhatLbannIgnoresIsOnlyPointedOut) {
  const Data data = Open(Train(kTen + kAll + "data_filename: 'None'") + Reader("validation", kTen + kAll));
  EXPECT_FALSE(data.validation.has_value());
  EXPECT_THAT(data.notices,
              testing::ElementsAre(testing::EndsWith("did you mean \"validate\"?"),
                                   "e.prototext:3: notice: the synthetic reader has no use for data_filename"));
}

struct BadReader {
  std::string name, readers;
  int line;
  std::string cause;
};

const std::vector<BadReader> kBadReaders = {
    {"MisspeltName", Train("name: 'mnsit'"), 3, "no reader \"mnsit\"\n  hint: did you mean \"mnist\"?"},
    {"OtherReader", Train("name: 'node2vec'"), 3, "the choices are cifar10, csv, hdf5, hdf5_data_reader, imagenet"},
    {"MisspeltRole", Reader("trian", kMnist), 2, "did you mean \"train\"?"},
    {"OtherField", Train(kMnist + "gan_labelling: true"), 3, "the mnist reader does not support gan_labelling"},
    {"OtherTransform", Train(kMnist + "transforms { colorize {} }"), 3, "the transform colorize works on images"},
    {"EmptyTransform", Train(kMnist + "transforms {}"), 3, "the transform has no type"},
    {"InfiniteScale", Train(kMnist + "transforms { scale { scale: inf } }"), 3, "scale must be finite"},
    {"CoordinatorTransform", "} trainer { data_coordinator { transforms {} }", 2, "data_coordinator are not supported"},
    {"MissingFile", Train(kMnist + "data_filedir: 'none'"), 3, "\"none/images\" cannot be read: No such file"},
    {"Directory", Train("name: 'numpy' data_filename: '.' disable_labels: true"), 3, "Is a directory"},
    {"NoLabelFile", Train("name: 'mnist' data_filename: 'images'"), 2, "the mnist reader needs label_filename"},
    {"NegativeFirstN", Train(kMnist + "first_n: -1"), 3, "first_n must not be negative"},
    {"MnistLabelCount", Train(kMnist + "num_labels: 26"), 3, "has 10 labels, but num_labels is 26"},
    {"LabelAndResponse", Train(kNumpy), 2, "cannot be both the label and the response"},
    {"TooFewLabels", Train(kLabelled + "num_labels: 2"), 3, "has label 2 for sample 2, but labels run from 0 to 1"},
    {"NoSampleCount", Train("name: 'synthetic'"), 2, "needs num_samples"},
    {"NoDims", Train("name: 'synthetic' num_samples: 1"), 2, "needs synth_dimensions"},
    {"DimsWithCommas", Train(kTen + "synth_response_dimensions: '1,2'"), 3, "whole numbers, but is \"1,2\""},
    {"HugeDims", Train(kTen + "synth_response_dimensions: '4294967296 4294967296'"), 3, "is too large"},
    {"NoAmount", Train(kTen), 2, "needs fraction_of_data_to_use or absolute_sample_count"},
    {"TwoAmounts", Train(kTen + kAll + "absolute_sample_count: 1"), 3, "are both set"},
    {"CountTooLarge", Train(kTen + "absolute_sample_count: 11"), 3, "is 11, but the reader has 10 samples"},
    {"Percentage", Train(kTen + "fraction_of_data_to_use: 50"), 3, "must be from 0 to 1, but is 50"},
    {"NanFraction", Train(kTen + "fraction_of_data_to_use: nan"), 3, "must be from 0 to 1"},
    {"EmptyShare", Train(kTen + kAll + "validation_fraction: 0.05"), 3, "0.05 of 10 samples rounds down to none"},
    {"NothingLeft", Train(kTen + kAll + "validation_fraction: 0.5 tournament_fraction: 0.5"), 3, "nothing is left"},
    {"OtherDims", Train(kMnist) + Reader("test", kPlain), 6,
     "the test reader gives samples of dims [3] from \"a.npy\"\n  e.prototext:2: note: this reader fixes the dims for "
     "all of them, and gives samples of dims [1, 1, 2]"},
    {"TournamentWithoutLabels", Train(kTen + kAll + "num_labels: 2") + Reader("tournament", kTen + kAll), 5,
     "the tournament reader gives no labels"},
};

class BadReaderTest : public DataTest, public testing::WithParamInterface<BadReader> {};

TEST_P(BadReaderTest, IsRefusedAtItsLine) {
  const BadReader& bad = GetParam();
  EXPECT_THAT(
      [&] { Open(bad.readers); },
      ThrowsMessage<Error>(AllOf(StartsWith(absl::StrCat("e.prototext:", bad.line, ": ")), HasSubstr(bad.cause))));
}
INSTANTIATE_TEST_SUITE_P(Data, BadReaderTest, testing::ValuesIn(kBadReaders),
                         [](const auto& test) { return test.param.name; });

}  // namespace
}  // namespace weft::runtime
