#pragma once

#include <array>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>

#include "runtime/backends/backend.h"
#include "runtime/data/data.h"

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
// backend copies from fastest.
class BatchQueue {
 public:
  BatchQueue(const Split& split, const Batching& batching, const compiler::Mesh& mesh, Backend& backend, int readers);

  // Begins pass number `pass` at a step, abandoning any other. If that is where it stands, it goes on.
  void Start(int64_t pass, int64_t first_step = 0);
  // Waits until the next mini-batch has been read. Rethrows the reader's error.
  void Await();
  // The next mini-batch, valid until the next call. Rethrows the reader's error.
  Batch Next();

 private:
  // Samples, labels, responses and lengths.
  static constexpr size_t kFields = 4;

  struct Slot {
    std::array<std::shared_ptr<float>, kFields> fields;
    int64_t step = -1;  // The step whose batch it holds.
  };

  // Readers take the steps in turn. `step` is this one's first, and follows its progress.
  void ReadSteps(const std::stop_token& stop, const std::vector<int64_t>& order, int64_t pass, int64_t& step);
  Slot& SlotOf(int64_t step) { return slots_[step % std::ssize(slots_)]; }
  std::span<float> Field(int64_t step, size_t field, int64_t first_sample, int64_t count);

  const Split& split_;
  Batching batching_;
  compiler::Mesh mesh_;
  std::array<int64_t, kFields> widths_{};
  int64_t reader_count_;
  std::vector<Slot> slots_;

  std::optional<int64_t> pass_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  int64_t taken_ = 0;  // The number of steps taken by `Next`.
  std::exception_ptr failure_;
  int64_t failed_step_ = 0;  // The first step that could not be read.
  std::vector<std::jthread> readers_;
};

}  // namespace weft::runtime
