// What cuDNN's runtime fusion engines can do after a convolution: operations whose first argument comes from it, and
// then either one sum or both moments of each channel.

#include "compiler/plan/absorption.h"

namespace weft::compiler {
namespace {

class ConvolutionAbsorber {
 public:
  ConvolutionAbsorber(const Call& call, const NestOverMatrix& nest)
      : nest_(nest), result_(call.results[0]), absorption_{call}, places_(nest.nest().nodes.size(), -1) {
    absorption_.call.results.clear();
    forms_.reserve(places_.size());
    for (int i = 0; i < std::ssize(places_); ++i) forms_.push_back(FormOf(i));
  }

  std::optional<Absorption> Run(AbsorptionOptions options, std::vector<Buffer>& buffers) {
    if (options.keeps_result) {
      Append({Operation::kStore, Emit(nest_.entry())});
      absorption_.call.results.push_back(result_);
    }
    for (const int write : nest_.WholeWrites()) {
      if (!Follows(nest_.Argument(write, 0))) continue;
      Append({Operation::kStore, Emit(nest_.Argument(write, 0))});
      absorption_.AddWrite(nest_, write, result_);
    }
    if (absorption_.call.results.empty()) return std::nullopt;
    if (options.takes_sums) AddSums(buffers);
    absorption_.call.epilogue = std::move(epilogue_);
    return std::move(absorption_);
  }

 private:
  using Operation = EpilogueNode::Kind;
  using Shape = NestOverMatrix::Shape;

  // Whether cuDNN can compute the node from the convolution.
  bool Follows(int index) const { return index == nest_.entry() || (forms_[index] && forms_[index]->first >= 0); }
  bool IsZero(int index) const {
    return forms_[index] && forms_[index]->kind == Operation::kConstant && forms_[index]->constant == 0;
  }
  bool Applies(int index, ir::ScalarOp op) const {
    return nest_.node(index).kind == Node::Kind::kApply && nest_.node(index).op == op;
  }

  // A node as cuDNN has it, with the nest's nodes as its arguments.
  std::optional<EpilogueNode> FormOf(int index) const {
    const Node& node = nest_.node(index);
    if (index == nest_.entry()) return EpilogueNode{Operation::kConvolution};
    if (!IsF32OrBf16(node.dtype)) return std::nullopt;
    if (node.kind == Node::Kind::kApply) return FormOfOperation(index);
    if (node.kind != Node::Kind::kRead) return std::nullopt;
    if (node.view.source == View::Source::kConstant)
      return EpilogueNode{.kind = Operation::kConstant, .constant = node.view.constant};
    return nest_.ShapeOf(node.view) == Shape::kOther ? std::nullopt : std::optional(EpilogueNode{Operation::kOperand});
  }

  std::optional<EpilogueNode> FormOfOperation(int index) const {
    const auto argument = [&](int i) { return nest_.Argument(index, i); };
    const auto commuting = [&](Operation kind) {
      return Follows(argument(0)) ? Combined(kind, argument(0), argument(1)) : Combined(kind, argument(1), argument(0));
    };
    switch (nest_.node(index).op) {
      case ir::ScalarOp::kAdd:
        return commuting(Operation::kAdd);
      case ir::ScalarOp::kMultiply:
        return commuting(Operation::kMultiply);
      case ir::ScalarOp::kSubtract:
        return Combined(Operation::kSubtract, argument(0), argument(1));
      case ir::ScalarOp::kDivide:
        return Combined(Operation::kDivide, argument(0), argument(1));
      case ir::ScalarOp::kNegate:
        return Combined(Operation::kNegate, argument(0));
      case ir::ScalarOp::kRelu:
        return Combined(Operation::kRelu, argument(0));
      case ir::ScalarOp::kTanh:
        return Combined(Operation::kTanh, argument(0));
      case ir::ScalarOp::kSelect:
        return FormOfSelection(argument(0), argument(1), argument(2));
      default:
        return std::nullopt;
    }
  }

  std::optional<EpilogueNode> FormOfSelection(int condition, int if_true, int if_false) const {
    if (!Applies(condition, ir::ScalarOp::kLess) || !IsZero(nest_.Argument(condition, 0)) || !IsZero(if_false))
      return std::nullopt;
    const int tested = nest_.Argument(condition, 1);
    const Node& node = nest_.node(tested);
    const bool is_whole = node.kind == Node::Kind::kRead ? nest_.ShapeOf(node.view) == Shape::kWhole : Follows(tested);
    return is_whole ? Combined(Operation::kReluGradient, if_true, tested) : std::nullopt;
  }

  std::optional<EpilogueNode> Combined(Operation kind, int first, int second = -1) const {
    if (!Follows(first) || (second >= 0 && !forms_[second])) return std::nullopt;
    return EpilogueNode{kind, first, second};
  }

  int Append(const EpilogueNode& node) {
    epilogue_.push_back(node);
    return static_cast<int>(epilogue_.size()) - 1;
  }

  // Returns the node's place in the epilogue.
  int Emit(int index) {
    if (places_[index] >= 0) return places_[index];
    EpilogueNode node = *forms_[index];
    if (node.first >= 0) node.first = Emit(node.first);
    if (node.second >= 0) node.second = Emit(node.second);
    if (node.kind == Operation::kOperand) {
      const View& view = nest_.node(index).view;
      const Shape shape = nest_.ShapeOf(view);
      const View smaller = View::RowMajor(view.buffer, OfChannels(shape == Shape::kRow ? nest_.width() : 1));
      absorption_.call.operands.push_back(ShapedLike(view, shape == Shape::kWhole ? result_ : smaller));
    }
    return places_[index] = Append(node);
  }

  ir::Type OfChannels(int64_t channels) const {
    ir::Dims dims(result_.rank(), 1);
    dims[1] = channels;
    return {ir::DType::kF32, dims};
  }

  bool SumsSquaresOf(int sum, int other_sum) const {
    const int term = nest_.Argument(sum, 0), root = nest_.Argument(other_sum, 0);
    return Applies(term, ir::ScalarOp::kMultiply) && nest_.Argument(term, 0) == root && nest_.Argument(term, 1) == root;
  }

  // All or none, since a nest that keeps one still has to read its terms.
  void AddSums(std::vector<Buffer>& buffers) {
    std::vector<int> sums = nest_.SumsOfRows();
    if (sums.size() == 2 && SumsSquaresOf(sums[0], sums[1])) std::swap(sums[0], sums[1]);
    const bool are_moments = sums.size() == 2 && SumsSquaresOf(sums[1], sums[0]);
    if ((sums.size() != 1 && !are_moments) || !Follows(nest_.Argument(sums[0], 0))) return;
    Append({are_moments ? Operation::kMoments : Operation::kSum, Emit(nest_.Argument(sums[0], 0))});
    for (const int sum : sums) absorption_.AddTotal(sum, OfChannels(nest_.width()), buffers);
  }

  const NestOverMatrix& nest_;
  const View& result_;
  Absorption absorption_;
  ConvolutionEpilogue epilogue_;
  // By node of the nest.
  std::vector<int> places_;
  std::vector<std::optional<EpilogueNode>> forms_;
};

}  // namespace

std::optional<Absorption> AbsorbIntoConvolution(const Call& call, const NestOverMatrix& nest, AbsorptionOptions options,
                                                std::vector<Buffer>& buffers) {
  // The engines load 16 bytes of a pixel's channels at a time, and few of them take groups.
  const View& kernel = call.operands[1];
  const int64_t vector = 16 / ir::SizeOf(kernel.dtype);
  if (call.attributes.As<ir::ConvolutionAttr>().groups > 1 || kernel.dims[0] % vector != 0 ||
      kernel.dims[1] % vector != 0)
    return std::nullopt;
  return ConvolutionAbsorber(call, nest).Run(options, buffers);
}

}  // namespace weft::compiler
