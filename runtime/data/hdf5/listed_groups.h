#pragma once

#include <array>

#include "runtime/data/sample_list.h"
#include "runtime/formats/hdf5_dataset.h"

namespace weft::runtime {

// The samples of a sample list, each a group of an HDF5 file. Files are opened as they are needed, and few stay open.
class ListedGroups {
 public:
  struct Group {
    std::shared_ptr<const Hdf5File> file;
    std::string name;

    Hdf5Dataset Open(const std::string& key, const SourcePosition& named_at) const {
      return {file, name + "/" + key, named_at};
    }
  };

  // Checks that all files exist, and that the first samples do. Every sample has something at the path `landmark`,
  // which tells how deep in a file they lie if the list does not name them.
  ListedGroups(const ReaderSpec& spec, std::string landmark);

  const SampleList& list() const { return list_; }
  // The caller holds an `Hdf5Turn`.
  Group Open(int64_t sample) const;
  void CheckUnchanged(int64_t sample) const;

  std::string NameOf(int64_t sample) const;
  // An error at the sample's line of the list.
  Error Fault(int64_t sample, const std::string& predicate) const;

 private:
  static constexpr size_t kOpenFiles = 16;

  void CheckFirstSamples() const;
  const std::shared_ptr<const Hdf5File>& FileAt(size_t number) const;
  std::string GroupOf(int64_t sample) const;
  std::vector<std::string> AllSamplesIn(size_t number) const;
  std::vector<std::string> UsedSamplesIn(size_t number) const;

  SampleList list_;
  std::string landmark_;
  std::vector<FileStamp> stamps_;
  // These are guarded by `Hdf5Turn`.
  mutable std::array<std::pair<size_t, std::shared_ptr<const Hdf5File>>, kOpenFiles> open_;
  mutable std::vector<std::vector<std::string>> names_;  // Of an exclusion list's files, once they have been opened.
};

}  // namespace weft::runtime
