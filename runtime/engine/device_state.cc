#include "runtime/engine/device_state.h"

#include <absl/strings/str_cat.h>

#include <algorithm>

#include "runtime/engine/weights_layout.h"

namespace weft::runtime {
namespace {

constexpr const char* kHostPrefix = "host/";

bool IsEachRanksOwn(const Variable& variable) { return variable.layout.Has(ir::Distribution::kVarying); }

std::string OfRank(const std::string& name, int rank) { return absl::StrCat(kRankPrefix, rank, "/", name); }

std::vector<double> ReadFrom(int rank, Engine& engine, const Variable& variable) {
  const Communicator& ranks = engine.communicator();
  std::vector<double> values = ranks.rank() == rank ? engine.backend().Read(variable)
                                                    : std::vector<double>(ir::ElementCount(variable.type.dims));
  ranks.Broadcast(std::as_writable_bytes(std::span(values)), rank, "the broadcast of a replica");
  return values;
}

// Each rank gets back its own stored tensor. If the number of ranks has changed, all start from the mean.
std::optional<Tensor> FindFor(const Variable& variable, const Communicator& ranks, const TensorFinder& state) {
  if (std::optional<Tensor> shared = state(variable.name)) return shared;
  std::optional<Tensor> own, mean;
  int count = 0;
  for (; const std::optional<Tensor> stored = state(OfRank(variable.name, count)); ++count) {
    if (count == ranks.rank()) own = stored;
    if (!mean) mean = {stored->dims, std::vector<double>(stored->values.size())};
    std::ranges::transform(mean->values, stored->values, mean->values.begin(), std::plus());
  }
  if (count == 0 || (count == ranks.size() && IsEachRanksOwn(variable))) return own;
  for (double& value : mean->values) value /= count;
  return mean;
}

}  // namespace

// The reference backend computes all floats in 64 bits, so store them as such to restore them exactly.
ir::Type StoredType(Engine& engine, ir::Type type) {
  if (engine.backend().target().backend == compiler::Backend::kReference && ir::IsFloat(type.dtype))
    type.dtype = ir::DType::kF64;
  return type;
}

std::vector<TensorSource> WeightsTensors(Engine& engine) {
  std::vector<TensorSource> tensors;
  for (const compiler::WeightsInfo& weights : engine.weights()) {
    tensors.push_back({weights.name, StoredType(engine, {weights.type.dtype, UserDims(weights)}),
                       [&] { return engine.ReadWeights(weights).values; }});
  }
  return tensors;
}

std::vector<TensorSource> HostTensors(absl::FunctionRef<void(const StateVisitor&)> host) {
  std::vector<TensorSource> tensors;
  host(StateVisitor([&](const std::string& name, const std::vector<double>& values) {
    tensors.push_back({kHostPrefix + name, {ir::DType::kF64, {std::ssize(values)}}, [values] { return values; }});
  }));
  return tensors;
}

std::vector<TensorSource> StateTensors(Engine& engine, absl::FunctionRef<void(const StateVisitor&)> host) {
  std::vector<TensorSource> tensors = HostTensors(host);
  for (const auto& [name, variable] : engine.carried()) {
    const ir::Type type = StoredType(engine, variable.type);
    if (!IsEachRanksOwn(variable))
      tensors.push_back({name, type, [&engine, variable] { return engine.ReadWhole(variable); }});
    for (int rank = 0; IsEachRanksOwn(variable) && rank < engine.communicator().size(); ++rank)
      tensors.push_back(
          {OfRank(name, rank), type, [&engine, variable, rank] { return ReadFrom(rank, engine, variable); }});
  }
  return tensors;
}

StateVisitor RestoringVisitor(TensorFinder state, bool is_foreign) {
  return StateVisitor(
      [state = std::move(state)](const std::string& name, std::vector<double>& values) {
        if (std::optional<Tensor> stored = state(kHostPrefix + name)) values = std::move(stored->values);
      },
      is_foreign);
}

std::vector<std::string> RestoreTensors(Engine& engine, const TensorFinder& weights, const TensorFinder& state) {
  std::vector<std::string> left;
  for (const compiler::WeightsInfo& info : engine.weights()) {
    const std::optional<Tensor> tensor = weights(info.name);
    if (tensor && std::ranges::equal(tensor->dims, UserDims(info))) {
      engine.WriteWeights(info, ToStoredLayout(info, *tensor, {}));
    } else {
      left.push_back(info.name);
    }
  }
  for (const auto& [name, variable] : engine.carried()) {
    const std::optional<Tensor> tensor = FindFor(variable, engine.communicator(), state);
    if (tensor && std::ranges::equal(tensor->dims, variable.type.dims)) engine.WriteWhole(variable, tensor->values);
  }
  return left;
}

}  // namespace weft::runtime
