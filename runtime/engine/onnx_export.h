#pragma once

#include "runtime/engine/trained_model.h"

namespace weft::runtime {

// The content of an ONNX file, and in `text` the same for people to read, without the weights' values.
std::string ToOnnx(const TrainedModel& model, const WeightsSet& weights, std::string* text = nullptr);

}  // namespace weft::runtime
