// Row i of several files, side by side, with the labels or the responses in a file of their own.

#include <absl/strings/str_cat.h>

#include "base/spelling.h"
#include "runtime/data/array_dataset.h"
#include "runtime/data/merged/parts.h"

namespace weft::runtime {
namespace {

class JoinedRows final : public Array {
 public:
  explicit JoinedRows(std::vector<Part> parts) : parts_(std::move(parts)), dims_{parts_[0].data->size(), 0} {
    for (const Part& part : parts_) {
      if (part.data->size() != dims_[0])
        throw part.Fault(absl::StrCat("has ", Counted(part.data->size(), "row"), ", but ", Quoted(parts_[0].path),
                                      " has ", dims_[0]));
      dims_[1] += EntryCount(part.data->dims().samples);
      if (part.data->facts.has_doubles) type_ = EntryType::Of("f8");
    }
  }

  const std::vector<int64_t>& dims() const override { return dims_; }
  const EntryType& type() const override { return *type_; }
  Error Fault(const std::string& predicate) const override { return parts_[0].Fault(predicate); }
  void ReadRow(int64_t row, int64_t first, std::span<float> into) const override {
    Read(row, first, into, &SampleBuffers::samples);
  }
  void ReadRow(int64_t row, int64_t first, std::span<double> into) const override {
    Read(row, first, into, &SampleBuffers::wide_samples);
  }

 private:
  template <class Number>
  void Read(int64_t row, int64_t first, std::span<Number> into, std::span<Number> SampleBuffers::* field) const {
    std::vector<Number> whole(std::ssize(into) == dims_[1] ? 0 : dims_[1]);
    std::span<Number> rest = whole.empty() ? into : std::span(whole);
    for (const Part& part : parts_) {
      SampleBuffers buffers;
      buffers.*field = rest.first(EntryCount(part.data->dims().samples));
      part.Read(row, buffers);
      rest = rest.subspan((buffers.*field).size());
    }
    if (!whole.empty()) std::copy_n(whole.begin() + first, into.size(), into.begin());
  }

  std::vector<Part> parts_;
  std::vector<int64_t> dims_;
  const EntryType* type_ = EntryType::Of("f4");
};

// None unless all the files have headers.
std::vector<std::string> JoinedNames(const ReaderSpec& spec, const std::vector<Part>& parts) {
  std::vector<std::string> names;
  const compiler::Preprocessing* first = spec.context.first;
  for (const Part& part : parts) {
    if (part.data->facts.features.empty()) return {};
    for (const std::string& name : part.data->facts.features) {
      if (first != nullptr && names.size() < first->features.size() && name != first->features[names.size()]) {
        throw part.Fault(absl::StrCat("has the column ", Quoted(name), " where the training data has ",
                                      Quoted(first->features[names.size()])));
      }
      names.push_back(name);
    }
  }
  return names;
}

// The first column of label_filename, if the reader gives it.
Columns MergedTargets(const ReaderSpec& spec, PartOpener opener) {
  const lbann_data::Reader& params = spec.params;
  if (params.label_filename().empty()) return {};
  const SourcePosition at = spec.At("label_filename");
  for (const std::string& path : opener.paths()) {
    if (std::error_code ignored; std::filesystem::equivalent(path, params.label_filename(), ignored))
      throw Error(spec.At("data_file_pattern"), "the pattern also matches the label_filename, " + Quoted(path));
  }
  if (params.disable_labels() && params.disable_responses()) {
    spec.Notice(at, "label_filename is not read, since both labels and responses are disabled");
    return {};
  }
  if (!params.disable_labels() && !params.disable_responses())
    throw Error(at, "the first column of label_filename cannot be both the label and the response")
        .Hint("set disable_labels or disable_responses");
  if (params.format() == "numpy_npz") throw Error(at, "label_filename needs the format csv or numpy");
  if (!spec.context.wants_targets) return {};
  opener.params.clear_skip_rows();
  opener.params.clear_skip_cols();
  const auto array =
      std::make_shared<JoinedRows>(std::vector{opener.Open(params.label_filename(), "label_filename", nullptr)});
  if (array->dims()[1] > 1)
    spec.Notice(at, absl::StrCat("only the first of the ", array->dims()[1], " columns of label_filename is used"));
  return {array, 0, {1}};
}

}  // namespace

std::unique_ptr<Dataset> OpenMergedFeatures(const ReaderSpec& spec) {
  PartOpener opener(spec);
  opener.params.set_disable_labels(true);
  opener.params.set_disable_responses(true);
  const Columns targets = MergedTargets(spec, opener);
  std::vector<Part> parts;
  for (const std::string& path : opener.paths()) parts.push_back(opener.Open(path, "data_file_pattern", nullptr));
  std::vector<std::string> names = JoinedNames(spec, parts);
  const bool has_labels = !spec.params.disable_labels();
  std::unique_ptr<Dataset> dataset =
      DatasetOfArrays(spec, Columns::All(std::make_shared<JoinedRows>(std::move(parts))),
                      has_labels ? targets : Columns(), has_labels ? Columns() : targets);
  dataset->facts.features = std::move(names);
  if (targets.array) dataset->facts.files["label_filename"] = spec.params.label_filename();
  opener.AddFiles(dataset->facts);
  if (spec.params.format() == "csv" && spec.context.first == nullptr)
    spec.Notice(spec.At("data_file_pattern"), "the last column of each file is a feature too, although LBANN drops it");
  return dataset;
}

}  // namespace weft::runtime
