#pragma once

#include "tests/simulated_gpu/cudnn_operations.h"

namespace weft::simulated_gpu {

// Runs the operations of a graph one after another, on whole arrays.
class GraphInterpreter {
 public:
  // They may come in any order.
  explicit GraphInterpreter(std::vector<GraphOperation> operations);

  std::vector<GraphTensor> TensorsInMemory() const;
  void Run(const VariantPack& pack, bool is_wrong) const;

 private:
  enum class Progress { kUnseen, kAwaitingInputs, kScheduled };

  void Schedule(size_t index, std::vector<Progress>& progress);

  std::vector<GraphOperation> operations_;
  std::vector<size_t> order_;
  std::map<int64_t, size_t> producers_, last_readers_;  // Operations, by the id of a tensor.
};

}  // namespace weft::simulated_gpu
