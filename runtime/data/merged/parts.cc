#include "runtime/data/merged/parts.h"

#include <absl/strings/str_cat.h>

#include "base/spelling.h"
#include "proto/reflection.h"
#include "runtime/data/file_pattern.h"
#include "runtime/data/prepared.h"

namespace weft::runtime {

void Part::Read(int64_t index, const SampleBuffers& into) const {
  data->Read(index, 0, into);
  if (data->facts.file_in_use) data->facts.file_in_use->CheckUnchanged();
}

Error Part::Fault(const std::string& predicate) const {
  return Error(named_at, absl::StrCat("the data file ", Quoted(path), " ", predicate));
}

PartOpener::PartOpener(const ReaderSpec& whole) : params(whole.params), whole_(whole) {
  const std::vector<std::string> formats = {"csv", "numpy", "numpy_npz"};
  if (params.format().empty()) throw whole.Needs("format").Hint(SuggestName("", formats));
  if (std::ranges::count(formats, params.format()) == 0) {
    throw Error(whole.At("format"), "weft cannot merge files of the format " + Quoted(params.format()))
        .Hint(SuggestName(params.format(), formats));
  }
  paths_ = FilesMatching(whole);
  params.set_name(params.format());
  params.clear_format();
  params.clear_data_file_pattern();
  params.clear_data_filedir();
  params.clear_label_filename();
  params.clear_transforms();
  params.clear_num_labels();
  params.clear_integer_labels();
}

Part PartOpener::Open(const std::string& path, const char* field, const compiler::Preprocessing* first) const {
  lbann_data::Reader own = params;
  own.set_data_filename(path);
  proto::SourceMap sources;
  sources.SetDefault(whole_.At());
  for (const proto::Field* set : proto::SetFields(own)) {
    const std::string name(set->name());
    sources.RecordField(own, set->number(), 0, whole_.At(name == "data_filename" ? field : name));
  }
  ReaderContext context = whole_.context;
  context.first = first;
  context.is_merged = true;
  context.merged_files = std::ssize(paths_);
  const ReaderSpec spec = {own, sources, context};
  OpenedReader opened = OpenReader(spec);
  whole_.context.notices = std::move(context.notices);
  return {path, whole_.At(field), Prepared(opened.raw, spec, {.of_samples = std::move(opened.steps)})};
}

void PartOpener::AddFiles(DataFacts& facts) const {
  // Beyond those, a restart compares a few samples, as it does for every slow reader.
  constexpr size_t kMostFilesSummed = 8;
  for (size_t i = 0; i < std::min(paths_.size(), kMostFilesSummed); ++i)
    facts.files[absl::StrCat("data_file_pattern ", i)] = paths_[i];
  facts.is_slow = true;
}

}  // namespace weft::runtime
