#include "tests/fuzz/targets.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include <algorithm>

#include "base/check.h"
#include "compiler/ir/text.h"
#include "compiler/model/compile.h"
#include "frontend/launcher/site.h"
#include "proto/experiment_parts.h"
#include "proto/io/load.h"
#include "proto/io/override.h"
#include "runtime/data/hdf5/schema.h"
#include "runtime/formats/checkpoint_manifest.h"
#include "runtime/formats/matrices.h"
#include "runtime/formats/preprocessing_json.h"
#include "runtime/formats/safetensors.h"
#include "runtime/importer/model/import.h"
#include "runtime/training/callbacks/registry.h"
#include "runtime/training/workload.h"
#include "tests/support/experiments.h"

namespace weft::testing {
namespace {

const ScratchFolder& Scratch() {
  static const ScratchFolder kFolder;
  return kFolder;
}

// How many of the parsers ran to their end.
template <class... Parsers>
int CountAccepting(const Parsers&... parsers) {
  const auto accepts = [](const auto& parse) {
    try {
      parse();
      return 1;
    } catch (const Error&) {
      return 0;
    }
  };
  return (accepts(parsers) + ...);
}

// Other readers would open files and start programs that the input names.
void KeepOnlySmallSyntheticReaders(lbann_data::DataReader& data) {
  constexpr int64_t kMostSamples = 1000;
  for (lbann_data::Reader& reader : *data.mutable_reader()) {
    reader.set_num_samples(std::min(reader.num_samples(), kMostSamples));
    if (reader.name() == "points" && reader.data_filename().empty()) {
      lbann_data::PointsInBox& points = *reader.mutable_points();
      points.set_interior(std::min(points.interior(), kMostSamples));
      for (int64_t& count : *points.mutable_faces()) count = std::min(count, kMostSamples);
      continue;
    }
    if (reader.name() == "synthetic") continue;
    reader.set_name("synthetic");
    reader.set_num_samples(kMostSamples);
    reader.set_synth_dimensions("1 28 28");
    reader.set_num_labels(10);
  }
}

void CompileExperiment(const std::string& text) {
  const std::shared_ptr<proto::Document> document = proto::ReadText(text, "input");
  KeepOnlySmallSyntheticReaders(*document->root.mutable_data_reader());
  const Experiment experiment = MakeExperiment(document);
  const runtime::Workload workload(experiment);
  runtime::ReadCallbacks(*document, compiler::Summarize(experiment, workload.dims()), workload);
  // One kind of plan for each input keeps the fuzzer quick, and any edit of its length tries another.
  const size_t kind = text.size();
  const Mode mode = workload.FirstMode();
  compiler::Compile(experiment,
                    {workload.dims(),
                     mode,
                     runtime::PurposeOf(mode),
                     workload.BatchingOf(mode)->batch_size,
                     {.ranks = kind % 3 == 0 ? 2 : 1}},
                    {.backend = kind % 2 == 0 ? compiler::Backend::kCuda : compiler::Backend::kCpu,
                     .precision = kind % 5 == 0 ? Precision::kBf16 : Precision::kFp32});
}

bool FuzzExperiment(const std::string& input) {
  return CountAccepting([&] { CompileExperiment(input); }) > 0;
}

// What weft writes, it must read back.
void CheckReadsBack(const std::string& text) {
  try {
    Experiment::FromText(text);
  } catch (const Error& error) {
    throw InternalError(absl::StrCat("weft refuses its own text: ", error.what(), "\n", text));
  }
}

bool FuzzDialects(const std::string& input) {
  return CountAccepting([&] { CheckReadsBack(Experiment::FromText(input).ToText()); },
                        [&] { CheckReadsBack(Experiment::FromBinary(input).ToText()); },
                        [&] { CheckReadsBack(*proto::UpgradeFile(Scratch().Write("old.prototext", input)).text); },
                        [&] {
                          const auto document = proto::ReadText("model { layer { name: 'a' relu {} } }", "base");
                          proto::ApplyOverride(input, document->root, document->sources);
                        }) > 0;
}

void ReadSamples(const std::string& role, const std::string& reader) {
  constexpr int64_t kMostRead = 64, kLargestSample = 1 << 20;
  const runtime::Data data = runtime::OpenData(
      Experiment::FromText(absl::StrFormat(
          "model {} data_reader { reader { role: '%s' fraction_of_data_to_use: 1 %s } }", role, reader)),
      1);
  const runtime::Dataset& dataset = *data.First()->dataset;
  const DataDims dims = StoredDims(dataset.dims());
  std::array<std::vector<float>, 4> fields;
  const std::array names = {"samples", "labels", "responses", "lengths"};
  for (size_t i = 0; i < fields.size(); ++i) {
    const auto field = compiler::DimsOfField(dims, names[i]);
    const int64_t size = field ? ir::ElementCount({field->begin(), field->end()}) : 0;
    if (size > kLargestSample) return;
    fields[i].resize(size);
  }
  for (int64_t i = 0; i < std::min(dataset.size(), kMostRead); ++i)
    dataset.Read(i, 0, {fields[0], fields[1], fields[2], fields[3]});
}

bool FuzzCsv(const std::string& input) {
  const std::string reader = absl::StrCat("name: 'csv' data_filename: '", Scratch().Write("table.csv", input), "' ");
  const auto with = [&](const char* settings) {
    return [&reader, settings] { ReadSamples("train", reader + settings); };
  };
  return CountAccepting(with("disable_responses: true"), with("columns { label: 'y' } standardize_features: true"),
                        with("columns { responses: 'y' series: 'id' }"),
                        with("columns { label: 'y' series: 'id' window: 2 }")) > 0;
}

// The part after the first "LABELS" is the second file of a reader that has two.
bool FuzzArrays(const std::string& input) {
  const std::pair<std::string, std::string> parts = absl::StrSplit(input, absl::MaxSplits("LABELS", 1));
  const std::string file = absl::StrCat("data_filename: '", Scratch().Write("test_batch.bin", parts.first), "' ");
  Scratch().Write("labels", parts.second);
  const std::string folder = absl::StrCat("data_filedir: '", Scratch() / "", "' ");
  const auto with = [](const std::string& reader) { return [reader] { ReadSamples("test", reader); }; };
  return CountAccepting(with(file + "name: 'numpy' disable_responses: true"),
                        with(file + "name: 'numpy' disable_responses: true disable_labels: true"),
                        with(file + "name: 'numpy_npz' disable_responses: true disable_labels: true"),
                        with(folder + "name: 'mnist' data_filename: 'test_batch.bin' label_filename: 'labels'"),
                        with(folder + file + "name: 'imagenet' transforms { to_rgb {} }"),
                        with(folder + "name: 'cifar10' transforms { to_rgb {} }")) > 0;
}

// A sample list, a vocabulary, a metadata file, molecules and their offsets, with "NEXT" between them. Without
// slashes, they name no file far from the scratch folder.
bool FuzzLists(const std::string& input) {
  const std::vector<std::string> parts = absl::StrSplit(input, "NEXT");
  const std::array names = {"list", "vocab", "metadata", "molecules", "offsets"};
  for (size_t i = 0; i < names.size(); ++i) {
    std::string part = i < parts.size() ? parts[i] : "";
    if (i == 0 || i == 2) std::erase(part, '/');
    Scratch().Write(names[i], part);
  }
  const std::string reader = absl::StrReplaceAll(
      "name: 'smiles' sample_list: '@list' vocab_filename: '@vocab' metadata_filename: '@metadata' "
      "sample_list_workdir: '@' sequence_length: 4",
      {{"@", Scratch() / ""}});
  return CountAccepting([&] { ReadSamples("test", reader); }) > 0;
}

// The data schema, "NEXT", and the experiment schema.
bool FuzzSchemas(const std::string& input) {
  const std::pair<std::string, std::string> parts = absl::StrSplit(input, absl::MaxSplits("NEXT", 1));
  const auto read = [](const std::string& yaml) {
    return runtime::ReadSchema(Scratch().Write("schema.yaml", yaml), {});
  };
  return CountAccepting([&] { runtime::SelectLeaves(read(parts.first), read(parts.second)); }) > 0;
}

void ReadAsManifest(const std::string& input) {
  runtime::FileSum sum;
  sum.Add(input);
  Scratch().Write(runtime::kManifestFile, input);
  Scratch().Write("manifest.crc32", absl::StrFormat("%08x\n", sum.crc32));
  runtime::ReadManifest(Scratch() / "");
}

bool FuzzWeights(const std::string& input) {
  return CountAccepting(
             [&] { runtime::ParsePreprocessing(runtime::SafetensorsFile(input, "input").ReadAll().preprocessing); },
             [&] { runtime::ParsePreprocessing(input); }, [&] { ReadAsManifest(input); }) > 0 ||
         runtime::ParseMatrixBinary(input).has_value();
}

bool FuzzOnnx(const std::string& input) {
  return CountAccepting([&] { importer::ImportBytes(input, Scratch() / "model.onnx", {}); }) > 0;
}

bool FuzzSite(const std::string& input) {
  return CountAccepting([&] { launcher::ParseSite(input, "input.yaml"); }) > 0;
}

// Only tests write this text, so its mistakes are internal errors.
bool FuzzIr(const std::string& input) {
  std::string text;
  try {
    text = ir::ToText(ir::ParseFunction(input));
  } catch (const InternalError&) {
    return false;
  } catch (const std::overflow_error&) {
    return false;
  }
  Check(ir::ToText(ir::ParseFunction(text)) == text, "the IR's text does not read back");
  return true;
}

}  // namespace

const std::map<std::string, FuzzTarget>& FuzzTargets() {
  static const std::map<std::string, FuzzTarget> kTargets = {
      {"arrays", FuzzArrays}, {"csv", FuzzCsv},        {"dialects", FuzzDialects}, {"experiment", FuzzExperiment},
      {"ir", FuzzIr},         {"lists", FuzzLists},    {"onnx", FuzzOnnx},         {"schemas", FuzzSchemas},
      {"site", FuzzSite},     {"weights", FuzzWeights}};
  return kTargets;
}

}  // namespace weft::testing
