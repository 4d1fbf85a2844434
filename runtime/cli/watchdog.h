#pragma once

#include <thread>

#include "runtime/cli/process.h"

namespace weft::runtime {

// Ends the job when this rank has waited too long for one collective, one mini-batch or its GPU, and says for which.
// It also answers a stop signal that comes while a GPU is being tuned, or hangs.
class Watchdog {
 public:
  // A limit of 0 disables the timeout.
  Watchdog(const Process& process, double seconds);

 private:
  std::jthread thread_;
};

}  // namespace weft::runtime
