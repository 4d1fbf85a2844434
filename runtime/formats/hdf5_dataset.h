#pragma once

#include <memory>
#include <vector>

#include "runtime/formats/entries.h"
#include "runtime/formats/hdf5_file.h"

namespace weft::runtime {

// One open dataset. Construct it while holding an `Hdf5Turn`.
class Hdf5Dataset {
 public:
  Hdf5Dataset(std::shared_ptr<const Hdf5File> file, const std::string& key, SourcePosition named_at);
  Hdf5Dataset(const std::string& path, const std::string& key, const SourcePosition& named_at)
      : Hdf5Dataset(std::make_shared<Hdf5File>(path, named_at), key, named_at) {}

  const std::vector<int64_t>& dims() const { return dims_; }
  // The decodable type that is nearest to the stored one.
  const EntryType& type() const { return *type_; }
  int64_t bytes() const;
  // The rows in each chunk, which HDF5 unpacks as a whole; 0 if any row can be read on its own.
  int64_t rows_per_chunk() const { return rows_per_chunk_; }
  Error Fault(const std::string& predicate) const { return Error(named_at_, subject_ + " " + predicate); }

  // As entries of `type`, in row-major order.
  void ReadAll(char* into) const { Read(H5S_ALL, H5S_ALL, into); }
  void ReadRows(int64_t first, int64_t count, char* into) const;
  void ReadBox(const std::vector<int64_t>& start, const std::vector<int64_t>& size, char* into) const;

 private:
  void SettleType();
  void CheckStorage(hid_t space, hid_t creation) const;
  void Read(hid_t in_memory, hid_t in_file, char* into) const;
  Error WhyNotOpen(const std::string& key) const;
  void CheckVirtualSources(const std::filesystem::path& path) const;

  std::string subject_;
  SourcePosition named_at_;
  std::shared_ptr<const Hdf5File> file_;
  Hdf5Id dataset_;
  std::vector<int64_t> dims_;
  const EntryType* type_ = nullptr;
  hid_t native_type_ = -1;
  int64_t rows_per_chunk_ = 0;
};

}  // namespace weft::runtime
