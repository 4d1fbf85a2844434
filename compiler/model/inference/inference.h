#pragma once

#include "compiler/ir/preprocessing.h"
#include "compiler/model/structure/model_summary.h"

namespace weft::compiler {

struct InferenceOutput {
  std::string layer;
  ir::Dims dims;                     // Of one sample.
  std::vector<std::string> names{};  // Of the classes or the responses that the model compares its entries with.
  bool is_class_scores = false;
};

// A model as a function from raw samples to some layers' outputs, with responses in their own units.
struct Inference {
  Program program;  // It reads only what it needs, and writes each output in turn.
  std::vector<InferenceOutput> outputs;
  ModelSummary summary;
  std::vector<WeightsInfo> weights;  // Those that it reads.
};

// Without `layers`, the outputs are those that the model compares with its labels or responses, or else its last ones.
// Throws `Error` for one that needs those targets, or that depends on the other samples of a mini-batch. The
// samples, their preprocessing and the outputs have the type `interface`.
Inference LowerForInference(const Experiment& experiment, const Preprocessing& preprocessing,
                            std::vector<std::string> layers, ir::DType interface = ir::DType::kF32,
                            const Mesh& ranks = {});

// How the ranks hold an input, an output, or a derivative's factors or result. Each has its block of every sample.
ir::Layout LayoutOfInterface(const Inference& inference, const std::string& variable);

// An error at the layer that an instruction came from.
Error FailAtLayer(const Experiment& experiment, const ModelSummary& summary, int origin, const std::string& complaint);

}  // namespace weft::compiler
