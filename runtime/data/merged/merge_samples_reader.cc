// The samples of several files, one file after another.

#include <absl/container/flat_hash_map.h>
#include <absl/strings/str_cat.h>

#include "base/spelling.h"
#include "runtime/data/classes.h"
#include "runtime/data/merged/parts.h"

namespace weft::runtime {
namespace {

class AppendedParts final : public Dataset {
 public:
  explicit AppendedParts(const ReaderSpec& spec) {
    const lbann_data::CsvColumns& columns = spec.params.columns();
    if (!columns.series().empty() || columns.window() != 0)
      throw Error(spec.At("columns"), "merge_samples does not support a series or a window")
          .Hint("join the files, and use the csv reader");
    PartOpener opener(spec);
    // A file may lack some classes, so each numbers its own, and `NumberLabels` then joins them.
    const bool has_labels = spec.context.wants_targets && !spec.params.disable_labels() &&
                            (!spec.params.has_columns() || !columns.label().empty());
    opener.params.set_integer_labels(has_labels);
    if (has_labels && spec.params.format() != "csv") opener.params.set_num_labels(kMostIntegerLabels);
    std::optional<compiler::Preprocessing> first;
    if (spec.context.first != nullptr) (first = *spec.context.first)->dims.labels.reset();

    for (const std::string& path : opener.paths()) {
      const Part& part = parts_.emplace_back(opener.Open(path, "data_file_pattern", first ? &*first : nullptr));
      if (parts_.size() == 1) TakeLayout(*part.data);
      if (!first) first = {.dims = dims_, .features = facts.features, .responses = facts.responses};
      CheckLayout(part);
      facts.has_doubles = facts.has_doubles || part.data->facts.has_doubles;
      starts_.push_back(starts_.back() + part.data->size());
    }
    if (has_labels) NumberLabels(spec);
    opener.AddFiles(facts);
  }

  int64_t size() const override { return starts_.back(); }

  void Read(int64_t index, uint64_t /*draw*/, const SampleBuffers& into) const override {
    const size_t part = std::ranges::upper_bound(starts_, index) - starts_.begin() - 1;
    SampleBuffers unlabelled = into;
    unlabelled.labels = {};
    parts_[part].Read(index - starts_[part], unlabelled);
    if (dims_.labels) WriteLabel(labels_[index], dims_, into.labels);
  }

 private:
  void TakeLayout(const Dataset& first) {
    dims_ = {.samples = first.dims().samples, .responses = first.dims().responses};
    facts.features = first.facts.features;
    facts.responses = first.facts.responses;
    facts.has_features_last = first.facts.has_features_last;
  }

  void CheckLayout(const Part& part) const {
    for (const auto& [name, field] : kDataFields) {
      const auto &own = part.data->dims().*field, &fixed = dims_.*field;
      if (field == &DataDims::labels || own == fixed) continue;
      throw part.Fault(absl::StrCat("has ", name, " of dims ", DescribeDims(own.value()), ", but ",
                                    Quoted(parts_[0].path), " has ", DescribeDims(fixed.value())));
    }
  }

  void NumberLabels(const ReaderSpec& spec) {
    absl::flat_hash_map<std::string, int32_t> number_of;
    std::vector<std::string> names;
    std::vector<const Part*> first_with;
    for (const Part& part : parts_) {
      const std::vector<std::string>& classes = part.data->facts.classes;
      for (int64_t index = 0; index < part.data->size(); ++index) {
        float label = 0;
        part.data->Read(index, 0, {.labels = {&label, 1}});
        const auto own = static_cast<size_t>(label);
        const auto [entry, is_new] =
            number_of.try_emplace(classes.empty() ? absl::StrCat(own) : classes[own], names.size());
        if (is_new) names.push_back(entry->first), first_with.push_back(&part);
        labels_.push_back(entry->second);
      }
    }
    Classes classes = NumberClasses(
        spec, names,
        [&](size_t name) {
          return absl::StrCat("the label ", Quoted(names[name]), " in ", Quoted(first_with[name]->path));
        },
        [&](const std::string& predicate) { return Error(spec.At("data_file_pattern"), "the data " + predicate); });
    for (int32_t& label : labels_) label = static_cast<int32_t>(classes.numbers[label]);
    dims_.labels = std::vector{classes.count};
    dims_.integer_labels = spec.params.integer_labels();
    facts.classes = std::move(classes.names);
  }

  std::vector<Part> parts_;
  std::vector<int64_t> starts_ = {0};  // Of each part, and then the end of the last.
  std::vector<int32_t> labels_;
};

}  // namespace

std::unique_ptr<Dataset> OpenMergedSamples(const ReaderSpec& spec) { return std::make_unique<AppendedParts>(spec); }

}  // namespace weft::runtime
