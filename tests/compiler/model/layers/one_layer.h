#pragma once

#include "runtime/engine/engine.h"
#include "tests/compiler/model/layers/cases.h"

namespace weft::testing {

enum class Width { kFloat, kDouble };

// A row of the table as a model, whose layer "y" is on line 1 of the file "f". Each input is a weights object with a
// column per sample, so that it has a gradient. The objective is a weighted sum of the output's entries.
//
// A row of one sample gets a decoy in front, which the output must not depend on.
Experiment ModelOf(const Case& row, Width width = Width::kFloat);
// For `Case::more_layers`: a layer of doubles that holds this tensor, with a decoy if the inputs have one.
std::string LayerLikeInput(const std::string& name, const Case& row, const Tensor& tensor);

class OneLayer {
 public:
  OneLayer(Case row, Device device, Width width = Width::kFloat);

  struct Result {
    Tensor output;     // Without the decoy.
    Arrays gradients;  // For each input, then each weights object.
  };
  Result Run();

  // What `Result::gradients` must be: those that the row gives, or else central differences on this model.
  Arrays ExpectedGradients();

  // What `Run` compiles, and the values that it reads.
  compiler::Plan Plan(compiler::Backend backend) const;
  Arrays Reads(const compiler::Plan& plan);
  // Writes <stem>.onnx, and in <stem>.json the output that it should give for as many samples.
  void ExportOnnx(const std::string& stem);

 private:
  std::vector<compiler::WeightsInfo> Differentiated() const;
  const runtime::Engine::LoadedPlan& Prepare(compiler::Purpose purpose);
  Numbers Differences(const compiler::Variable& weights);

  Case row_;
  runtime::Engine engine_;
};

}  // namespace weft::testing
