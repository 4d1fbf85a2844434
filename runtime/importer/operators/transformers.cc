// The operators of opset 23 for transformers.

#include <cmath>

#include "base/dims.h"
#include "runtime/importer/arithmetic.h"
#include "runtime/importer/attention.h"
#include "runtime/importer/operators/operators.h"
#include "runtime/importer/products.h"
#include "runtime/importer/views.h"

namespace weft::importer {
namespace {

// As [items, heads, steps, size].
Value ByHead(const Value& x, int64_t heads) {
  if (x.rank() == 4 && x.size() > 0) return x;
  if (x.rank() != 3 || heads < 1 || x.size() == 0)
    throw Refusal("cannot cut ", DescribeDims(x.dims), " into ", heads, " heads");
  return Transpose(Reshape(x, {x.dims[0], x.dims[1], heads, x.dims[2] / heads}), {0, 2, 1, 3});
}

Value LaidOutLike(const Value& input, const Value& y) {
  return input.rank() == 4 ? y : Reshape(Transpose(y, {0, 2, 1, 3}), {y.dims[0], y.dims[2], y.dims[1] * y.dims[3]});
}

// Neighbouring heads of the queries share one of the keys or values.
Value ForEachHead(const Value& x, int64_t heads) {
  const Dims& dims = x.dims;
  const Value grouped = Unsqueeze(x, 2);
  return Reshape(Tile(grouped, {dims[0], dims[1], heads / dims[1], dims[2], dims[3]}, grouped.batch),
                 {dims[0], heads, dims[2], dims[3]});
}

// What is added to the scores.
Value AttentionBias(Call& call, const Value& scores, int64_t past) {
  const auto open_where = [&](const Value& holds) {
    return Where(holds, Scalar(scores, 0), Scalar(scores, -HUGE_VAL));
  };
  const int64_t queries = scores.dims[2], keys = scores.dims[3];
  const Value places = Iota(call.network(), keys);
  Value bias = Scalar(scores, 0), first_query = Scalar(places, static_cast<double>(past));
  if (call.Has(3)) {
    bias = call[3].type == Type::kBool ? open_where(call[3]) : call[3];
    Dims missing(bias.rank());
    missing[bias.Axis(-1)] = bias.dims.back() == 1 ? 0 : keys - bias.dims.back();
    bias = Pad(bias, Dims(bias.rank()), missing, "constant", -HUGE_VAL);
  }
  if (call.Has(6)) {
    const Value lengths = Reshape(call[6], {call[6].size(), 1, 1, 1});
    bias = bias + open_where(Less(places, lengths));
    first_query = lengths - static_cast<double>(queries);
  }
  return call.Flag("is_causal")
             ? bias + open_where(LessEqual(places, Iota(call.network(), queries, 0, 2) + first_query))
             : bias;
}

Results Attention(Call& call) {
  call.Ignore({"softmax_precision"});
  const int64_t shared_heads = call.Int("kv_num_heads", 0);
  const Value queries = ByHead(call[0], call.Int("q_num_heads", 0));
  const auto with_past = [&](int input, int past) {
    const Value x = ByHead(call[input], shared_heads);
    if (call.Has(past) && call[past].rank() != 4) throw Refusal("needs a past of 4 axes");
    return call.Has(past) ? Concatenate({call[past], x}, 2) : x;
  };
  const Value keys = with_past(1, 4), values = with_past(2, 5);
  const int64_t heads = queries.dims[1];
  const double scale = call.Float("scale", 1 / std::sqrt(static_cast<double>(queries.dims[3]))),
               cap = call.Float("softcap", 0);
  const Value scores = MatMul(queries, Transposed(ForEachHead(keys, heads))) * scale;
  const Value capped = cap == 0 ? scores : Apply<lbann_data::TanhOperator>(scores / cap) * cap;
  const Value bias = AttentionBias(call, scores, call.Has(4) ? call[4].dims[2] : 0), masked = capped + bias;
  const Value raw = Softmax(masked, 3);
  const std::optional<Value> kept = WithoutDeadRows(raw);
  const Value shares = kept ? *kept : Where(Equal(Reduce("max", masked, {3}), -HUGE_VAL), Scalar(raw, 0), raw);
  const int64_t shown = call.Int("qk_matmul_output_mode", 0);
  if (shown < 0 || shown > 3) throw Refusal("has the qk_matmul_output_mode ", shown);
  const Values stages = {scores, capped, masked, shares};
  return Values{LaidOutLike(call[0], MatMul(shares, ForEachHead(values, heads))), keys, values, stages[shown]};
}

Results RotaryEmbedding(Call& call) {
  const Value x = ByHead(call[0], call.Int("num_heads", 0));
  const int64_t size = x.dims[3], given = call.Int("rotary_embedding_dim", 0), turned = given == 0 ? size : given;
  const auto of_places = [&](int input) {
    const Value table = call.Has(3) ? Take(call[input], call[3], call[input].Axis(0)) : call[input];
    return Unsqueeze(WithRank(table, 3), 1);
  };
  const Value cosine = of_places(1), sine = of_places(2);
  const Values parts = Split(x, 3, {turned, size - turned});
  const int axis = call.Flag("interleaved") ? 4 : 3;
  const Values pair = Unstack(
      Reshape(parts[0], Joined(Range(x.dims, 0, 3), axis == 4 ? Dims{turned / 2, 2} : Dims{2, turned / 2})), axis);
  const Value y = Stack({pair[0] * cosine - pair[1] * sine, pair[0] * sine + pair[1] * cosine}, axis);
  return LaidOutLike(call[0], Concatenate({Reshape(y, parts[0].dims), parts[1]}, 3));
}

}  // namespace

Operators TransformerOperators() { return {{"Attention", Attention}, {"RotaryEmbedding", RotaryEmbedding}}; }

}  // namespace weft::importer
