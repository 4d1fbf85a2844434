#include "compiler/autodiff/linearize.h"

#include "compiler/autodiff/differentiate.h"
#include "compiler/autodiff/excerpt.h"
#include "compiler/ir/ops.h"
#include "compiler/simplify/passes.h"

namespace weft::compiler {
namespace {

using namespace ir;

Values ParametersLike(const Function& function, Builder& builder) {
  Values parameters;
  for (const ValueId parameter : function.parameters())
    parameters.push_back(builder.Parameter(function.type(parameter)));
  return parameters;
}

Function FinishWithGradient(const Function& function, const Values& arguments, size_t by, Value seed) {
  std::vector<bool> wanted(arguments.size());
  wanted[by] = true;
  const Value gradient = Differentiate(function, arguments, wanted, seed).gradients[by];
  return Simplify(seed.builder().Finish({gradient ? gradient : Like(arguments[by], 0)}));
}

}  // namespace

Function Pullback(const Function& function) {
  Builder builder;
  const Values arguments = ParametersLike(function, builder);
  return FinishWithGradient(function, arguments, 0, builder.Parameter(function.type(function.results()[0])));
}

// The pullback is linear in its cotangent, so its own gradient by that is its transpose. The transpose does not read
// the cotangent, which leaves just one forward sweep: forward mode needs no rules of its own.
Function Pushforward(const Function& function) {
  Builder builder;
  Values arguments = ParametersLike(function, builder);
  const Value tangent = builder.Parameter(arguments[0].type());
  arguments.push_back(builder.Constant(function.type(function.results()[0]), 0));
  return FinishWithGradient(Pullback(function), arguments, arguments.size() - 1, tangent);
}

Function Curvature(const Function& function) {
  Builder builder;
  const Values arguments = ParametersLike(function, builder);
  const Value direction = builder.Parameter(arguments[0].type());
  return builder.Finish(Inline(Pushforward(Pushforward(function)), Joined(arguments, {direction, direction})));
}

}  // namespace weft::compiler
