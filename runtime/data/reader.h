#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <map>
#include <memory>
#include <span>
#include <string>

#include "base/check.h"
#include "proto/schema/readers.pb.h"
#include "proto/source_map.h"
#include "runtime/data/data.h"
#include "runtime/formats/bytes.h"

namespace weft::proto {
struct Document;
}

// What all readers share. A new reader is a function declared here and a row of the table in reader.cc.
namespace weft::runtime {

namespace python {
class Interpreter;
}

// For a reader whose size no file bounds. A pass holds its order in memory.
inline constexpr int64_t kMostSamples = std::numeric_limits<int32_t>::max();

// What the readers of one experiment share.
struct ReaderContext {
  const proto::Document& document;
  uint64_t key;  // From the experiment's seed; the same for every role and rank.
  ReaderSettings settings;
  // For predictions there are no labels or responses, and a file need not have them.
  bool wants_targets = true;
  // Of the first reader, or of the training that the weights come from. Later readers follow its names and dims.
  const compiler::Preprocessing* first = nullptr;
  bool is_float64 = false;  // The model is.
  // Whether it is, or the data is centred or used as indices, in which case float32 would lose significant digits.
  bool wants_doubles = false;
  std::shared_ptr<FirstWarning> warning = std::make_shared<FirstWarning>();
  std::map<std::string, std::shared_ptr<python::Interpreter>> interpreters{};  // By `module_dir`.
  std::vector<std::string> notices{};
  bool is_merged = false;
  int64_t merged_files = 1;  // The number of files that form a data set with the one being opened.
};

// One reader of an experiment.
struct ReaderSpec {
  const lbann_data::Reader& params;
  const proto::SourceMap& sources;
  ReaderContext& context;

  const DataDims* fixed_dims() const { return context.first != nullptr ? &context.first->dims : nullptr; }
  // Throws `Error` if there is no data_filename.
  std::filesystem::path DataPath() const;
  SourcePosition At() const { return sources.Of(params); }
  SourcePosition At(const std::string& field) const { return sources.Of(params, field); }
  // The size up to which an array is read into memory.
  int64_t MostBytesHeld() const {
    return context.settings.keeps_in_memory ? INT64_MAX : kLargestAlwaysHeld / context.merged_files;
  }
  void Notice(const SourcePosition& position, const std::string& message) const;
  void Warn(const SourcePosition& position, const std::string& message) const;
  // The error for a field that must be set and is not.
  Error Needs(const std::string& field) const;
  void RefuseNegative(const std::string& field, int64_t value) const;
  // Whether it is loaded weights, not an earlier reader, that fix its names and dims.
  bool FollowsWeights() const;
  // A hint on how to train on new classes or responses. Empty unless `FollowsWeights`.
  std::string HintOnNewTargets() const;
};

inline constexpr const char* kHintOnNewInputs =
    "other inputs need a new first layer: leave its weights out, with rename { from: NAME skip: true } in load_model";

struct OpenedReader {
  std::shared_ptr<Dataset> raw;  // With at least one sample, dims for it, and the transforms of images.
  std::vector<compiler::FloatStep> steps;
};

OpenedReader OpenReader(const ReaderSpec& spec);

std::unique_ptr<Dataset> OpenCifar10(const ReaderSpec& spec);
std::unique_ptr<Dataset> OpenCsv(const ReaderSpec& spec);
std::unique_ptr<Dataset> OpenHdf5(const ReaderSpec& spec);
std::unique_ptr<Dataset> OpenHdf5Groups(const ReaderSpec& spec);
std::unique_ptr<Dataset> OpenImageFiles(const ReaderSpec& spec);
std::unique_ptr<Dataset> OpenJag(const ReaderSpec& spec);
std::unique_ptr<Dataset> OpenMergedFeatures(const ReaderSpec& spec);
std::unique_ptr<Dataset> OpenMergedSamples(const ReaderSpec& spec);
std::unique_ptr<Dataset> OpenMnist(const ReaderSpec& spec);
std::unique_ptr<Dataset> OpenNpz(const ReaderSpec& spec);
std::unique_ptr<Dataset> OpenNumpy(const ReaderSpec& spec);
std::unique_ptr<Dataset> OpenPoints(const ReaderSpec& spec);
std::unique_ptr<Dataset> OpenPython(const ReaderSpec& spec);
std::unique_ptr<Dataset> OpenPythonDataset(const ReaderSpec& spec);
std::unique_ptr<Dataset> OpenSmiles(const ReaderSpec& spec);
std::unique_ptr<Dataset> OpenSource(const ReaderSpec& spec);
std::unique_ptr<Dataset> OpenSynthetic(const ReaderSpec& spec);

// Like the next function, does nothing for a field that is not wanted.
template <typename T>
void WriteValues(std::span<const T> values, std::span<float> field) {
  if (field.empty()) return;
  Check(field.size() == values.size(), "a sample's buffer has the wrong size");
  std::ranges::copy(values, field.begin());
}

inline void WriteLabel(size_t label, const DataDims& dims, std::span<float> field) {
  if (field.empty()) return;
  if (dims.integer_labels) {
    field[0] = static_cast<float>(label);
    return;
  }
  Check(label < field.size(), "a label's buffer is too small");
  std::ranges::fill(field, 0.0F);
  field[label] = 1;
}

}  // namespace weft::runtime
