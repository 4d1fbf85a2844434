#pragma once

#include "runtime/engine/engine.h"
#include "runtime/formats/safetensors.h"

// An engine's variables as named tensors, which do not depend on the device. All of this is collective.
namespace weft::runtime {

// A tensor that differs between ranks is named "rank<r>/<name>".
inline constexpr const char* kRankPrefix = "rank";

// The tensor of this name, the same on all ranks; nothing if there is none.
using TensorFinder = std::function<std::optional<Tensor>(const std::string& name)>;

// The type in which a variable of this type is stored.
ir::Type StoredType(Engine& engine, ir::Type type);
// By the weights' names, in the layout that users know.
std::vector<TensorSource> WeightsTensors(Engine& engine);
// What `host` shows.
std::vector<TensorSource> HostTensors(absl::FunctionRef<void(const StateVisitor&)> host);
// All else that the plans so far carry from step to step, such as the optimizers' moments, and those.
std::vector<TensorSource> StateTensors(Engine& engine, absl::FunctionRef<void(const StateVisitor&)> host);
// A visitor that restores the host's state from the tensors of `StateTensors`.
StateVisitor RestoringVisitor(TensorFinder state, bool is_foreign = false);

// Whatever is absent or has another shape keeps its values. Returns the names of such weights.
std::vector<std::string> RestoreTensors(Engine& engine, const TensorFinder& weights, const TensorFinder& state);

}  // namespace weft::runtime
