#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/data/python/process_group.h"

namespace weft::runtime::python {

// What weft and worker.py say to each other. Texts are separated by zero bytes, and numbers have 64 bits.
enum class Kind : int64_t {
  kOpenModule,  // Texts: the module, and its functions for a sample, the size and the dims.
  kOpenPickle,  // Text: the path.
  kOpenMetric,  // Texts: the module, its function, and that one's path and rank. A call is a sample of one number.
  kFork,        // Starts the workers.
  kRead,        // Numbers: those of `StartOfRead`, then an index and a seed for each sample.
  // After an open, numbers: the source, its size, whether it gives slabs, and for each data field a count of dims
  // and those dims.
  // After a read, float32: the fields of one sample after another.
  kDone,
  kWarning,  // Text. Comes before the `kDone` of a read.
  kFailure,  // Texts: the experiment's field that is at fault, the cause, a traceback and a hint.
};

// One of so many equal parts of a sample's second axis, which is its depth.
struct Slab {
  uint64_t index = 0, count = 1;
  bool holds_responses = false;  // The same part of the responses has all of them that the rank needs.
};

inline std::vector<uint64_t> StartOfRead(uint64_t source, const Slab& slab = {}) {
  return {source, slab.index, slab.count, slab.holds_responses ? 1U : 0U};
}

struct Message {
  Kind kind;
  std::string payload;
};

// weft's end of a socket to a Python process. One thread uses it, but any may call `Close`.
class Channel {
 public:
  explicit Channel(Descriptor socket) : socket_(std::move(socket)) {}

  // If the other end is gone this does nothing, and raises no SIGPIPE: the next `Receive` finds out.
  void Send(Kind kind, std::string_view payload) const;
  // None once either end has closed.
  std::optional<Message> Receive() const;
  void Close() const;

 private:
  Descriptor socket_;
};

}  // namespace weft::runtime::python
