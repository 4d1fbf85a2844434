#pragma once

#include <atomic>
#include <memory>

#include "runtime/formats/hdf5_dataset.h"

namespace weft::runtime {

// A dataset's rows, each of whose chunks is unpacked once, when it is first needed. They lie in memory, or if they are
// large in a temporary file, which the system keeps in memory as far as that goes. Safe to use from several threads.
class UnpackedRows {
 public:
  // Null where reading each row from the file is about as fast.
  static std::unique_ptr<UnpackedRows> For(const Hdf5Dataset& dataset, bool is_kept);

  UnpackedRows(const Hdf5Dataset& dataset, bool is_kept);

  std::span<const char> Row(int64_t row) const;

 private:
  const Hdf5Dataset& dataset_;
  int64_t row_bytes_, rows_per_band_;
  mutable std::vector<std::atomic<bool>> has_band_;
  mutable std::shared_ptr<char> room_;  // Allocated on the first read.
  bool is_kept_;
};

}  // namespace weft::runtime
