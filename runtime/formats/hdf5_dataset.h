#pragma once

#include <hdf5.h>

#include <filesystem>
#include <mutex>
#include <vector>

#include "runtime/formats/entries.h"
#include "weft/error.h"

namespace weft::runtime {

// Holds the global lock on HDF5, which may not be thread-safe, and keeps the library from printing its errors.
class Hdf5Turn {
 public:
  Hdf5Turn() {
    H5Eget_auto2(H5E_DEFAULT, &printer_, &printer_data_);
    H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
  }
  Hdf5Turn(const Hdf5Turn&) = delete;
  Hdf5Turn& operator=(const Hdf5Turn&) = delete;
  ~Hdf5Turn() { H5Eset_auto2(H5E_DEFAULT, printer_, printer_data_); }

 private:
  static inline std::recursive_mutex mutex;
  std::scoped_lock<std::recursive_mutex> lock_{mutex};
  H5E_auto2_t printer_ = nullptr;
  void* printer_data_ = nullptr;
};

class Hdf5Id {
 public:
  explicit Hdf5Id(hid_t id) : id_(id) {}
  Hdf5Id(const Hdf5Id&) = delete;
  Hdf5Id& operator=(const Hdf5Id&) = delete;
  ~Hdf5Id() {
    const Hdf5Turn turn;
    if (id_ >= 0) H5Idec_ref(id_);
  }

  operator hid_t() const { return id_; }

 private:
  hid_t id_;
};

// One open dataset. Construct it while holding an `Hdf5Turn`.
class Hdf5Dataset {
 public:
  Hdf5Dataset(const std::string& path, const std::string& key, const SourcePosition& named_at);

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

 private:
  void SettleType();
  void CheckStorage(hid_t space, hid_t creation) const;
  void Read(hid_t in_memory, hid_t in_file, char* into) const;
  Error WhyNotOpen(const std::string& key) const;
  void CheckVirtualSources(const std::filesystem::path& path) const;

  std::string subject_;
  SourcePosition named_at_;
  Hdf5Id file_, dataset_;
  std::vector<int64_t> dims_;
  const EntryType* type_ = nullptr;
  hid_t native_type_ = -1;
  int64_t rows_per_chunk_ = 0;
};

}  // namespace weft::runtime
