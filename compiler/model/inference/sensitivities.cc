#include "compiler/model/inference/sensitivities.h"

#include <absl/strings/str_cat.h>

#include "base/spelling.h"
#include "compiler/autodiff/derivatives.h"
#include "compiler/model/layers/marks.h"
#include "compiler/simplify/passes.h"

namespace weft::compiler {
namespace {

using namespace ir;

// A new program with the same reads, of which the samples are the first.
class OutputDifferentiator {
 public:
  OutputDifferentiator(const Experiment& experiment, const Inference& inference)
      : experiment_(experiment), inference_(inference) {
    for (const Variable& read : inference.program.reads) arguments_.push_back(program_.Read(read));
  }

  ProgramBuilder& program() { return program_; }
  Program Finish() {
    Program finished = program_.Finish();
    finished.hints = inference_.program.hints;
    return finished;
  }

  Excerpt PathTo(size_t output) const {
    Function function = inference_.program.function;
    function.set_results({function.results()[output]});
    return {Simplify(FormComposites(function)), arguments_};
  }

  Excerpt DifferentiablePathTo(size_t output) const {
    Excerpt path = PathTo(output);
    for (const Instruction& instruction : path.function.instructions()) {
      if (instruction.origin == kNoOrigin) continue;
      if (const auto obstacle =
              ObstacleToDerivatives(instruction, *inference_.summary.layers[instruction.origin].message))
        throw FailAtLayer(experiment_, inference_.summary, instruction.origin,
                          "cannot be differentiated: it " + obstacle->cause)
            .Hint(obstacle->hint);
    }
    return path;
  }

  Value Compute(size_t output, DerivativeKind kind) const {
    if (kind == DerivativeKind::kValue) return Inline(PathTo(output).function, arguments_)[0];
    const Excerpt path = DifferentiablePathTo(output);
    if (const std::string problem = WhyNoJacobian(path); !problem.empty()) throw Error({}, "the prediction " + problem);
    const Dims entries = AllEntries(path.input());
    if (kind == DerivativeKind::kLaplacian) return LaplacianOf(path, entries);
    if (kind == DerivativeKind::kJacobian)
      return Reshape(JacobianOf(path, entries), Joined(path.output().dims, SampleDims(arguments_[0])));
    if (ElementCount(path.output().dims) == std::ssize(entries)) return DivergenceOf(path, entries);
    throw Error({}, absl::StrCat(Quoted(inference_.outputs[output].layer), " has no divergence, since it has ",
                                 Counted(ElementCount(path.output().dims), "component"), " and a sample ",
                                 Counted(entries.size(), "coordinate")))
        .Hint("a divergence layer in the model can pair them by its entries");
  }

 private:
  const Experiment& experiment_;
  const Inference& inference_;
  ProgramBuilder program_;
  Values arguments_;
};

}  // namespace

Inference WithDerivatives(const Experiment& experiment, Inference inference, const std::vector<DerivativeKind>& kinds) {
  constexpr std::array kSuffixes = {"", "_jacobian", "_divergence", "_laplacian"};
  if (kinds.empty()) return inference;
  OutputDifferentiator differentiator(experiment, inference);
  std::vector<InferenceOutput> outputs;
  for (const DerivativeKind kind : kinds) {
    for (size_t i = 0; i < inference.outputs.size(); ++i) {
      const std::string name = inference.outputs[i].layer + kSuffixes.at(static_cast<size_t>(kind));
      if (std::ranges::count(outputs, name, &InferenceOutput::layer) > 0)
        throw Error({}, "two outputs are named " + Quoted(name));
      const Value value = differentiator.Compute(i, kind);
      outputs.push_back(kind == DerivativeKind::kValue ? inference.outputs[i]
                                                       : InferenceOutput{name, SampleDims(value)});
      differentiator.program().Write(variable::Output(name), value);
    }
  }
  inference.program = differentiator.Finish();
  inference.outputs = std::move(outputs);
  return inference;
}

Program ToVectorJacobianProduct(const Experiment& experiment, const Inference& inference) {
  OutputDifferentiator differentiator(experiment, inference);
  ProgramBuilder& program = differentiator.program();
  Value product;
  for (size_t i = 0; i < inference.outputs.size(); ++i) {
    const Excerpt path = differentiator.DifferentiablePathTo(i);
    product = AddPresent(
        product, VectorJacobianProduct(path, program.Read({FactorsOf(inference.outputs[i].layer), path.output()})));
  }
  program.Write(kVectorJacobianProduct, product);
  return differentiator.Finish();
}

}  // namespace weft::compiler
