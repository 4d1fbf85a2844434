#pragma once

#include <array>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>

#include "runtime/backends/backend.h"
#include "runtime/data/data.h"
#include "runtime/engine/batch_share.h"

namespace weft::runtime {

// How a pass over `samples` samples is cut up. The last mini-batch is short, never dropped or padded.
struct Batching {
  int64_t samples, batch_size;

  Batching(const Split& split, int64_t requested)
      : samples(std::ssize(split.indices)), batch_size(std::min(requested, samples)) {}
  int64_t steps() const { return (samples + batch_size - 1) / batch_size; }
  int64_t SizeOf(int64_t step) const { return std::min(batch_size, samples - step * batch_size); }
  int64_t last_size() const { return SizeOf(steps() - 1); }
};

// Reads this rank's part of a split's mini-batches on threads of its own, ahead of the steps, into the memory that the
// backend copies from fastest. Where reading is quick, it goes on into the next pass, so that none begins with a wait.
class BatchQueue {
 public:
  BatchQueue(const Split& split, const Batching& batching, BatchShare share, Backend& backend, int readers);

  // Begins pass number `pass` at a step, abandoning any other. If that is where it stands, it goes on, and the
  // mini-batch that it gave last is not read again.
  void Start(int64_t pass, int64_t first_step = 0);
  // Begins where another queue of the same split stands.
  void TakeOverFrom(const BatchQueue& other);
  // Waits until the next mini-batch has been read. Rethrows the reader's error.
  void Await();
  // The next mini-batch, valid until the next call. Rethrows the reader's error.
  Batch Next();

 private:
  // Samples, labels, responses and lengths.
  static constexpr size_t kFields = 4;

  // A position counts the steps of all passes.
  struct Slot {
    std::array<std::shared_ptr<std::byte>, kFields> fields;
    int64_t position = -1;  // Of the batch that it holds.
  };

  // Readers take the steps of a pass in turn. `position` is this one's first, and follows its progress. False if `stop`
  // has ended it.
  bool ReadPass(const std::stop_token& stop, int64_t pass, int64_t& position);
  // The readers of a pass share it.
  std::shared_ptr<const std::vector<int64_t>> OrderOf(int64_t pass);
  Slot& SlotOf(int64_t position) { return slots_[position % std::ssize(slots_)]; }
  SampleBuffers BuffersOf(const Slot& slot, int64_t count) const;
  bool HoldsDoubles(size_t field) const;

  const Split& split_;
  Batching batching_;
  BatchShare share_;
  std::array<int64_t, kFields> widths_{};
  int64_t reader_count_ = 1;
  std::vector<Slot> slots_;
  bool crosses_passes_;

  std::mutex order_mutex_;
  std::pair<int64_t, std::shared_ptr<const std::vector<int64_t>>> order_;  // The latest, with its pass.

  std::optional<int64_t> pass_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  int64_t next_ = 0;  // The position that `Next` gives.
  int64_t held_ = 0;  // The first position whose slot is still in use.
  std::exception_ptr failure_;
  int64_t failed_position_ = 0;  // The first that could not be read.
  std::vector<std::jthread> readers_;
};

}  // namespace weft::runtime
