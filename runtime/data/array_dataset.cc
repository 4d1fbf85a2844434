#include "runtime/data/array_dataset.h"

#include <absl/container/flat_hash_set.h>
#include <absl/strings/str_cat.h>

#include <cmath>

#include "base/dims.h"
#include "base/host_memory.h"
#include "base/spelling.h"
#include "runtime/data/streams.h"

namespace weft::runtime {
namespace {

class ArraysDataset final : public Dataset {
 public:
  ArraysDataset(DataDims dims, Columns samples, std::vector<float> labels, Columns responses)
      : Dataset(std::move(dims)),
        samples_(std::move(samples)),
        responses_(std::move(responses)),
        labels_(std::move(labels)) {}

  int64_t size() const override { return samples_.array->dims()[0]; }

  void Read(int64_t index, uint64_t /*draw*/, const SampleBuffers& into) const override { ReadBlocks(index, {}, into); }

  std::unique_ptr<SampleStream> StreamBlocks(std::vector<int64_t> indices, uint64_t /*draw*/, int64_t /*batch_size*/,
                                             const SampleBlocks& blocks) const override {
    return OneByOne(std::move(indices),
                    [this, blocks](int64_t index, const SampleBuffers& into) { ReadBlocks(index, blocks, into); });
  }

  std::optional<Error> FaultInFile(int64_t index, bool in_responses, const std::string& predicate) const override {
    return (in_responses ? responses_ : samples_).array->FaultInRow(index, predicate);
  }

 private:
  void ReadBlocks(int64_t index, const SampleBlocks& blocks, const SampleBuffers& into) const {
    const auto read = [&](const Columns& columns, const std::optional<Block>& block, auto values) {
      if (!columns.array || values.empty()) return;
      block ? columns.array->ReadBlock(index, columns.first, *block, values)
            : columns.array->ReadRow(index, columns.first, values);
    };
    read(samples_, blocks.samples, into.samples), read(samples_, blocks.samples, into.wide_samples);
    read(responses_, blocks.responses, into.responses), read(responses_, blocks.responses, into.wide_responses);
    if (dims_.labels) WriteLabel(static_cast<size_t>(labels_[index]), dims_, into.labels);
  }

  Columns samples_, responses_;
  std::vector<float> labels_;
};

// A small test set may lack some classes, so later readers take the count from the first.
int64_t LabelCount(const ReaderSpec& spec, const std::vector<float>& labels) {
  if (spec.params.num_labels() > 0) return spec.params.num_labels();
  if (spec.fixed_dims() != nullptr && spec.fixed_dims()->labels) return spec.fixed_dims()->labels->front();
  absl::flat_hash_set<float> classes;
  for (const float label : labels) classes.insert(std::isnan(label) ? 0 : label);
  return std::ssize(classes);
}

void CheckClassNumbers(const std::vector<float>& labels, int64_t label_count, const Array& array) {
  for (size_t i = 0; i < labels.size(); ++i) {
    const double label = labels[i];
    const bool is_whole = label == std::floor(label);
    if (is_whole && label >= 0 && label < static_cast<double>(label_count)) continue;
    const std::string found = absl::StrCat("has label ", label, " for sample ", i);
    if (!is_whole || label < 0) {
      throw array.Fault(found + ", but labels are whole numbers from 0")
          .Hint("if it is a response, set disable_labels instead of disable_responses");
    }
    throw array.Fault(absl::StrCat(found, ", but labels run from 0 to ", label_count - 1))
        .Hint("without num_labels, the count is that of the distinct labels in the first reader's file");
  }
}

}  // namespace

std::unique_ptr<Dataset> DatasetOfArrays(const ReaderSpec& spec, Columns samples, const Columns& labels,
                                         Columns responses) {
  spec.RefuseNegative("num_labels", spec.params.num_labels());
  const int64_t count = samples.array->dims()[0];
  for (const Array* other : {labels.array.get(), responses.array.get()}) {
    if (other != nullptr && other->dims()[0] != count)
      throw other->Fault(absl::StrCat("has ", Counted(other->dims()[0], "row"), " for ", Counted(count, "sample")));
  }
  DataDims dims = {.samples = samples.dims, .integer_labels = labels.array && spec.params.integer_labels()};
  if (responses.array) dims.responses = responses.dims;
  if (const auto shortfall = MemoryShortfall(labels.array ? count : 0, sizeof(float)))
    throw labels.array->Fault(*shortfall);
  std::vector<float> classes(labels.array ? count : 0);
  if (labels.array) {
    if (CheckedProduct(labels.dims) != 1) {
      throw labels.array
          ->Fault("has " + DescribeDims(labels.dims) + " for each sample, but a label is one class number")
          .Hint("read one-hot rows or masks as responses");
    }
    for (int64_t i = 0; i < count; ++i) labels.array->ReadRow(i, labels.first, std::span(&classes[i], 1));
    dims.labels = std::vector{LabelCount(spec, classes)};
    CheckClassNumbers(classes, dims.labels->front(), *labels.array);
  }
  const double factor = samples.array->type().IsInt16() ? spec.params.scaling_factor_int16() : 0;
  if (!std::isfinite(factor)) throw Error(spec.At("scaling_factor_int16"), "scaling_factor_int16 must be finite");
  const bool is_wide = samples.array->type().IsWide() || (responses.array && responses.array->type().IsWide());
  auto dataset =
      std::make_unique<ArraysDataset>(std::move(dims), std::move(samples), std::move(classes), std::move(responses));
  if (factor != 0) dataset->facts.first_steps = {{.means = {0}, .factors = {factor}}};
  dataset->facts.has_doubles = is_wide && spec.context.wants_doubles;
  if (spec.params.data_filename().empty()) return dataset;
  dataset->facts.files["data_filename"] = spec.DataPath();
  if (std::error_code ignored; std::filesystem::is_regular_file(spec.DataPath(), ignored))
    dataset->facts.file_in_use = std::make_shared<OpenFile>(spec.DataPath(), spec.At("data_filename"));
  return dataset;
}

}  // namespace weft::runtime
