// What a step has to do, whatever runs it.

#include "compiler/plan/plan.h"

namespace weft::compiler {
namespace {

// An element that is repeated by a broadcast counts once.
int64_t BytesOf(const View& view) {
  int64_t bytes = view.InMemory() ? ir::SizeOf(view.dtype) : 0;
  for (int axis = 0; axis < view.rank(); ++axis) bytes *= view.strides[axis] == 0 ? 1 : view.dims[axis];
  return bytes;
}

int64_t MultiplyAdds(const Call& call) {
  if (call.opcode == ir::Opcode::kDot) return call.results[0].size() * call.operands[0].dims[2];
  if (ir::IsConvolution(call.opcode)) {
    const auto [x, kernel, y] = ConvolutionRoles(call);
    return y.size() * (kernel.size() / kernel.dims[0]);
  }
  if (!ir::IsAttention(call.opcode)) return 0;
  const ir::Dims &q = call.operands[0].dims, &v = call.operands[2].dims;
  const int64_t scores = q[0] * q[1] * q[2] * v[2] / (call.attributes.As<ir::AttentionAttr>().is_causal ? 2 : 1);
  // The backward pass computes the scores again.
  return scores * (call.opcode == ir::Opcode::kAttention ? q[3] + v[3] : 3 * q[3] + 2 * v[3]);
}

int64_t OfAll(const std::vector<Step>& steps, int64_t (*cost)(const Step&)) {
  int64_t total = 0;
  for (const Step& step : steps) total += cost(step);
  return total;
}

}  // namespace

int64_t BytesMoved(const Step& step) {
  if (const auto* loop = std::get_if<Loop>(&step.work)) return loop->count * OfAll(loop->body, BytesMoved);
  if (const auto* chain = std::get_if<Chain>(&step.work)) return OfAll(chain->steps, BytesMoved);
  int64_t bytes = 0;
  if (const auto* call = std::get_if<Call>(&step.work)) {
    for (const View& view : call->operands) bytes += BytesOf(view);
    for (const View& view : call->results) bytes += BytesOf(view);
    return bytes;
  }
  for (const Nest& nest : std::get<Kernel>(step.work).nests) {
    for (const Node& node : nest.nodes) bytes += node.HasView() ? BytesOf(node.view) : 0;
    for (const auto& [lhs, rhs] : nest.products) bytes += BytesOf(lhs) + BytesOf(rhs);
  }
  return bytes;
}

int64_t Flops(const Step& step) {
  if (const auto* loop = std::get_if<Loop>(&step.work)) return loop->count * OfAll(loop->body, Flops);
  if (const auto* chain = std::get_if<Chain>(&step.work)) return OfAll(chain->steps, Flops);
  if (const auto* call = std::get_if<Call>(&step.work)) return 2 * MultiplyAdds(*call);
  int64_t flops = 0;
  for (const Nest& nest : std::get<Kernel>(step.work).nests) {
    for (const Product& product : nest.products) flops += 2 * nest.RowCount() * nest.ColumnCount() * product.depth();
  }
  return flops;
}

// The rates are those of an H100 and of a few cores, and a launch takes about 2 microseconds on either.
double Effort(const Step& step, const Target& target) {
  if (const std::vector<Step>* steps = step.InnerSteps()) {
    const auto* loop = std::get_if<Loop>(&step.work);
    double once = 0;
    for (const Step& inner : *steps) once += Effort(inner, target);
    return loop == nullptr ? once : once * static_cast<double>(loop->count);
  }
  const double on_gpu = !target.UsesTensorCores() ? 20 : target.precision == Precision::kBf16 ? 250 : 130;
  const double flops_per_byte = target.IsCuda() ? on_gpu : 6, launch = target.IsCuda() ? 6e6 : 6e4;
  return launch + static_cast<double>(BytesMoved(step)) + static_cast<double>(Flops(step)) / flops_per_byte;
}

int64_t BytesSavedByEpilogue(const Step& step) {
  return std::holds_alternative<Chain>(step.work) ? BytesMoved(step) - OfAll(step.alternative, BytesMoved) : 0;
}

int64_t Plan::LaunchesSavedByEpilogues() const {
  return OfAll(steps, [](const Step& step) -> int64_t {
    const auto* chain = std::get_if<Chain>(&step.work);
    return chain == nullptr ? 0 : std::ssize(chain->steps) - std::ssize(step.alternative);
  });
}

double Plan::Effort() const {
  double effort = 0;
  for (const Step& step : steps) effort += compiler::Effort(step, target);
  return effort;
}

int64_t Plan::BytesSavedByEpilogues() const { return OfAll(steps, BytesSavedByEpilogue); }
int64_t Plan::BytesMoved() const { return OfAll(steps, compiler::BytesMoved); }
int64_t Plan::Flops() const { return OfAll(steps, compiler::Flops); }

}  // namespace weft::compiler
