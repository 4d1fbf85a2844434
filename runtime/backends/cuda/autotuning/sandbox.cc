#include "runtime/backends/cuda/autotuning/sandbox.h"

namespace weft::runtime {

Sandbox::Sandbox(const compiler::Step& step, Workbench& bench, std::vector<Region> regions)
    : step_(step), bench_(bench), regions_(std::move(regions)), spare_before_(bench.spare) {}

// Delegates to another constructor, so that the destructor runs if an allocation fails halfway.
Sandbox::Sandbox(const compiler::Step& step, Workbench& bench) : Sandbox(step, bench, FootprintOf(step, bench.plan)) {
  for (const Region& region : regions_) {
    std::byte* image = images_.emplace_back(Reserve(region.image_bytes()));
    CheckCuda(cudaMemsetAsync(image, 0, region.image_bytes(), bench.context.stream()));
    for (const int buffer : region.buffers) Redirect(buffer, region.BaseOf(image));
  }
  compiler::ForEachBuffer(step, [&](int buffer, bool) {
    if (!addresses_before_.contains(buffer)) Redirect(buffer, Reserve(bench.plan.buffers[buffer].type.bytes()));
  });
}

Sandbox::~Sandbox() {
  for (const auto& [buffer, address] : addresses_before_) bench_.addresses.of_buffer[buffer] = address;
  bench_.spare = spare_before_;
}

void Sandbox::Redirect(int buffer, std::byte* address) {
  addresses_before_[buffer] = std::exchange(bench_.addresses.of_buffer[buffer], address);
}

std::byte* Sandbox::Reserve(int64_t bytes) {
  constexpr int64_t kAlignment = 256;
  bytes = (bytes / kAlignment + 1) * kAlignment;
  std::span<std::byte>& spare = bench_.spare;
  if (bytes <= std::ssize(spare)) return std::exchange(spare, spare.subspan(bytes)).data();
  try {
    return beyond_arena_.emplace_back(AllocateOnDevice(bytes)).get();
  } catch (const OutOfGpuMemory&) {
    has_spilled_ = true;
    return beyond_arena_.emplace_back(AllocatePinned(bytes)).get();
  }
}

void Sandbox::Upload(const Images& images) const {
  for (size_t i = 0; i < regions_.size(); ++i)
    CopyAndWait(images_[i], images[i].data(), regions_[i].image_bytes(), bench_.context.stream());
}

Images Sandbox::DownloadWritten() const {
  Images images(regions_.size());
  for (size_t i = 0; i < regions_.size(); ++i) {
    if (!regions_[i].is_written) continue;
    images[i].resize(regions_[i].image_bytes());
    CopyAndWait(images[i].data(), images_[i], regions_[i].image_bytes(), bench_.context.stream());
  }
  return images;
}

}  // namespace weft::runtime
