#pragma once

#include "runtime/engine/engine.h"

namespace weft::runtime {

struct FaultyStep {
  std::string name;            // Such as "training step 12".
  std::optional<Batch> batch;  // Nothing if the mini-batch is still on the device.
};

// Collective, and waits for the device. If a step has met a NaN or an infinity since the last call, throws a
// `SharedError` at the layer that it came from.
void CheckHealth(Engine& engine, absl::FunctionRef<FaultyStep(const Engine::Fault&)> recall);

// Collective. Repeats a step that was not finite, and returns an error at the layer where that began.
SharedError TraceFault(Engine& engine, const Engine::Fault& fault, const FaultyStep& step);

}  // namespace weft::runtime
