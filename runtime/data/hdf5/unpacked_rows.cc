#include "runtime/data/hdf5/unpacked_rows.h"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_cat.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "base/host_memory.h"
#include "base/spelling.h"
#include "runtime/formats/bytes.h"

namespace weft::runtime {
namespace {

// From this size on, the overhead of an HDF5 call is small beside the transfer.
constexpr int64_t kLongRead = 256 << 10;

// Maps `bytes` of memory or of a file. Null on failure.
std::shared_ptr<char> MapRoom(int64_t bytes, int flags, int descriptor) {
  void* const start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, flags, descriptor, 0);
  if (start == MAP_FAILED) return nullptr;
  return {static_cast<char*>(start), [bytes](char* mapped) { munmap(mapped, bytes); }};
}

std::shared_ptr<char> RoomInMemory(int64_t bytes) {
  return MemoryShortfall(bytes) ? nullptr : MapRoom(bytes, MAP_PRIVATE | MAP_ANONYMOUS, -1);
}

std::shared_ptr<char> RoomOnDisk(int64_t bytes) {
  std::error_code ignored;
  std::string name = std::filesystem::temp_directory_path(ignored) / "weft-XXXXXX";
  const int descriptor = mkostemp(name.data(), O_CLOEXEC);
  if (descriptor < 0) return nullptr;
  const absl::Cleanup closer = [descriptor] { close(descriptor); };
  unlink(name.c_str());
  // Reserve the blocks first: writing to a mapped sparse file on a full disk raises SIGBUS.
  return posix_fallocate(descriptor, 0, bytes) == 0 ? MapRoom(bytes, MAP_SHARED, descriptor) : nullptr;
}

std::shared_ptr<char> RoomFor(const Hdf5Dataset& dataset, bool is_kept) {
  constexpr int64_t kShareOfMemory = 32;  // Several ranks and datasets share a node.
  const int64_t bytes = dataset.bytes();
  const bool is_small = is_kept || bytes <= std::max(kLargestAlwaysHeld, HostMemoryLeft() / kShareOfMemory);
  std::shared_ptr<char> room = is_small ? RoomInMemory(bytes) : RoomOnDisk(bytes);
  if (!room) room = is_small ? RoomOnDisk(bytes) : RoomInMemory(bytes);
  if (room) return room;
  throw dataset
      .Fault(absl::StrCat("unpacks to ", FormatBytes(bytes),
                          ", for which neither the memory nor the temporary folder has room"))
      .Hint("name a larger folder in TMPDIR, or store it with one sample in each chunk, or without chunks");
}

// A band is the rows that are read in one call: whole chunks, and about `kLongRead` bytes if they are small.
int64_t RowsPerBand(const Hdf5Dataset& dataset, int64_t row_bytes) {
  const int64_t chunk = std::clamp<int64_t>(dataset.rows_per_chunk(), 1, dataset.dims()[0]);
  return chunk * std::max<int64_t>(1, kLongRead / (chunk * row_bytes));
}

}  // namespace

std::unique_ptr<UnpackedRows> UnpackedRows::For(const Hdf5Dataset& dataset, bool is_kept) {
  constexpr int64_t kFewRows = 2;
  if (dataset.dims().empty() || dataset.bytes() == 0) return nullptr;
  const bool has_long_rows = dataset.bytes() / dataset.dims()[0] >= kLongRead;
  const bool is_worth_holding =
      dataset.bytes() <= (dataset.rows_per_chunk() > 0 ? HostMemoryLeft() : kLargestAlwaysHeld);
  if (!is_kept && dataset.rows_per_chunk() <= kFewRows && (has_long_rows || !is_worth_holding)) return nullptr;
  return std::make_unique<UnpackedRows>(dataset, is_kept);
}

UnpackedRows::UnpackedRows(const Hdf5Dataset& dataset, bool is_kept)
    : dataset_(dataset),
      row_bytes_(dataset.bytes() / dataset.dims()[0]),
      rows_per_band_(RowsPerBand(dataset, row_bytes_)),
      is_kept_(is_kept) {
  const int64_t bands = dataset.dims()[0] / rows_per_band_ + 1;
  if (const auto shortfall = MemoryShortfall(bands)) throw dataset.Fault(*shortfall);
  has_band_ = std::vector<std::atomic<bool>>(bands);
}

std::span<const char> UnpackedRows::Row(int64_t row) const {
  const int64_t band = row / rows_per_band_, first = band * rows_per_band_;
  if (!has_band_[band]) {
    const Hdf5Turn turn;
    if (!room_) room_ = RoomFor(dataset_, is_kept_);
    if (!has_band_[band])
      dataset_.ReadRows(first, std::min(rows_per_band_, dataset_.dims()[0] - first), room_.get() + first * row_bytes_);
    has_band_[band] = true;
  }
  return {room_.get() + row * row_bytes_, static_cast<size_t>(row_bytes_)};
}

}  // namespace weft::runtime
