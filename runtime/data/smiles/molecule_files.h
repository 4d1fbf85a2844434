#pragma once

#include "runtime/data/sample_list.h"

namespace weft::runtime {

// A text file with a molecule at the start of each line, and the binary file of those lines' offsets.
class MoleculeFile {
 public:
  // Throws `Error` unless there are `size` offsets.
  MoleculeFile(const std::string& path, const std::string& offsets_path, int64_t size, SourcePosition named_at);

  int64_t size() const { return size_; }
  // Throws `Error` if the offsets do not fit the text.
  std::string Read(int64_t id) const;

 private:
  OpenFile text_, offsets_;
  int64_t size_;
  SourcePosition named_at_;
};

// One for each file of the list, with the offsets that the reader's metadata_filename names for it.
std::vector<std::unique_ptr<const MoleculeFile>> OpenMoleculeFiles(const ReaderSpec& spec, const SampleList& list);

}  // namespace weft::runtime
