#pragma once

#include "runtime/backends/cuda/device/candidate.h"
#include "runtime/backends/disk_cache.h"

// NVIDIA's libraries, each on one stream. A library must outlive its candidates and operations.
namespace weft::runtime {

struct LibrarySettings {
  cudaStream_t stream;
  Precision precision;  // Unless it is fp32, f32 operands are rounded to TF32.
  bool deterministic;
  DiskCache cache;  // For data that is valid only for this GPU model and these library versions.
};

class Library {
 public:
  virtual ~Library() = default;
  // Likeliest first. Their operations may overwrite the call's results and workspace.
  virtual std::vector<Candidate> CandidatesFor(const compiler::Call& call, const Addresses& addresses,
                                               int64_t workspace_bytes) = 0;
};

class CollectiveLibrary {
 public:
  virtual ~CollectiveLibrary() = default;
  // Collective. Sets up the groups of ranks that a plan reduces within, which cannot be done during a capture.
  virtual void Connect(const compiler::Plan& plan) = 0;
  virtual void Enqueue(const Collective& collective, const std::byte* from, std::byte* to) const = 0;
};

std::unique_ptr<Library> OpenCublas(const LibrarySettings& settings);
std::unique_ptr<Library> OpenCudnn(const LibrarySettings& settings);
// Collective.
std::unique_ptr<CollectiveLibrary> OpenNccl(cudaStream_t stream, const Communicator& communicator);

// Equal for calls that a library cannot tell apart.
std::string KeyOf(const compiler::Call& call, int64_t workspace_bytes);

}  // namespace weft::runtime
