#include "tests/simulated_gpu/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <mutex>
#include <vector>

#include "tests/simulated_gpu/settings.h"
#include "tests/simulated_gpu/streams.h"

namespace weft::simulated_gpu {
namespace {

constexpr size_t kAllocationAlignment = 256;
constexpr int kPoison = 0xFF;  // A NaN in every floating-point type.

size_t RoundUp(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }

// An allocation ends as near to the second of two guards as its alignment allows.
struct Mapping {
  static constexpr size_t kGuard = 1 << 16;
  size_t padded, accessible;

  explicit Mapping(size_t bytes)
      : padded(RoundUp(bytes, kAllocationAlignment)), accessible(RoundUp(padded, getpagesize())) {}
  size_t size() const { return accessible + 2 * kGuard; }
  size_t offset() const { return kGuard + accessible - padded; }
};

struct Heap {
  std::mutex mutex;
  std::map<const void*, Allocation> allocations;
  size_t device_bytes = 0;
};

// Never destroyed, because streams may still be at work when the process exits.
Heap& TheHeap() {
  static auto* heap = new Heap;
  return *heap;
}

cudaError_t Allocate(void** address, size_t bytes, bool is_pinned_host) {
  if (const cudaError_t error = CheckUnsafeCall(); error != cudaSuccess) return error;
  *address = nullptr;
  if (bytes == 0) return cudaSuccess;
  Heap& heap = TheHeap();
  const std::scoped_lock lock(heap.mutex);
  if (!is_pinned_host && (bytes > MemoryLimit() || heap.device_bytes + bytes > MemoryLimit()))
    return cudaErrorMemoryAllocation;
  const Mapping mapping(bytes);
  auto* base = static_cast<std::byte*>(mmap(nullptr, mapping.size(), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  if (base == MAP_FAILED) return cudaErrorMemoryAllocation;
  if (mprotect(base + Mapping::kGuard, mapping.accessible, PROT_READ | PROT_WRITE) != 0) {
    munmap(base, mapping.size());
    return cudaErrorMemoryAllocation;
  }
  std::memset(base + Mapping::kGuard, kPoison, mapping.accessible);
  std::byte* begin = base + mapping.offset();
  heap.allocations[begin] = {begin, begin + bytes, is_pinned_host};
  if (!is_pinned_host) heap.device_bytes += bytes;
  *address = begin;
  return cudaSuccess;
}

cudaError_t Free(void* address, bool is_pinned_host) {
  if (address == nullptr) return cudaSuccess;
  if (const cudaError_t error = CheckUnsafeCall(); error != cudaSuccess) return error;
  if (const cudaError_t error = AwaitAllStreams(); error != cudaSuccess) return error;
  Heap& heap = TheHeap();
  const std::scoped_lock lock(heap.mutex);
  const auto found = heap.allocations.find(address);
  if (found == heap.allocations.end() || found->second.is_pinned_host != is_pinned_host)
    return Refuse(cudaErrorInvalidValue, "memory is freed that was not allocated in that way");
  const size_t bytes = found->second.end - found->second.begin;
  const Mapping mapping(bytes);
  munmap(found->second.begin - mapping.offset(), mapping.size());
  if (!is_pinned_host) heap.device_bytes -= bytes;
  heap.allocations.erase(found);
  return cudaSuccess;
}

// One end of a copy.
struct CopyEnd {
  const void* address;
  std::optional<Allocation> allocation = AllocationAt(address);

  bool IsPageable() const { return !allocation; }
  bool IsOnDevice() const { return allocation && !allocation->is_pinned_host; }
  bool Fits(size_t bytes) const { return allocation ? allocation->Holds(address, bytes) : address != nullptr; }
  // A graph can outlive the memory that it copies.
  void RequireStillThere(size_t bytes) const {
    if (allocation) RequireOnDevice("a copy's memory", address, bytes);
  }
};

cudaError_t EnqueueCopy(void* destination, const void* source, size_t bytes, cudaMemcpyKind kind, cudaStream_t stream) {
  if (bytes == 0) return cudaSuccess;
  const CopyEnd to{destination}, from{source};
  if (!to.Fits(bytes) || !from.Fits(bytes))
    return Refuse(cudaErrorInvalidValue, "a copy of " + std::to_string(bytes) + " bytes leaves its allocation");
  if (kind != cudaMemcpyDefault &&
      (to.IsOnDevice() != (kind == cudaMemcpyHostToDevice || kind == cudaMemcpyDeviceToDevice) ||
       from.IsOnDevice() != (kind == cudaMemcpyDeviceToHost || kind == cudaMemcpyDeviceToDevice)))
    return Refuse(cudaErrorInvalidValue, "a copy's direction does not match its addresses");

  // CUDA stages pageable memory before it returns, and waits for a copy into it. A graph does neither.
  const bool is_captured = IsCapturing(stream);
  std::vector<std::byte> staged;
  if (from.IsPageable() && !is_captured)
    staged.assign(static_cast<const std::byte*>(source), static_cast<const std::byte*>(source) + bytes);
  const cudaError_t error = Enqueue(stream, {.run = [=, staged = std::move(staged)] {
                                      to.RequireStillThere(bytes);
                                      from.RequireStillThere(bytes);
                                      std::memmove(destination, staged.empty() ? source : staged.data(), bytes);
                                    }});
  return error == cudaSuccess && to.IsPageable() && !is_captured ? cudaStreamSynchronize(stream) : error;
}

}  // namespace

bool Allocation::WasOverrun() const {
  return std::any_of(end, begin + Mapping(end - begin).padded, [](std::byte b) { return b != std::byte{kPoison}; });
}

std::optional<Allocation> AllocationAt(const void* address) {
  Heap& heap = TheHeap();
  const std::scoped_lock lock(heap.mutex);
  const auto after = heap.allocations.upper_bound(address);
  if (after == heap.allocations.begin() || !std::prev(after)->second.Holds(address, 0)) return std::nullopt;
  return std::prev(after)->second;
}

void RequireOnDevice(std::string_view what, const void* address, size_t bytes, size_t alignment) {
  if (bytes == 0) return;
  if (const std::optional<Allocation> allocation = AllocationAt(address);
      !allocation || !allocation->Holds(address, bytes)) {
    throw DeviceFault{cudaErrorIllegalAddress,
                      std::string(what) + ", of " + std::to_string(bytes) + " bytes, is not inside one allocation"};
  }
  if (reinterpret_cast<uintptr_t>(address) % alignment != 0) {
    throw DeviceFault{cudaErrorMisalignedAddress,
                      std::string(what) + " is not aligned to " + std::to_string(alignment) + " bytes"};
  }
}

void PoisonWorkspace(void* workspace, size_t bytes, size_t alignment) {
  // Filling tens of megabytes for each small product would take most of a run, so a large one gets stripes.
  constexpr size_t kWhole = 1 << 18, kStripes = 1 << 10, kStripe = 64;
  if (bytes == 0) return;
  RequireOnDevice("a library's workspace", workspace, bytes, alignment);
  auto* begin = static_cast<std::byte*>(workspace);
  std::memset(begin, kPoison, std::min(bytes, kWhole));
  if (bytes <= kWhole) return;
  for (size_t i = 1; i <= kStripes; ++i) std::memset(begin + bytes * i / kStripes - kStripe, kPoison, kStripe);
}

extern "C" {

cudaError_t cudaMalloc(void** address, size_t bytes) {
  return RuntimeCall([&] { return Allocate(address, bytes, /*is_pinned_host=*/false); });
}

cudaError_t cudaMallocHost(void** address, size_t bytes) {
  return RuntimeCall([&] { return Allocate(address, bytes, /*is_pinned_host=*/true); });
}

cudaError_t cudaFree(void* address) {
  return RuntimeCall([&] { return Free(address, /*is_pinned_host=*/false); });
}

cudaError_t cudaFreeHost(void* address) {
  return RuntimeCall([&] { return Free(address, /*is_pinned_host=*/true); });
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  return RuntimeCall([&] {
    const std::scoped_lock lock(TheHeap().mutex);
    *total = MemoryLimit();
    *free = *total - std::min(*total, TheHeap().device_bytes);
    return cudaSuccess;
  });
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind, cudaStream_t stream) {
  return RuntimeCall([&] { return EnqueueCopy(to, from, bytes, kind, stream); });
}

// As in CUDA, this does not wait for non-blocking streams.
cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind) {
  const cudaError_t error = cudaMemcpyAsync(to, from, bytes, kind, nullptr);
  return error != cudaSuccess ? error : cudaStreamSynchronize(nullptr);
}

cudaError_t cudaMemcpy2DAsync(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width,
                              size_t height, cudaMemcpyKind kind, cudaStream_t stream) {
  if (width > std::min(to_pitch, from_pitch)) return Refuse(cudaErrorInvalidPitchValue, "a copy's rows overlap");
  cudaError_t error = cudaSuccess;
  for (size_t row = 0; row < height && error == cudaSuccess; ++row) {
    error = cudaMemcpyAsync(static_cast<std::byte*>(to) + row * to_pitch,
                            static_cast<const std::byte*>(from) + row * from_pitch, width, kind, stream);
  }
  return error;
}

cudaError_t cudaMemsetAsync(void* address, int value, size_t bytes, cudaStream_t stream) {
  return RuntimeCall([&] {
    if (bytes == 0) return cudaSuccess;
    if (const CopyEnd end{address}; end.IsPageable() || !end.Fits(bytes))
      return Refuse(cudaErrorInvalidValue, "a memset of " + std::to_string(bytes) + " bytes leaves its allocation");
    return Enqueue(stream, {.run = [=] {
                     RequireOnDevice("a memset's memory", address, bytes);
                     std::memset(address, value, bytes);
                   }});
  });
}

}  // extern "C"
}  // namespace weft::simulated_gpu
