#include "runtime/training/batch_queue.h"

#include <absl/strings/str_cat.h>

#include "base/host_memory.h"
#include "compiler/model/structure/request.h"
#include "runtime/comm/waiting.h"
#include "runtime/formats/data_file.h"

namespace weft::runtime {

BatchQueue::BatchQueue(const Split& split, const Batching& batching, BatchShare share, Backend& backend, int readers)
    : split_(split),
      batching_(batching),
      share_(std::move(share)),
      crosses_passes_(!split.dataset->HasWorkers() && !split.dataset->facts.is_slow) {
  // Huge samples are read ahead by only one mini-batch.
  constexpr double kMostBytesAhead = 0x1p30, kMostBytesToSpare = 0x1p25;
  const DataDims data = share_.blocks().Within(StoredDims(split.dataset->dims()));
  const std::array fields = {data.samples, data.labels, data.responses, compiler::DimsOfField(data, "lengths")};
  const int64_t count = share_.count(batching.batch_size);
  const auto size_of = [&](size_t field) -> int64_t { return HoldsDoubles(field) ? sizeof(double) : sizeof(float); };
  double bytes = 1;
  for (size_t field = 0; field < kFields; ++field) {
    if (fields[field]) widths_[field] = CheckedProduct(*fields[field]).value_or(INT64_MAX);
    bytes += static_cast<double>(widths_[field]) * static_cast<double>(count * size_of(field));
  }
  const int64_t wanted = split.dataset->HasWorkers() ? 1 : std::min<int64_t>(readers, batching.steps());
  reader_count_ = std::clamp(static_cast<int64_t>(kMostBytesAhead / bytes), int64_t{1}, wanted);
  slots_.resize(reader_count_ + (bytes > kMostBytesToSpare ? 1 : 2));
  for (size_t field = 0; field < kFields; ++field) {
    if (!fields[field]) continue;
    if (const auto shortfall = MemoryShortfall(widths_[field], std::ssize(slots_) * count * size_of(field)))
      throw Error(split.position, absl::StrCat("reading mini-batches of ", batching.batch_size, " ahead ", *shortfall));
    for (Slot& slot : slots_) slot.fields[field] = backend.AllocateForFeeding(widths_[field] * count * size_of(field));
  }
}

void BatchQueue::Start(int64_t pass, int64_t first_step) {
  const int64_t first = pass * batching_.steps() + first_step;
  const bool is_being_read = pass_ == pass || (pass_ && crosses_passes_);
  pass_ = pass;
  if (is_being_read && (first == next_ || first == held_)) {
    next_ = first;
    return;
  }
  readers_.clear();
  next_ = held_ = first;
  failure_ = nullptr;
  for (Slot& slot : slots_) slot.position = -1;
  for (int64_t reader = 0; reader < reader_count_; ++reader) {
    readers_.emplace_back([this, reader, pass, first](const std::stop_token& stop) {
      int64_t position = first + reader;
      try {
        for (int64_t own_pass = pass; ReadPass(stop, own_pass, position) && crosses_passes_;)
          position = ++own_pass * batching_.steps() + reader;
      } catch (...) {
        const std::scoped_lock lock(mutex_);
        if (failure_ && failed_position_ < position) return;
        failure_ = std::current_exception();
        failed_position_ = position;
        changed_.notify_all();
      }
    });
  }
}

void BatchQueue::TakeOverFrom(const BatchQueue& other) {
  if (other.pass_) Start(*other.pass_, other.next_ - *other.pass_ * batching_.steps());
}

void BatchQueue::Await() {
  const Waiting waiting("its data reader", Waiting::kForItself);
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return SlotOf(next_).position == next_ || (failure_ && failed_position_ <= next_); });
  if (SlotOf(next_).position != next_) std::rethrow_exception(failure_);
}

Batch BatchQueue::Next() {
  Await();
  const std::scoped_lock lock(mutex_);
  held_ = next_++;
  changed_.notify_all();
  const int64_t size = batching_.SizeOf(held_ % batching_.steps());
  const SampleBuffers all = BuffersOf(SlotOf(held_), share_.count(size));
  return {size,        all.samples,      all.labels,      all.responses,
          all.lengths, all.wide_samples, all.wide_labels, all.wide_responses};
}

bool BatchQueue::ReadPass(const std::stop_token& stop, int64_t pass, int64_t& position) {
  const int64_t start = pass * batching_.steps();
  const auto await_slot = [&] {
    std::unique_lock lock(mutex_);
    return changed_.wait(lock, stop, [&] { return position < held_ + std::ssize(slots_); }) && !stop.stop_requested();
  };
  if (position >= start + batching_.steps()) return true;
  if (!await_slot()) return false;
  const std::shared_ptr<const std::vector<int64_t>> order = OrderOf(pass);
  std::vector<int64_t> own;
  for (int64_t step = position - start; step < batching_.steps(); step += reader_count_) {
    for (const int64_t place : share_.positions(batching_.SizeOf(step)))
      own.push_back((*order)[step * batching_.batch_size + place]);
  }
  const auto samples = split_.dataset->StreamBlocks(std::move(own), split_.Draw(pass),
                                                    share_.count(batching_.batch_size), share_.blocks());
  for (; position < start + batching_.steps(); position += reader_count_) {
    if (!await_slot()) return false;
    Slot& slot = SlotOf(position);
    const int64_t share = share_.count(batching_.SizeOf(position - start));
    if (!samples->NextBatch(BuffersOf(slot, share), share, stop)) return false;
    if (const auto& file = split_.dataset->facts.file_in_use) file->CheckUnchanged();
    const std::scoped_lock lock(mutex_);
    slot.position = position;
    changed_.notify_all();
  }
  return true;
}

std::shared_ptr<const std::vector<int64_t>> BatchQueue::OrderOf(int64_t pass) {
  const std::scoped_lock lock(order_mutex_);
  if (!order_.second || (order_.first != pass && split_.shuffle))
    order_ = {pass, std::make_shared<const std::vector<int64_t>>(split_.Order(pass))};
  return order_.second;
}

SampleBuffers BatchQueue::BuffersOf(const Slot& slot, int64_t count) const {
  SampleBuffers all;
  const std::array floats = {&all.samples, &all.labels, &all.responses, &all.lengths};
  const std::array doubles = {&all.wide_samples, &all.wide_labels, &all.wide_responses};
  for (size_t field = 0; field < kFields; ++field) {
    const auto size = static_cast<size_t>(count * widths_[field]);
    if (HoldsDoubles(field)) {
      *doubles.at(field) = {reinterpret_cast<double*>(slot.fields[field].get()), size};
    } else {
      *floats[field] = {reinterpret_cast<float*>(slot.fields[field].get()), size};
    }
  }
  return all;
}

// Class numbers and lengths are exact as floats.
bool BatchQueue::HoldsDoubles(size_t field) const {
  constexpr size_t kLabels = 1, kLengths = 3;
  return split_.is_float64 && field != kLengths && (field != kLabels || !split_.dataset->dims().integer_labels);
}

}  // namespace weft::runtime
