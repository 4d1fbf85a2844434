#pragma once

#include "runtime/backends/cuda/autotuning/footprint.h"
#include "runtime/backends/cuda/device/context.h"

namespace weft::runtime {

// A plan that is being loaded.
struct Workbench {
  const compiler::Plan& plan;
  Addresses& addresses;
  CudaContext& context;
  std::span<std::byte> spare;  // The arena's part that no sandbox uses. It is free between runs.
};

// Redirects a step's buffers to scratch memory while it lives, so that trying candidates changes no variable. Sandboxes
// may nest.
class Sandbox {
 public:
  Sandbox(const compiler::Step& step, Workbench& bench);
  Sandbox(const Sandbox&) = delete;
  Sandbox& operator=(const Sandbox&) = delete;
  ~Sandbox();

  const compiler::Step& step() const { return step_; }
  Workbench& bench() const { return bench_; }
  const std::vector<Region>& regions() const { return regions_; }
  // On the device.
  std::byte* image(size_t region) const { return images_[region]; }

  // Allocates extra memory, which is freed with the sandbox.
  std::byte* Reserve(int64_t bytes);
  // Whether a full GPU forced some buffers into host memory. Results are then still valid, but timings are not.
  bool has_spilled() const { return has_spilled_; }

  void Upload(const Images& images) const;
  // Regions that the step only reads come back empty.
  Images DownloadWritten() const;

 private:
  Sandbox(const compiler::Step& step, Workbench& bench, std::vector<Region> regions);
  void Redirect(int buffer, std::byte* address);

  const compiler::Step& step_;
  Workbench& bench_;
  std::vector<Region> regions_;
  std::vector<std::byte*> images_;
  std::span<std::byte> spare_before_;
  std::vector<std::shared_ptr<std::byte>> beyond_arena_;
  absl::flat_hash_map<int, std::byte*> addresses_before_;
  bool has_spilled_ = false;
};

}  // namespace weft::runtime
