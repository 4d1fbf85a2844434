// Datasets of HDF5 files: one file with a row for each sample, or a file for each sample.

#include <absl/strings/str_cat.h>

#include <algorithm>

#include "base/dims.h"
#include "proto/named_inputs.h"
#include "runtime/data/file_pattern.h"
#include "runtime/data/hdf5/unpacked_rows.h"
#include "runtime/data/named_arrays.h"
#include "runtime/data/store.h"

namespace weft::runtime {
namespace {

// A block of all of a dataset, or of one of its rows. If the model reshapes it, the block may be no box of the dataset;
// then it is cut out of the whole.
std::vector<char> EntriesOf(const Block& block, const Hdf5Dataset& dataset, std::optional<int64_t> row = {}) {
  const std::vector dims(dataset.dims().begin() + (row ? 1 : 0), dataset.dims().end());
  const auto width = static_cast<int64_t>(dataset.type().size);
  Block box = block.whole == dims ? block : WholeBlock(dims);
  std::vector<char> entries(EntryCount(box) * width);
  if (row) box.start.insert(box.start.begin(), *row), box.size.insert(box.size.begin(), 1);
  dataset.ReadBox(box.start, box.size, entries.data());
  if (block.whole == dims) return entries;
  std::vector<char> part(EntryCount(block) * width);
  ForEachRun(block, [&](int64_t from, int64_t to, int64_t length) {
    std::copy_n(&entries[from * width], length * width, &part[to * width]);
  });
  return part;
}

class RowsOfOneFile final : public Array {
 public:
  RowsOfOneFile(const std::string& path, const std::string& key, const SourcePosition& named_at, bool is_kept)
      : dataset_(path, key, named_at), unpacked_(UnpackedRows::For(dataset_, is_kept)) {}

  const std::vector<int64_t>& dims() const override { return dataset_.dims(); }
  const EntryType& type() const override { return dataset_.type(); }
  Error Fault(const std::string& predicate) const override { return dataset_.Fault(predicate); }
  void ReadRow(int64_t row, int64_t first, std::span<float> into) const override { Read(row, first, into); }
  void ReadRow(int64_t row, int64_t first, std::span<double> into) const override { Read(row, first, into); }
  void ReadBlock(int64_t row, int64_t, const Block& block, std::span<float> into) const override {
    Read(row, block, into);
  }
  void ReadBlock(int64_t row, int64_t, const Block& block, std::span<double> into) const override {
    Read(row, block, into);
  }

 private:
  void Read(int64_t row, int64_t first, auto into) const {
    std::vector<char> own(unpacked_ ? 0 : dataset_.bytes() / dims()[0]);
    if (!unpacked_) dataset_.ReadRows(row, 1, own.data());
    type().Decode((unpacked_ ? unpacked_->Row(row) : own).subspan(first * type().size), /*swaps=*/false, into);
  }

  void Read(int64_t row, const Block& block, auto into) const {
    if (unpacked_) return Array::ReadBlock(row, 0, block, into);
    type().Decode(EntriesOf(block, dataset_, row), /*swaps=*/false, into);
  }

  Hdf5Dataset dataset_;
  std::unique_ptr<UnpackedRows> unpacked_;
};

class FileForEachRow final : public Array {
 public:
  FileForEachRow(std::vector<std::string> paths, std::string key, SourcePosition named_at, bool is_kept)
      : paths_(std::move(paths)),
        key_(std::move(key)),
        named_at_(std::move(named_at)),
        first_(paths_[0], key_, named_at_),
        dims_(first_.dims()),
        store_(is_kept),
        blocks_(is_kept),
        stamps_(paths_.size()) {
    dims_.insert(dims_.begin(), std::ssize(paths_));
  }

  const std::vector<int64_t>& dims() const override { return dims_; }
  const EntryType& type() const override { return first_.type(); }
  Error Fault(const std::string& predicate) const override { return first_.Fault(predicate); }
  Error FaultInRow(int64_t row, const std::string& predicate) const override {
    const Hdf5Turn turn;
    return Hdf5Dataset(paths_[row], key_, named_at_).Fault(predicate);
  }
  void ReadRow(int64_t row, int64_t first, std::span<float> into) const override { Read(row, first, into); }
  void ReadRow(int64_t row, int64_t first, std::span<double> into) const override { Read(row, first, into); }
  void ReadBlock(int64_t row, int64_t, const Block& block, std::span<float> into) const override {
    Read(row, block, into);
  }
  void ReadBlock(int64_t row, int64_t, const Block& block, std::span<double> into) const override {
    Read(row, block, into);
  }

 private:
  struct Row {
    const EntryType* type;
    std::vector<char> entries;
    Block block{};
  };

  void Read(int64_t row, int64_t first, auto into) const {
    const auto [type, entries, unused] = store_.Get(row, [&] { return Load(row, nullptr); });
    type->Decode(std::span(entries).subspan(first * type->size), /*swaps=*/false, into);
  }

  void Read(int64_t row, const Block& block, auto into) const {
    Row own = blocks_.Get(row, [&] { return Load(row, &block); });
    if (own.block != block) own = Load(row, &block);  // A tournament has changed the model.
    own.type->Decode(own.entries, /*swaps=*/false, into);
  }

  Row Load(int64_t row, const Block* block) const {
    const Hdf5Turn turn;
    if (!stamps_[row]) stamps_[row] = FileStamp::Of(paths_[row]);
    const Hdf5Dataset dataset(paths_[row], key_, named_at_);
    if (dataset.dims() != first_.dims())
      throw dataset.Fault("has dims " + DescribeDims(dataset.dims()) + ", but the first file's has " +
                          DescribeDims(first_.dims()));
    if (dataset.type().IsInt16() != first_.type().IsInt16())
      throw dataset.Fault("differs from the first file's in whether it is int16");
    Row loaded = block != nullptr ? Row{&dataset.type(), EntriesOf(*block, dataset), *block}
                                  : Row{&dataset.type(), std::vector<char>(dataset.bytes())};
    if (block == nullptr) dataset.ReadAll(loaded.entries.data());
    if (FileStamp::Of(paths_[row]) != stamps_[row]) throw FileHasChanged(paths_[row], named_at_);
    return loaded;
  }

  std::vector<std::string> paths_;
  std::string key_;
  SourcePosition named_at_;
  Hdf5Dataset first_;
  std::vector<int64_t> dims_;
  SampleStore<Row> store_, blocks_;
  mutable std::vector<std::optional<FileStamp>> stamps_;  // At each file's first read. Guarded by `Hdf5Turn`.
};

}  // namespace

std::unique_ptr<Dataset> OpenHdf5(const ReaderSpec& spec) {
  const lbann_data::Reader& params = spec.params;
  const bool has_pattern = !params.data_file_pattern().empty();
  if (has_pattern == !params.data_filename().empty()) throw spec.Needs("either data_filename or data_file_pattern");
  const std::vector<NamedInput> inputs = proto::NamedInputsOf(spec.context.document);
  if (params.hdf5_key_data().empty() && inputs.empty()) throw spec.Needs("hdf5_key_data");
  const std::vector<std::string> paths = has_pattern ? FilesMatching(spec) : std::vector{spec.DataPath().string()};
  const Hdf5Turn turn;
  const auto open = [&](const char* field, const std::string& key) {
    const bool is_kept = spec.context.settings.keeps_in_memory;
    if (has_pattern) return Columns::All(std::make_shared<FileForEachRow>(paths, key, spec.At(field), is_kept));
    return Columns::All(std::make_shared<RowsOfOneFile>(paths[0], key, spec.At(field), is_kept));
  };
  const auto of_samples = [&](const std::string& key) { return open("hdf5_key_data", key); };
  const Columns samples =
      params.hdf5_key_data().empty() ? JoinNamedArrays(inputs, of_samples) : of_samples(params.hdf5_key_data());
  Columns labels, responses;
  if (spec.context.wants_targets && !params.disable_labels() && !params.hdf5_key_labels().empty())
    labels = open("hdf5_key_labels", params.hdf5_key_labels());
  if (spec.context.wants_targets && !params.disable_responses() && !params.hdf5_key_responses().empty())
    responses = open("hdf5_key_responses", params.hdf5_key_responses());
  if (params.hdf5_hyperslab_labels() && labels.array) {
    if (responses.array) {
      throw Error(spec.At("hdf5_hyperslab_labels"), "a reader cannot give both a label for each point and responses")
          .Hint("set disable_responses");
    }
    responses = std::exchange(labels, {});
  } else if (responses.array && params.num_responses() != 0 &&
             params.num_responses() != CheckedProduct(responses.dims)) {
    throw responses.array->Fault(absl::StrCat("has ", DescribeDims(responses.dims),
                                              " for each sample, but num_responses is ", params.num_responses()));
  }
  std::unique_ptr<Dataset> dataset = DatasetOfArrays(spec, samples, labels, responses);
  dataset->facts.is_slow = true;
  return dataset;
}

}  // namespace weft::runtime
