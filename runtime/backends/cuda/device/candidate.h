#pragma once

#include <limits>

#include "compiler/plan/segments.h"
#include "runtime/backends/cuda/device/api.h"

namespace weft::runtime {

// A library does not support an operation. This is not a fault.
class Unsupported : public Error {
 public:
  explicit Unsupported(const std::string& why) : Error({}, why) {}
};

inline constexpr const char* kFusedAttention = "cuDNN's fused attention";

// One way to run a step.
struct Candidate {
  std::string name;  // Unique within its step; shown in messages.
  // It and its operation may throw `Unsupported`.
  std::function<CudaOperation()> prepare{};
  bool is_plain = false;  // The simplest form: no vectors, no fusion with products, no graph API.
  // It is tried only if fewer than this many earlier candidates work. So a quota of 1 makes it a fallback.
  size_t quota = std::numeric_limits<size_t>::max();
  compiler::Dispatch dispatch = compiler::Dispatch::kConcurrent;
  // In place of `prepare`: steps with candidates of their own, to run in turn.
  const std::vector<compiler::Step>* parts = nullptr;
  // The name of a candidate that shares much of its code. If that one has crashed, this one is not tried.
  std::string relative{};
};

}  // namespace weft::runtime
