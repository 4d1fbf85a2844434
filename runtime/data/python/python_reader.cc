// The `python` and `python_dataset` readers, whose samples come from the user's code in other processes.

#include <absl/strings/str_cat.h>

#include <array>
#include <cstring>
#include <deque>
#include <utility>

#include "base/counter_random.h"
#include "base/dims.h"
#include "runtime/data/python/interpreter.h"
#include "runtime/data/reader.h"
#include "runtime/data/streams.h"
#include "runtime/formats/entries.h"

namespace weft::runtime {
namespace {

using python::Failure;
using python::Interpreter;
using python::Kind;

constexpr size_t kFields = 3;  // Samples, labels and responses.

// A data set that an interpreter has opened.
struct Source {
  std::shared_ptr<Interpreter> interpreter;
  std::shared_ptr<FirstWarning> warning;
  SourcePosition position;  // Where errors in reading a sample are reported.
  const EntryType* numbers;
  int64_t number = 0, size = 0;
  DataDims dims{};
  std::array<size_t, kFields> widths{};
  uint64_t prefetch_factor = 0;
  size_t response_channels = 1;
  bool gives_slabs = false;  // It is a DistConvDataset.
};

using python::Slab;

// Keeps the workers supplied with runs of consecutive samples.
class PythonStream final : public SampleStream {
 public:
  PythonStream(const Source& source, std::vector<int64_t> indices, uint64_t draw, int64_t batch_size, Slab slab = {})
      : source_(source), indices_(std::move(indices)), draw_(draw), slab_(slab) {
    // Split each mini-batch into one run per worker, and keep at least two runs queued for each.
    const size_t workers = source.interpreter->workers();
    run_length_ = std::max<size_t>(1, (batch_size + workers - 1) / workers);
    const size_t samples_per_worker = std::min<size_t>(source.prefetch_factor, indices_.size());
    most_runs_ = workers * std::max<size_t>(2, (samples_per_worker + run_length_ - 1) / run_length_);
  }

  bool Next(const SampleBuffers& into, const std::stop_token& stop) override {
    if (offset_ == values_.size() && !TakeRun(stop)) return false;
    const auto take = [&](size_t field, auto values) {
      const size_t width = source_.widths[field] / (field == 0 ? slab_.count : 1),
                   bytes = width * source_.numbers->size;
      Check((values.empty() || values.size() == width) && offset_ + bytes <= values_.size(),
            "a sample has the wrong size");
      source_.numbers->Decode({&values_[offset_], bytes}, /*swaps=*/false, values);
      offset_ += bytes;
    };
    source_.numbers->IsWide() ? take(0, into.wide_samples) : take(0, into.samples);
    source_.numbers->IsWide() ? take(1, into.wide_labels) : take(1, into.labels);
    source_.numbers->IsWide() ? take(2, into.wide_responses) : take(2, into.responses);
    return true;
  }

 private:
  void SubmitRuns() {
    while (runs_.size() < most_runs_ && submitted_ < indices_.size()) {
      std::vector<uint64_t> numbers = python::StartOfRead(source_.number, slab_);
      for (const size_t end = std::min(submitted_ + run_length_, indices_.size()); submitted_ < end; ++submitted_) {
        const uint64_t index = indices_[submitted_];
        numbers.insert(numbers.end(), {index, Mix(draw_, index)});
      }
      runs_.push_back(source_.interpreter->Submit(
          std::string(reinterpret_cast<const char*>(numbers.data()), numbers.size() * sizeof(uint64_t))));
    }
  }

  bool TakeRun(const std::stop_token& stop) {
    SubmitRuns();
    Check(!runs_.empty(), "a stream was read past its end");
    Interpreter::Task& run = *runs_.front();
    if (!source_.interpreter->Await(run, stop)) return false;
    if (run.reply->kind == Kind::kFailure) throw Failure(*run.reply).At(source_.position);
    if (!run.warning.empty()) source_.warning->Offer(source_.position, run.warning);
    values_ = std::move(run.reply->payload);
    offset_ = 0;
    runs_.pop_front();
    return true;
  }

  const Source& source_;
  std::vector<int64_t> indices_;
  uint64_t draw_;
  Slab slab_;
  size_t run_length_, most_runs_, submitted_ = 0;
  std::deque<std::shared_ptr<Interpreter::Task>> runs_;
  std::string values_;  // The values of the current run.
  size_t offset_ = 0;
};

class PythonDataset final : public Dataset {
 public:
  explicit PythonDataset(Source source) : Dataset(source.dims), source_(std::move(source)) {
    facts.has_doubles = facts.has_double_labels = source_.numbers->IsWide();
  }

  int64_t size() const override { return source_.size; }

  bool HasWorkers() const override { return true; }

  void Read(int64_t index, uint64_t draw, const SampleBuffers& into) const override {
    Stream({index}, draw, 1)->Next(into, {});
  }

  std::unique_ptr<SampleStream> Stream(std::vector<int64_t> indices, uint64_t draw, int64_t batch_size) const override {
    return std::make_unique<PythonStream>(source_, std::move(indices), draw, batch_size);
  }

  std::unique_ptr<SampleStream> StreamBlocks(std::vector<int64_t> indices, uint64_t draw, int64_t batch_size,
                                             const SampleBlocks& blocks) const override {
    SampleBlocks rest = blocks;
    Slab slab;
    if (Block* block = rest.samples ? &*rest.samples : nullptr;
        source_.gives_slabs && block != nullptr && block->whole == dims().samples) {
      const int64_t depth = block->size[1];
      if (depth > 0 && block->whole[1] % depth == 0 && block->start[1] % depth == 0) {
        slab = {static_cast<uint64_t>(block->start[1] / depth), static_cast<uint64_t>(block->whole[1] / depth)};
        slab.holds_responses = blocks.responses && LiesInSlab(*blocks.responses, slab);
        block->whole[1] = depth, block->start[1] = 0;
        if (block->size == block->whole) rest.samples.reset();
      }
    }
    return Cropped(std::make_unique<PythonStream>(source_, std::move(indices), draw, batch_size, slab), rest);
  }

 private:
  // For a block of the responses, which are flat here.
  bool LiesInSlab(const Block& block, const Slab& slab) const {
    const auto run = static_cast<int64_t>(source_.widths.back() / source_.response_channels / slab.count);
    bool lies = run > 0;
    ForEachRun(block, [&](int64_t from, int64_t /*to*/, int64_t length) {
      lies = lies && from / run % slab.count == slab.index && (from + length - 1) / run == from / run;
    });
    return lies;
  }

  Source source_;
};

std::shared_ptr<Interpreter> InterpreterFor(const ReaderSpec& spec, const std::string& module_dir) {
  std::shared_ptr<Interpreter>& interpreter = spec.context.interpreters[module_dir];
  if (!interpreter) {
    interpreter = Interpreter::Start(module_dir, spec.context.key, spec.context.settings.workers, spec.At("name"),
                                     absl::StrCat("the ", spec.params.name(), " reader"));
  }
  return interpreter;
}

void ReadDescription(const std::string& payload, Source& source) {
  std::vector<int64_t> numbers(payload.size() / sizeof(int64_t));
  std::memcpy(numbers.data(), payload.data(), payload.size());
  auto next = numbers.begin();
  source.number = *next++;
  source.size = *next++;
  source.gives_slabs = *next++ != 0;
  if (source.size > kMostSamples) {
    throw Error(source.position, absl::StrCat("the reader has ", source.size, " samples; the most is ", kMostSamples));
  }
  const std::array fields = {&source.dims.samples, &source.dims.labels, &source.dims.responses};
  for (size_t field = 0; field < kFields; ++field) {
    const std::vector<int64_t> dims(next + 1, next + 1 + *next);
    next += 1 + *next;
    if (dims.empty()) continue;
    const std::optional<int64_t> width = CheckedProduct(dims);
    if (!width) throw Error(source.position, absl::StrCat("the dims ", DescribeDims(dims), " are too large"));
    source.widths[field] = *width;
    if (field == kFields - 1) source.response_channels = dims[0];
    *fields[field] = field == 0 ? dims : std::vector{*width};
  }
}

// A field of a reader's `python` or `python_dataset` message.
struct Setting {
  std::string field, value;
};

// `needed` are the texts of the request. A sample that fails is blamed on `field_of_samples`.
Source OpenInPython(const ReaderSpec& spec, const proto::Message& settings, const std::string& module_dir, Kind kind,
                    const std::vector<Setting>& needed, const std::string& field_of_samples) {
  const bool is_wide = spec.context.wants_doubles;
  std::vector<std::string> texts = {is_wide ? "d" : "f"};
  for (const auto& [field, value] : needed) {
    if (value.empty()) throw spec.Needs(absl::StrCat(spec.params.name(), " { ", field, " }"));
    if (value.find('\0') != std::string::npos)
      throw Error(spec.sources.Of(settings, field), field + " has a zero byte");
    texts.push_back(value);
  }
  Source source{InterpreterFor(spec, module_dir), spec.context.warning, spec.sources.Of(settings, field_of_samples),
                EntryType::Of(is_wide ? "f8" : "f4")};
  const python::Message reply = source.interpreter->Open(kind, texts);
  if (reply.kind == Kind::kFailure) {
    const Failure failure(reply);
    throw failure.At(spec.sources.Of(settings, failure.field.empty() ? needed[0].field : failure.field));
  }
  ReadDescription(reply.payload, source);
  return source;
}

void TakeLabelsAsClassNumbers(const ReaderSpec& spec, DataDims& dims) {
  if (spec.params.num_labels() <= 0) throw spec.Needs("num_labels for its integer_labels");
  if (dims.labels->front() != 1) {
    throw Error(
        spec.At("integer_labels"),
        absl::StrCat("integer_labels needs one number for each label, but the data set has ", dims.labels->front()));
  }
  dims.labels = std::vector<int64_t>{spec.params.num_labels()};
  dims.integer_labels = true;
}

}  // namespace

std::unique_ptr<Dataset> OpenPython(const ReaderSpec& spec) {
  const lbann_data::PythonDataReader& settings = spec.params.python();
  return std::make_unique<PythonDataset>(OpenInPython(spec, settings, settings.module_dir(), Kind::kOpenModule,
                                                      {{"module", settings.module()},
                                                       {"sample_function", settings.sample_function()},
                                                       {"num_samples_function", settings.num_samples_function()},
                                                       {"sample_dims_function", settings.sample_dims_function()}},
                                                      "sample_function"));
}

std::unique_ptr<Dataset> OpenPythonDataset(const ReaderSpec& spec) {
  const lbann_data::PythonDatasetReader& settings = spec.params.python_dataset();
  Source source = OpenInPython(spec, settings, settings.module_dir(), Kind::kOpenPickle,
                               {{"dataset_path", settings.dataset_path()}}, "dataset_path");
  source.prefetch_factor = settings.prefetch_factor();
  if (spec.params.integer_labels() && source.dims.labels) TakeLabelsAsClassNumbers(spec, source.dims);
  return std::make_unique<PythonDataset>(std::move(source));
}

}  // namespace weft::runtime
