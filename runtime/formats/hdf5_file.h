#pragma once

#include <hdf5.h>

#include <filesystem>
#include <mutex>
#include <vector>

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

// Negative if the file cannot be opened.
hid_t OpenHdf5File(const std::string& path);

// One open file. Construct and use it while holding an `Hdf5Turn`.
class Hdf5File {
 public:
  Hdf5File(std::string path, const SourcePosition& named_at);

  const std::string& path() const { return path_; }
  hid_t id() const { return id_; }

  // Whether a group or a dataset has this path.
  bool Has(const std::string& key) const { return Hdf5Id(H5Oopen(id_, key.c_str(), H5P_DEFAULT)) >= 0; }
  // In the order of their creation if the group records it, and otherwise by name. None if there is no such group.
  std::vector<std::string> Members(const std::string& group) const;
  // A hint for a path that does not exist.
  std::string SuggestKey(const std::string& key) const;

 private:
  std::string path_;
  Hdf5Id id_;
};

}  // namespace weft::runtime
