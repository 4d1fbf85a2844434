#include "runtime/training/batch_queue.h"

namespace weft::runtime {

BatchQueue::BatchQueue(const Split& split, const Batching& batching, const compiler::Mesh& mesh, Backend& backend)
    : split_(split), batching_(batching), mesh_(mesh) {
  const DataDims& data = split.dataset->dims();
  const std::array fields = {data.samples, data.labels, data.responses};
  for (size_t field = 0; field < kFields; ++field) {
    if (!fields[field]) continue;
    widths_[field] = ir::ElementCount({fields[field]->begin(), fields[field]->end()});
    for (auto& slot : slots_)
      slot[field] = backend.AllocateForFeeding(widths_[field] * mesh.ShareOf(batching.batch_size));
  }
}

void BatchQueue::Start(int64_t pass) {
  if (pass_ == pass && taken_ == 0) return;
  reader_ = {};
  pass_ = pass;
  read_ = taken_ = 0;
  failure_ = nullptr;
  reader_ = std::jthread([this, pass](const std::stop_token& stop) {
    try {
      ReadPass(stop, pass);
    } catch (...) {
      const std::scoped_lock lock(mutex_);
      failure_ = std::current_exception();
      changed_.notify_all();
    }
  });
}

void BatchQueue::Await() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return read_ > taken_ || failure_; });
  if (read_ <= taken_) std::rethrow_exception(failure_);
}

Batch BatchQueue::Next() {
  Await();
  const std::scoped_lock lock(mutex_);
  const int64_t step = taken_++;
  changed_.notify_all();
  const int64_t size = batching_.SizeOf(step), share = mesh_.ShareOf(size);
  return {size, Field(step, 0, 0, share), Field(step, 1, 0, share), Field(step, 2, 0, share)};
}

void BatchQueue::ReadPass(const std::stop_token& stop, int64_t pass) {
  const std::vector<int64_t> order = split_.Order(pass);
  std::vector<int64_t> own;
  for (int64_t step = 0; step < batching_.steps(); ++step) {
    for (int64_t i = 0; i < mesh_.ShareOf(batching_.SizeOf(step)); ++i) {
      own.push_back(order[step * batching_.batch_size + i * mesh_.ranks + mesh_.rank]);
    }
  }
  const auto samples = split_.dataset->Stream(std::move(own), split_.Draw(pass), mesh_.ShareOf(batching_.batch_size));
  for (int64_t step = 0; step < batching_.steps(); ++step) {
    std::unique_lock lock(mutex_);
    // The batch that was taken last is still in use.
    if (!changed_.wait(lock, stop, [&] { return step < taken_ - 1 + kSlots; })) return;
    lock.unlock();
    for (int64_t i = 0; i < mesh_.ShareOf(batching_.SizeOf(step)); ++i) {
      if (!samples->Next({Field(step, 0, i, 1), Field(step, 1, i, 1), Field(step, 2, i, 1)}, stop)) return;
    }
    lock.lock();
    ++read_;
    changed_.notify_all();
  }
}

std::span<float> BatchQueue::Field(int64_t step, size_t field, int64_t first_sample, int64_t count) const {
  return {slots_[step % kSlots][field].get() + first_sample * widths_[field],
          static_cast<size_t>(count * widths_[field])};
}

}  // namespace weft::runtime
