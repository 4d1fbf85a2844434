#include "runtime/training/batch_queue.h"

#include <absl/strings/str_cat.h>

#include <future>

#include "base/host_memory.h"
#include "compiler/model/structure/request.h"
#include "runtime/comm/waiting.h"
#include "runtime/formats/data_file.h"

namespace weft::runtime {

BatchQueue::BatchQueue(const Split& split, const Batching& batching, const compiler::Mesh& mesh, Backend& backend,
                       int readers)
    : split_(split),
      batching_(batching),
      mesh_(mesh),
      reader_count_(split.dataset->HasWorkers() ? 1 : std::min<int64_t>(readers, batching.steps())),
      slots_(reader_count_ + 2) {
  const DataDims data = StoredDims(split.dataset->dims());
  const std::array fields = {data.samples, data.labels, data.responses, compiler::DimsOfField(data, "lengths")};
  for (size_t field = 0; field < kFields; ++field) {
    if (!fields[field]) continue;
    widths_[field] = CheckedProduct(*fields[field]).value_or(INT64_MAX);
    const int64_t held = std::ssize(slots_) * mesh.ShareOf(batching.batch_size);
    if (const auto shortfall = MemoryShortfall(widths_[field], held * int64_t{sizeof(float)}))
      throw Error(split.position, absl::StrCat("reading mini-batches of ", batching.batch_size, " ahead ", *shortfall));
    for (Slot& slot : slots_)
      slot.fields[field] = backend.AllocateForFeeding(widths_[field] * mesh.ShareOf(batching.batch_size));
  }
}

void BatchQueue::Start(int64_t pass, int64_t first_step) {
  if (pass_ == pass && taken_ == first_step) return;
  readers_.clear();
  pass_ = pass;
  taken_ = first_step;
  failure_ = nullptr;
  for (Slot& slot : slots_) slot.step = -1;
  const auto order = std::async(std::launch::deferred, [this, pass] { return split_.Order(pass); }).share();
  for (int64_t reader = 0; reader < reader_count_; ++reader) {
    readers_.emplace_back([this, order, pass, first = first_step + reader](const std::stop_token& stop) {
      int64_t step = first;
      try {
        ReadSteps(stop, order.get(), pass, step);
      } catch (...) {
        const std::scoped_lock lock(mutex_);
        if (failure_ && failed_step_ < step) return;
        failure_ = std::current_exception();
        failed_step_ = step;
        changed_.notify_all();
      }
    });
  }
}

void BatchQueue::Await() {
  const Waiting waiting("its data reader", Waiting::kForItself);
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return SlotOf(taken_).step == taken_ || (failure_ && failed_step_ <= taken_); });
  if (SlotOf(taken_).step != taken_) std::rethrow_exception(failure_);
}

Batch BatchQueue::Next() {
  Await();
  const std::scoped_lock lock(mutex_);
  const int64_t step = taken_++;
  changed_.notify_all();
  const int64_t size = batching_.SizeOf(step), share = mesh_.ShareOf(size);
  return {size, Field(step, 0, 0, share), Field(step, 1, 0, share), Field(step, 2, 0, share), Field(step, 3, 0, share)};
}

void BatchQueue::ReadSteps(const std::stop_token& stop, const std::vector<int64_t>& order, int64_t pass,
                           int64_t& step) {
  std::vector<int64_t> own;
  for (int64_t later = step; later < batching_.steps(); later += reader_count_) {
    for (int64_t i = 0; i < mesh_.ShareOf(batching_.SizeOf(later)); ++i) {
      own.push_back(order[later * batching_.batch_size + i * mesh_.ranks + mesh_.rank]);
    }
  }
  const auto samples = split_.dataset->Stream(std::move(own), split_.Draw(pass), mesh_.ShareOf(batching_.batch_size));
  for (; step < batching_.steps(); step += reader_count_) {
    std::unique_lock lock(mutex_);
    // Wait for a free slot. The slot of the batch that was taken last is still in use.
    if (!changed_.wait(lock, stop, [&] { return step < taken_ - 1 + std::ssize(slots_); })) return;
    lock.unlock();
    for (int64_t i = 0; i < mesh_.ShareOf(batching_.SizeOf(step)); ++i) {
      if (!samples->Next({Field(step, 0, i, 1), Field(step, 1, i, 1), Field(step, 2, i, 1), Field(step, 3, i, 1)},
                         stop))
        return;
    }
    if (const auto& file = split_.dataset->facts.file_in_use) file->CheckUnchanged();
    lock.lock();
    SlotOf(step).step = step;
    changed_.notify_all();
  }
}

std::span<float> BatchQueue::Field(int64_t step, size_t field, int64_t first_sample, int64_t count) {
  return {SlotOf(step).fields[field].get() + first_sample * widths_[field],
          static_cast<size_t>(count * widths_[field])};
}

}  // namespace weft::runtime
