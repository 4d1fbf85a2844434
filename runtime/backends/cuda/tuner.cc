#include "runtime/backends/cuda/tuner.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>

#include <algorithm>
#include <limits>

#include "compiler/ir/text.h"

namespace weft::runtime {
namespace {

double SecondsOnce(cudaStream_t stream, absl::FunctionRef<void()> enqueue) {
  const Event start = NewEvent(cudaEventDefault), stop = NewEvent(cudaEventDefault);
  CheckCuda(cudaEventRecord(start.get(), stream));
  enqueue();
  CheckCuda(cudaEventRecord(stop.get(), stream));
  CheckCuda(cudaEventSynchronize(stop.get()));
  float milliseconds = 0;
  CheckCuda(cudaEventElapsedTime(&milliseconds, start.get(), stop.get()));
  return milliseconds / 1e3;
}

}  // namespace

// Replayed as a graph, because launching short kernels one by one would time the host.
double Seconds(cudaStream_t stream, absl::FunctionRef<void()> enqueue) {
  constexpr double kLong = 200e-6, kVeryLong = 2e-3;
  double best = SecondsOnce(stream, enqueue);
  const int repeats = best < kLong ? 8 : 1, trials = best < kVeryLong ? 3 : 2;
  const GraphExec graph = Capture(stream, [&] {
    for (int i = 0; i < repeats; ++i) enqueue();
  });
  for (int trial = 0; trial < trials; ++trial)
    best = std::min(best, SecondsOnce(stream, [&] { CheckCuda(cudaGraphLaunch(graph.get(), stream)); }) / repeats);
  return best;
}

std::string TuningKey(const compiler::Call& call) {
  std::string key = absl::StrCat(std::string(ir::InfoOf(call.opcode).name), ir::ToText(call.attributes));
  for (const compiler::View& view : ir::Joined(call.operands, call.results)) {
    absl::StrAppend(&key, " ", ir::ToString(ir::Type{view.dtype, view.dims}), ir::ToString(view.strides),
                    view.Alignment());
  }
  return key;
}

std::optional<size_t> Tuner::Recall(const std::string& key) {
  if (const auto known = choices_.find(key); known != choices_.end()) return known->second;
  size_t way = 0;
  if (deterministic_ || !absl::SimpleAtoi(Find(key).value_or(""), &way)) return std::nullopt;
  return choices_[key] = way;
}

std::optional<size_t> Tuner::Choose(const std::string& key, size_t count, bool by_timing,
                                    absl::FunctionRef<bool(size_t)> enqueue) {
  if (const std::optional<size_t> known = Recall(key); known && *known < count && enqueue(*known)) return known;
  std::optional<size_t> fastest;
  double best = std::numeric_limits<double>::infinity();
  for (size_t way = 0; way < count; ++way) {
    if (!enqueue(way)) continue;  // This first run also loads its kernels, which a capture must not.
    if (deterministic_ || !by_timing) return choices_[key] = way;
    try {
      const double time = Seconds(stream_, [&] {
        if (!enqueue(way)) throw Error({}, "it ran once, but not again");
      });
      if (time < best) fastest = way;
      best = std::min(best, time);
    } catch (const Error&) {
      // A way that cannot be captured is of no use. A fault of the device shows again here.
      cudaGetLastError();
      CheckCuda(cudaStreamSynchronize(stream_));
    }
  }
  if (!fastest) return std::nullopt;
  Keep(key, absl::StrCat(*fastest));
  return choices_[key] = *fastest;
}

}  // namespace weft::runtime
