#pragma once

#include "runtime/backends/cuda/device/context.h"

namespace weft::runtime {

// Work has hung the GPU or left it unusable, so this process cannot go on.
class GpuLost : public Error {
 public:
  explicit GpuLost(const Error& error) : Error(error) {}
};

// Runs work that may hang or fault, and names it if it does.
class Supervisor {
 public:
  // The candidate to blame for a crash, so that the next run skips it.
  struct Suspect {
    std::string key, candidate;
  };

  // `what` is as in "the persistent kernel for lstm1".
  Supervisor(CudaContext& context, std::string what, std::optional<Suspect> suspect = {})
      : context_(context), what_(std::move(what)), suspect_(std::move(suspect)) {}

  // Waits for what `enqueue` puts on the stream. Throws `GpuLost`, or else what `enqueue` throws.
  void Run(absl::FunctionRef<void()> enqueue) const;
  // The minimum time over several runs.
  double Seconds(absl::FunctionRef<void()> enqueue) const;

 private:
  double SecondsOnce(absl::FunctionRef<void()> enqueue) const;
  // Returns a hint for the user.
  std::string Blame(const std::string& crash) const;

  CudaContext& context_;
  std::string what_;
  std::optional<Suspect> suspect_;
};

}  // namespace weft::runtime
