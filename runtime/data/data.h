#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "base/block.h"
#include "base/dims.h"
#include "compiler/ir/preprocessing.h"
#include "runtime/formats/durable_files.h"
#include "runtime/formats/open_file.h"
#include "weft/data.h"
#include "weft/error.h"
#include "weft/experiment.h"

namespace weft::runtime {

// Hands out samples in an order that was announced, so that they can be made ahead of time.
class SampleStream {
 public:
  virtual ~SampleStream() = default;
  // False if `stop` ended the wait for the sample.
  virtual bool Next(const SampleBuffers& into, const std::stop_token& stop) = 0;
  // The same for `count` samples, which follow each other in each buffer.
  virtual bool NextBatch(const SampleBuffers& into, int64_t count, const std::stop_token& stop);
};

inline constexpr uint64_t kWithoutAugmentation = UINT64_MAX;

// Scales pixels from [0, 255] to [0, 1].
inline compiler::FloatStep PixelScaling() { return {.means = {0}, .factors = {1.0 / 255}}; }

// LBANN stores images column by column, and most of them with blue first.
struct ImageLayout {
  bool is_transposed = false, has_blue_first = false;
};

// What a reader knows about its data, besides the samples.
struct DataFacts {
  std::vector<std::string> features{}, classes{}, responses{};  // Their names, if the data has any.
  std::vector<compiler::TableColumn> columns{};                 // See `Preprocessing`.
  std::vector<int64_t> series{};                                // Each sample's series. No split divides a series.
  std::vector<compiler::FloatStep> first_steps{};               // Applied before the reader's float transforms.
  std::vector<int32_t> kinds{};  // Each sample's kind. A shuffle swaps only samples of one kind.
  // Keyed by the reader's field that names each. If it names several, a space and a number follow.
  std::map<std::string, std::filesystem::path> files{};
  std::map<std::string, FileSum> sums{};  // Likewise, for files of which only a part tells one data set from another.
  int64_t overlap = 0;                    // How many of the next samples in its series share rows with one.
  std::optional<ImageLayout> images{};    // Set if the samples are images.
  bool has_doubles = false;               // It fills the wide (double) buffers, not the float ones.
  bool has_double_labels = false;         // Likewise for the labels.
  bool has_features_last = false;         // Features are on the last axis, whatever the model does.
  bool is_finite = false;                 // The format cannot hold NaNs or infinities.
  bool is_prepared = false;  // It fills buffers of either type, with numbers that need no checks or transforms.
  bool augments = false;     // It augments, unless the draw is `kWithoutAugmentation`.
  std::shared_ptr<const OpenFile> file_in_use{};
  bool is_slow = false;  // Reading is slow enough to be worth several threads.
};

// The samples of one reader, with its transforms applied. Safe to read from several threads.
class Dataset {
 public:
  virtual ~Dataset() = default;
  virtual int64_t size() const = 0;
  const DataDims& dims() const { return dims_; }
  // Comes before any read, with the samples that the reader does not hold out.
  virtual void FitTo(const std::vector<int64_t>& /*own*/) {}
  // `draw` keys the random numbers of a reader that makes its samples afresh for each pass.
  virtual void Read(int64_t index, uint64_t draw, const SampleBuffers& into) const = 0;
  // What `Read` gives for each of `indices`, which are wanted `batch_size` at a time. Must not outlive this object.
  virtual std::unique_ptr<SampleStream> Stream(std::vector<int64_t> indices, uint64_t draw, int64_t batch_size) const;
  // The same for blocks of the samples. By default it reads whole ones, and drops the rest.
  virtual std::unique_ptr<SampleStream> StreamBlocks(std::vector<int64_t> indices, uint64_t draw, int64_t batch_size,
                                                     const SampleBlocks& blocks) const;
  // Whether a stream has workers of its own, so that several streams would gain nothing.
  virtual bool HasWorkers() const { return false; }
  // A name for the sample in messages, such as its file. Empty if it has none.
  virtual std::string NameOf(int64_t /*index*/) const { return ""; }
  // An error about the file, or the part of it, that the sample comes from; nothing if the reader has no better name.
  virtual std::optional<Error> FaultInFile(int64_t /*index*/, bool /*in_responses*/,
                                           const std::string& /*predicate*/) const {
    return std::nullopt;
  }

  DataFacts facts;

 protected:
  explicit Dataset(DataDims dims = {}) : dims_(std::move(dims)) {}

  DataDims dims_;  // NOLINT(readability-identifier-naming): `dims` is its accessor.
};

// Keeps the first of the warnings that readers raise, on any thread, as they read.
class FirstWarning {
 public:
  void Offer(const SourcePosition& position, const std::string& message);
  // Empty if there has been none.
  std::string text() const;

 private:
  mutable std::mutex mutex_;
  std::string text_;
};

// The samples that one mode visits.
struct Split {
  std::shared_ptr<const Dataset> dataset;
  std::vector<int64_t> indices;  // Never empty.
  bool shuffle = false;
  uint64_t key = 0;          // Of its shuffles and draws; from the experiment's seed, and the same on every rank.
  SourcePosition position;   // Where its reader is declared.
  bool is_held_out = false;  // Held out from the training data, and so not augmented.
  bool is_float64 = false;   // Its mini-batches hold doubles.

  // The order of pass number `pass`, from 0.
  std::vector<int64_t> Order(int64_t pass) const;
  uint64_t Draw(int64_t pass) const;
};

// What the readers of an experiment hold.
struct Data {
  std::optional<Split> training, validation, test, tournament;
  compiler::Preprocessing preprocessing;  // The first reader's.
  std::shared_ptr<const FirstWarning> warning;
  std::vector<std::string> notices;  // About readers and fields that have no effect.

  const std::optional<Split>& operator[](Mode mode) const;
  // The first split that exists, which fixes the dims for all of them; null if there is none.
  const Split* First() const;
};

struct ReaderSettings {
  int workers = 1;  // The processes that make the samples of Python readers.
  bool keeps_in_memory = false;
  std::map<std::string, std::shared_ptr<const DataSource>> sources{};
  // The preprocessing of the loaded weights, which the readers follow. It lacks the dims of fields for which the model
  // has new layers.
  std::optional<compiler::Preprocessing> trained{};
  // Finds how the model uses data of these dims. That is slow, so it is called only if `takes_indices`, or for
  // standardization.
  std::function<compiler::DataUse(const DataDims&)> find_use = [](const DataDims&) { return compiler::DataUse(); };
  bool takes_indices = false;
  int trainer = 0;  // Each may have a sample list of its own.
};

// Opens and checks every reader, so that a missing or damaged file is an `Error` before the first step.
Data OpenData(const Experiment& experiment, uint64_t seed, const ReaderSettings& settings = {});

struct RawSamples {
  Split split;                            // All of the reader's samples, in order.
  compiler::Preprocessing preprocessing;  // With the dims of training, which the split's may differ from.
  std::vector<std::string> notices;
  std::shared_ptr<const FirstWarning> warning;
};

// The test reader, or else the validation or the training reader, without targets and float transforms. `input`, if
// any, replaces its file or folder. `trained` is what was saved with the weights; without it the reader's own is taken.
RawSamples OpenRawSamples(const Experiment& experiment, const std::string& input,
                          const std::optional<compiler::Preprocessing>& trained, const ReaderSettings& settings);

}  // namespace weft::runtime
