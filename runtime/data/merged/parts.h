#pragma once

#include "runtime/data/reader.h"

// The files of merge_features and merge_samples, each of which is read by the reader that `format` names.
namespace weft::runtime {

struct Part {
  std::string path;
  SourcePosition named_at;
  std::shared_ptr<const Dataset> data;  // Fills either kind of buffer.

  void Read(int64_t index, const SampleBuffers& into) const;
  Error Fault(const std::string& predicate) const;
};

class PartOpener {
 public:
  explicit PartOpener(const ReaderSpec& whole);

  const std::vector<std::string>& paths() const { return paths_; }
  // `field` names the file in the whole reader. The part has the names and the dims of `first`, if there is one.
  Part Open(const std::string& path, const char* field, const compiler::Preprocessing* first) const;
  // Lets a restart notice other content.
  void AddFiles(DataFacts& facts) const;

  // What the files are read with: at first, all the whole reader's fields that bear on reading one.
  lbann_data::Reader params;

 private:
  const ReaderSpec& whole_;
  std::vector<std::string> paths_;
};

}  // namespace weft::runtime
