#include "compiler/autodiff/vectorize.h"

#include "base/check.h"
#include "compiler/ir/leading_axis.h"
#include "compiler/ir/ops.h"
#include "compiler/ir/rewriter.h"

namespace weft::compiler {
namespace {

using namespace ir;

Value SwapFirstAxes(Value x) { return Transpose(x, AxisFirst(1, x.rank())); }

// A value is stacked if its image has one axis more.
class Vectorizer {
 public:
  Vectorizer(const Function& function, Builder& builder, int64_t count)
      : function_(function), images_(function, builder), count_(count) {}

  Values Run(const Values& arguments) {
    for (size_t i = 0; i < arguments.size(); ++i) images_[function_.parameters()[i]] = arguments[i];
    for (const Instruction& instruction : function_.instructions()) {
      images_.target().set_origin(instruction.origin);
      if (std::ranges::any_of(instruction.operands, [&](ValueId operand) { return IsStacked(operand); })) {
        images_.Map(instruction, EmitForAll(instruction));
      } else if (!instruction.Is(Opcode::kParameter)) {
        images_.Copy(instruction);
      }
    }
    return Stacks(function_.results());
  }

 private:
  bool IsStacked(ValueId value) { return images_[value].rank() > function_.type(value).rank(); }
  Dims StackedDims(ValueId value) const { return Joined({count_}, function_.type(value).dims); }
  Value Stack(ValueId value) {
    return IsStacked(value) ? images_[value] : Spread(images_[value], StackedDims(value), {0});
  }

  Values Stacks(std::span<const ValueId> values) {
    Values stacks;
    for (const ValueId value : values) stacks.push_back(Stack(value));
    return stacks;
  }

  Values EmitForAll(const Instruction& instruction) {
    if (instruction.Is(Opcode::kScan)) return EmitScan(instruction);
    if (IsConvolution(instruction.opcode) || IsWindow(instruction.opcode)) return {EmitOnMoreChannels(instruction)};
    if (instruction.Is(Opcode::kDot) && IsStacked(instruction.operands[0]) != IsStacked(instruction.operands[1]))
      return {EmitLargerProduct(instruction)};
    const std::optional<Attributes> attributes = WithLeadingAxis(instruction);
    if (!attributes) throw InternalError(std::string(InfoOf(instruction.opcode).name) + " cannot be vectorized");
    const Type type = {function_.type(instruction.result()).dtype, StackedDims(instruction.result())};
    return images_.target().Emit(instruction.opcode, Stacks(instruction.operands), *attributes, type);
  }

  // The new axis is one more free axis of the operand that has it.
  Value EmitLargerProduct(const Instruction& instruction) {
    DotAttr dot = instruction.attr<DotAttr>();
    const Values x = images_.Operands(instruction);
    const bool is_left = IsStacked(instruction.operands[0]);
    const size_t place = dot.lhs_batch.size() + (is_left ? 0 : dot.LhsFree(x[0].rank()).size());
    for (Axes* axes : {is_left ? &dot.lhs_contracted : &dot.rhs_contracted, is_left ? &dot.lhs_batch : &dot.rhs_batch})
      *axes = Shifted(*axes, 1);
    const Value product = Dot(x[0], x[1], dot);
    return Transpose(product, AxisFirst(static_cast<int>(place), product.rank()));
  }

  // Each slice becomes a group of channels, and a convolution's kernel is repeated for each.
  Value EmitOnMoreChannels(const Instruction& instruction) {
    const auto widened = [&](Type type, int axis) { return type.dims[axis] *= count_, type; };
    Attributes attributes = instruction.attributes;
    Values operands;
    for (const ValueId operand : instruction.operands) {
      const bool is_kernel = IsConvolution(instruction.opcode) && !operands.empty();
      const Value stack = is_kernel ? Stack(operand) : SwapFirstAxes(Stack(operand));
      operands.push_back(Reshape(stack, widened(function_.type(operand), is_kernel ? 0 : 1).dims));
    }
    if (const auto* convolution = instruction.attributes.Find<ConvolutionAttr>()) {
      Check(!instruction.Is(Opcode::kConvolutionToKernel), "a kernel's gradient cannot be vectorized");
      attributes = ConvolutionAttr{convolution->strides, convolution->padding, convolution->dilation,
                                   convolution->groups * count_};
    }
    Type type = function_.type(instruction.result());
    const Value wide = images_.target().Emit(instruction.opcode, operands, attributes, widened(type, 1))[0];
    type.dims.insert(type.dims.begin() + 1, count_);
    return SwapFirstAxes(Reshape(wide, type.dims));
  }

  Values EmitScan(const Instruction& instruction) {
    const auto& scan = instruction.attr<ScanAttr>();
    ScanBuilder loop(images_.target(), scan.length, scan.reverse);
    Values arguments;
    for (int i = 0; i < std::ssize(instruction.operands); ++i) {
      const ValueId operand = instruction.operands[i];
      const Value outer = i < scan.carried ? Stack(operand) : images_[operand];
      arguments.push_back(
          loop.OperandLike(scan, i, scan.IsScanned(i) && IsStacked(operand) ? SwapFirstAxes(outer) : outer));
    }
    const Values inner = Vectorizer(*scan.body, loop.body(), count_).Run(arguments);
    Values results = loop.Finish(Range(inner, 0, scan.carried), Range(inner, scan.carried, inner.size()));
    for (size_t i = scan.carried; i < results.size(); ++i) results[i] = SwapFirstAxes(results[i]);
    return results;
  }

  const Function& function_;
  Rewriter images_;
  int64_t count_;
};

}  // namespace

Values Vectorize(const Function& sweep, const Values& shared_arguments, Value stack) {
  Builder& builder = stack.builder();
  const int origin = builder.origin();
  Values results = Vectorizer(sweep, builder, stack.dims()[0]).Run(Joined(shared_arguments, {stack}));
  builder.set_origin(origin);
  return results;
}

}  // namespace weft::compiler
