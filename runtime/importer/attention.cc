#include "runtime/importer/attention.h"

#include <algorithm>
#include <cmath>

#include "proto/schema/layers.pb.h"
#include "runtime/importer/arithmetic.h"
#include "runtime/importer/patterns.h"
#include "runtime/importer/views.h"

namespace weft::importer {
namespace {

namespace pb = lbann_data;
using Layers = pb::Layer;

// What minus infinity becomes in a mask.
constexpr double kNever = -1e31;

// A node by itself, in its own dims.
Value Bare(const Node* node) { return {node, node->dims}; }

// The least that broadcasts to `node`.
Value Compact(const Node* node) {
  while (Unstretched(node) != node) node = Unstretched(node);
  return Bare(node);
}

bool IsScaledProduct(const Node* x) {
  const bool is_scaled =
      x->As<pb::ScaleOperator>() != nullptr || (x->As<pb::DivideOperator>() != nullptr && x->parents[1]->Splat());
  return (is_scaled ? x->parents[0] : x)->As<Layers::MatMul>() != nullptr;
}

// Replacing scores by a very low number is the same as adding it, unless that is all a row has.
std::optional<Value> MaskOfSelection(const Node* x) {
  const auto* select = x->As<pb::SelectOperator>();
  if (select == nullptr || select->constant_if_true() == select->constant_if_false()) return std::nullopt;
  const double low = select->constant_if_true() ? select->value_if_true() : select->value_if_false();
  if (!(low <= -1e9)) return std::nullopt;
  const Value condition = Compact(x->parents[0]), blocked = Scalar(condition, low), open = Scalar(condition, 0);
  const Value mask = select->constant_if_true() ? Where(condition, blocked, open) : Where(condition, open, blocked);
  const bool is_same = std::isinf(low) || Reduce("max", mask, {mask.rank() - 1}).node->Splat() == 0;
  return is_same ? std::optional(mask) : std::nullopt;
}

struct MaskedScores {
  const Node* scores;
  Values masks;
};

std::optional<MaskedScores> FindScores(const Node* x, int depth = 3) {
  if (IsScaledProduct(x)) return {{x, {}}};
  const bool adds = x->As<pb::AddOperator>() != nullptr;
  if (depth == 0 || x->parents.size() != 2 || (!adds && x->As<pb::SelectOperator>() == nullptr)) return std::nullopt;
  for (int side = adds ? 0 : 1; side < 2; ++side) {
    std::optional<MaskedScores> found = FindScores(x->parents[side], depth - 1);
    if (!found) continue;
    const std::optional<Value> mask = adds ? Compact(x->parents[1 - side]) : MaskOfSelection(x);
    if (!mask) return std::nullopt;
    found->masks.push_back(*mask);
    return found;
  }
  return std::nullopt;
}

// The lowest float is infinite in bf16, and a row of infinities makes NaN of all gradients. This keeps the order.
Value Finite(const Value& mask) { return Max(Max(mask, mask * 1e-8 - 1e30), kNever); }

const Node* WithOneFiniteMask(const Node* x) {
  const std::optional<MaskedScores> found = FindScores(x);
  if (!found || found->masks.empty()) return x;
  Value mask = found->masks[0];
  for (size_t i = 1; i < found->masks.size(); ++i) mask = mask + found->masks[i];
  return NodeAs(Bare(found->scores) + Finite(mask), x->dims);
}

bool IsSoftmaxOfRows(const Node* x) {
  const auto* softmax = x->As<Layers::ChannelwiseSoftmax>();
  return softmax != nullptr && softmax->dim() == -1;
}

}  // namespace

Value Softmax(const Value& x, int axis) {
  if (x.size() == 0) return x;
  const Value whole = Whole(x, axis);
  const auto [node, place] = WithAxis(whole, axis);
  if (node->dims.size() == 1) return whole.With(x.network().Layer(Layers::Softmax(), {node}));
  const bool is_last = place + 1 == std::ssize(node->dims);
  Layers::ChannelwiseSoftmax softmax;
  softmax.set_single_dim_mode(true);
  softmax.set_dim(is_last ? -1 : place);
  return whole.With(x.network().Layer(softmax, {is_last ? WithOneFiniteMask(node) : node}));
}

std::optional<Value> WithoutDeadRows(const Value& shares) {
  if (!IsSoftmaxOfRows(shares.node)) return std::nullopt;
  const std::optional<MaskedScores> found = FindScores(shares.node->parents[0]);
  if (!found) return std::nullopt;
  if (found->masks.empty()) return shares;
  const Value& mask = found->masks[0];
  const Value is_live = Less(0.9 * kNever, Reduce("max", mask, {mask.rank() - 1}));
  return shares.With((Bare(shares.node) * is_live).node);
}

std::optional<RowsKept> AsRowsKept(const Value& x) {
  if (x.node->As<pb::MultiplyOperator>() == nullptr || !IsSoftmaxOfRows(x.node->parents[0])) return std::nullopt;
  const Value factor = Compact(x.node->parents[1]);
  if (factor.dims.back() != 1 || x.node->dims.back() != x.SampleDims().back() || x.dims.back() != x.node->dims.back())
    return std::nullopt;
  Dims rows = x.node->dims;
  rows.back() = 1;
  Value is_live = x.With(Tile(factor, rows, std::nullopt).node);
  is_live.dims.back() = 1;
  return {{x.With(x.node->parents[0]), is_live}};
}

}  // namespace weft::importer
