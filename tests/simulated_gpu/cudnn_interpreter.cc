#include "tests/simulated_gpu/cudnn_interpreter.h"

#include "tests/simulated_gpu/elements.h"
#include "tests/simulated_gpu/launch.h"

namespace weft::simulated_gpu {
namespace {

void RoundToType(Type type, std::vector<float>& values) {
  // Booleans and indices are whole already.
  if (type != Type::kBf16 && type != Type::kF16) return;
  for (float& x : values)
    x = static_cast<float>(type == Type::kBf16 ? static_cast<double>(Bf16(x)) : static_cast<double>(Half(x)));
}

}  // namespace

GraphInterpreter::GraphInterpreter(std::vector<GraphOperation> operations) : operations_(std::move(operations)) {
  for (size_t i = 0; i < operations_.size(); ++i)
    ExpectOfCaller(producers_.emplace(operations_[i].output.id, i).second, "two operations write one tensor");
  std::vector<Progress> progress(operations_.size());
  for (size_t i = 0; i < operations_.size(); ++i) Schedule(i, progress);
}

std::vector<GraphTensor> GraphInterpreter::TensorsInMemory() const {
  std::vector<GraphTensor> tensors;
  for (const GraphOperation& operation : operations_) {
    for (const GraphTensor& input : operation.inputs) {
      if (!producers_.contains(input.id)) tensors.push_back(input);
    }
    if (!operation.output.is_virtual) tensors.push_back(operation.output);
  }
  return tensors;
}

void GraphInterpreter::Run(const VariantPack& pack, bool is_wrong) const {
  std::map<int64_t, DenseArray> arrays;
  for (const size_t index : order_) {
    const GraphOperation& operation = operations_[index];
    std::vector<const DenseArray*> inputs;
    for (const GraphTensor& input : operation.inputs) {
      DenseArray& array = arrays[input.id];
      if (array.values.empty()) {
        const Tensor located = pack.Locate(input);
        array = {input.dims, located.Read<float>(), located.data};
      }
      inputs.push_back(&array);
    }
    const GraphTensor& output = operation.output;
    std::vector<float> values = operation.compute(inputs);
    const bool is_result = !last_readers_.contains(output.id);
    if (is_wrong && is_result) {
      for (float& x : values) x *= static_cast<float>(kWrongFactor);
    }
    RoundToType(output.type, values);
    if (!output.is_virtual) pack.Locate(output).Write(values);
    if (!is_result) arrays[output.id] = {output.dims, std::move(values)};
    for (const GraphTensor& input : operation.inputs) {
      if (last_readers_.at(input.id) == index) arrays.erase(input.id);
    }
  }
}

void GraphInterpreter::Schedule(size_t index, std::vector<Progress>& progress) {
  if (progress[index] == Progress::kScheduled) return;
  ExpectOfCaller(progress[index] == Progress::kUnseen, "a graph has a cycle");
  progress[index] = Progress::kAwaitingInputs;
  for (const GraphTensor& input : operations_[index].inputs) {
    const auto producer = producers_.find(input.id);
    ExpectOfCaller(producer != producers_.end() || !input.is_virtual, "no operation writes a virtual tensor");
    if (producer != producers_.end()) Schedule(producer->second, progress);
  }
  for (const GraphTensor& input : operations_[index].inputs) last_readers_[input.id] = index;
  order_.push_back(index);
  progress[index] = Progress::kScheduled;
}

}  // namespace weft::simulated_gpu
