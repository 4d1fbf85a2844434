#pragma once

#include <deque>

#include "runtime/backends/cpu/operations.h"

namespace weft::runtime {

// A loop whose iterations the threads share. Each runs all steps of an iteration by itself, in memory of its own.
class LaneLoop {
 public:
  LaneLoop(const compiler::Loop& loop, const Addresses& addresses);

  // `seconds` is empty, or has a total for each step of the body, which grows by the threads' mean.
  void Run(std::span<double> seconds = {});

 private:
  struct Lane {
    Addresses addresses;
    CpuScratch scratch{};
    std::vector<CpuOperation> operations{};
  };

  const compiler::Loop& loop_;
  std::deque<Lane> lanes_;
};

}  // namespace weft::runtime
