#include "compiler/ir/leading_axis.h"

namespace weft::ir {

std::optional<Attributes> WithLeadingAxis(const Instruction& instruction) {
  switch (instruction.opcode) {
    using enum Opcode;
    case kElementwise:
    case kReshape:
    case kSortOrder:
    case kFft:
      return instruction.attributes;
    case kBroadcast:
    case kTranspose:
      return AxesAttr{Joined({0}, Shifted(instruction.axes(), 1))};
    case kConcatenate:
    case kGather:
    case kScatterAdd:
    case kSoftmax:
    case kSoftmaxCrossEntropy:
      return AxesAttr{Shifted(instruction.axes(), 1)};
    case kSplit:
      return SplitAttr{instruction.attr<SplitAttr>().axis + 1, instruction.attr<SplitAttr>().sizes};
    case kReduce: {
      const auto& [kind, axes, rank_group] = instruction.attr<ReduceAttr>();
      return ReduceAttr{kind, Shifted(axes, 1), rank_group};
    }
    case kDot: {
      const auto& dot = instruction.attr<DotAttr>();
      return DotAttr{Shifted(dot.lhs_contracted, 1), Shifted(dot.rhs_contracted, 1),
                     Joined({0}, Shifted(dot.lhs_batch, 1)), Joined({0}, Shifted(dot.rhs_batch, 1))};
    }
    case kLayerNormalize: {
      const auto& [axes, epsilon] = instruction.attr<LayerNormalizeAttr>();
      return LayerNormalizeAttr{Shifted(axes, 1), epsilon};
    }
    default:
      return std::nullopt;
  }
}

}  // namespace weft::ir
