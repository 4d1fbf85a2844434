#include "runtime/backends/backend.h"

#include <algorithm>

#include "runtime/backends/devices.h"
#include "runtime/comm/cores.h"

namespace weft::runtime {

void Backend::WriteFront(const Variable& variable, std::span<const float> values) {
  std::vector<double> all = Read(variable);
  std::ranges::copy(values, all.begin());
  Write(variable, all);
}

void Backend::ReadFront(const Variable& variable, std::span<float> values) {
  std::ranges::transform(std::span<const double>(Read(variable)).first(values.size()), values.begin(),
                         [](double value) { return static_cast<float>(value); });
}

void Backend::Feed(const Variable& variable, std::span<const float> values) {
  if (variable.type.dtype == ir::DType::kF32) return FeedBytes(variable, std::as_bytes(values));
  const std::vector<double> widened(values.begin(), values.end());
  FeedBytes(variable, std::as_bytes(std::span(widened)));
  AwaitFeeds();
}

void Backend::Feed(const Variable& variable, std::span<const double> values) {
  if (variable.type.dtype == ir::DType::kF64) return FeedBytes(variable, std::as_bytes(values));
  const std::vector<float> rounded(values.begin(), values.end());
  FeedBytes(variable, std::as_bytes(std::span(rounded)));
  AwaitFeeds();
}

std::shared_ptr<std::byte> Backend::AllocateForFeeding(int64_t bytes) {
  const auto storage = std::make_shared<std::vector<std::byte>>(bytes);
  return {storage, storage->data()};
}

namespace {

// Collective. `auto` falls back to the CPU only if some rank has no GPU.
bool RunsOnCuda(Device device, const Communicator& communicator) {
  if (device == Device::kCpu) return false;
  const std::optional<std::string> own = WhyNoCuda();
  communicator.Agree([&] {
    if (own && device == Device::kCuda) throw Error({}, "cannot run on cuda: " + *own).Hint("use --device=cpu");
    if (own && HasNvidiaGpu())
      throw Error({}, "this machine has a GPU, but weft cannot use it: " + *own).Hint("--device=cpu runs without it");
  });
  return !communicator.Any(own.has_value(), "the allreduce that chooses the device");
}

}  // namespace

std::unique_ptr<Backend> MakeBackend(const RunOptions& options, const Communicator& communicator,
                                     Verification verification) {
  if (options.device == Device::kReference) return MakeReferenceBackend(communicator);
  const int default_threads = DefaultThreadCount(communicator);
  const int threads = std::max(1, options.threads.value_or(default_threads));
  if (RunsOnCuda(options.device, communicator)) return MakeCudaBackend(options, threads, communicator, verification);
  return MakeCpuBackend(threads, options.precision.value_or(Precision::kFp32), communicator);
}

}  // namespace weft::runtime
