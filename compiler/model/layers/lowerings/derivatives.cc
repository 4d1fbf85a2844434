// The derivative of one layer by an earlier one.

#include "compiler/autodiff/derivatives.h"

#include "base/spelling.h"
#include "compiler/model/layers/marks.h"

namespace weft::compiler {
namespace {

using namespace ir;

const LayerNode& LayerOf(const Instruction& instruction, const LayerScope& scope) {
  return scope.model().graph->nodes()[instruction.origin];
}

Error FailOnTheWay(const Instruction& obstacle, const std::string& complaint, const LayerScope& scope) {
  const LayerNode& node = LayerOf(obstacle, scope);
  const std::string layer = DescribeLayer(*node.message, node.name);
  return scope.Fail(absl::StrCat("cannot be taken through ", layer, ", which ", complaint))
      .Note(scope.model().sources.Of(*node.message), "this is " + layer);
}

// From the second parent to the first, in their own element types. A layer that is alone needs only their dims.
Excerpt PathOf(const LayerScope& scope) {
  const Value y = scope.site().inputs[0].value, x = scope.site().inputs[kParentDifferentiatedBy].value;
  Excerpt path = Between(scope.is_alone() ? Mark(x) : x, y);
  for (const Instruction& instruction : path.function.instructions()) {
    if (instruction.operands.empty()) continue;
    if (const auto obstacle = ObstacleToDerivatives(instruction, *LayerOf(instruction, scope).message))
      throw FailOnTheWay(instruction, obstacle->cause, scope).Hint(obstacle->hint);
  }
  return path;
}

Excerpt PathWithinSamples(const LayerScope& scope) {
  Excerpt path = PathOf(scope);
  if (const Instruction* coupling = FindCouplingOfSamples(path)) {
    throw FailOnTheWay(*coupling, "works across the samples of a mini-batch", scope)
        .Hint("layer_norm and group_norm keep samples apart, and gradient differentiates the sum over all of them");
  }
  return path;
}

Dims EntriesOf(const auto& params, const Excerpt& path, const LayerScope& scope) {
  const int64_t size = ElementCount(path.input().dims);
  if (const std::string problem = WhyNoJacobian(path); !problem.empty())
    throw scope.FailOnInputs(problem, {0, 1}).Hint("gradient and directional_derivative take layers of any size");
  std::vector<bool> is_named(size);
  for (const int64_t entry : params.entries()) {
    if (entry < 0 || entry >= size) {
      throw scope.FailAt(
          "entries", absl::StrCat("names the entry ", entry, ", but those of its second parent are 0 to ", size - 1));
    }
    if (is_named[entry]) throw scope.FailAt("entries", absl::StrCat("names the entry ", entry, " twice"));
    is_named[entry] = true;
  }
  return params.entries().empty() ? AllEntries(path.input()) : ToDims(params.entries());
}

WEFT_LAYER(Gradient)(const auto&, LayerScope& scope) {
  const Excerpt path = PathOf(scope);
  return Cast(VectorJacobianProduct(path, scope.builder().Constant(path.output(), 1)), scope.dtype());
}

WEFT_LAYER(DirectionalDerivative)(const auto&, LayerScope& scope) {
  const Excerpt path = PathOf(scope);
  const Value direction = Cast(scope.site().inputs[2].value, path.input().dtype);
  if (direction.dims() != path.input().dims) {
    throw scope.FailOnInputs(absl::StrCat("needs a direction like its second parent, ", SampleShape(path.arguments[0]),
                                          ", but got ", SampleShape(direction)),
                             {1, 2});
  }
  return Cast(JacobianVectorProduct(path, direction), scope.dtype());
}

WEFT_LAYER(Jacobian)(const auto& params, LayerScope& scope) {
  const Excerpt path = PathWithinSamples(scope);
  const Value jacobian = Cast(JacobianOf(path, EntriesOf(params, path, scope)), scope.dtype());
  return params.entries().empty() ? Reshape(jacobian, Joined(path.output().dims, SampleDims(path.arguments[0])))
                                  : jacobian;
}

WEFT_LAYER(Divergence)(const auto& params, LayerScope& scope) {
  const Excerpt path = PathWithinSamples(scope);
  const Dims entries = EntriesOf(params, path, scope);
  const int64_t size = ElementCount(path.output().dims);
  if (std::ssize(entries) != size) {
    throw scope
        .FailOnInputs(absl::StrCat("needs a coordinate for each component, but has ", Counted(size, "component"),
                                   " and ", Counted(entries.size(), "coordinate")),
                      {0, 1})
        .Hint("in entries, list the second parent's entry for each of the first's");
  }
  return Cast(DivergenceOf(path, entries), scope.dtype());
}

WEFT_LAYER(Laplacian)(const auto& params, LayerScope& scope) {
  const Excerpt path = PathWithinSamples(scope);
  return Cast(LaplacianOf(path, EntriesOf(params, path, scope)), scope.dtype());
}

}  // namespace
}  // namespace weft::compiler
