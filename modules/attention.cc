#include <absl/strings/str_cat.h>

#include <algorithm>
#include <cmath>

#include "base/dims.h"
#include "graph/build_layer.h"
#include "modules/module_state.h"
#include "weft/error.h"
#include "weft/layers.h"
#include "weft/modules.h"

namespace weft {
namespace {

using internal::Dims;
using internal::ModuleCall;

std::vector<internal::WeightsSpec> ProjectionWeights(bool self_attention) {
  using Names = std::vector<std::string>;
  std::vector<internal::WeightsSpec> weights;
  for (const std::string& name : self_attention ? Names{"qkv", "output"} : Names{"query", "key", "value", "output"}) {
    weights.push_back({name + "_matrix", GlorotNormalInitializer{}});
    weights.push_back({name + "_bias", ConstantInitializer{}});
  }
  return weights;
}

// `mask`, repeated along the leading axes of `scores` that it lacks.
Layer FitMask(Layer mask, Layer scores, const ModuleCall& call, std::source_location at) {
  const std::optional<Dims> has = mask.dims(), wanted = scores.dims();
  if (!has || has->size() >= 3) return mask;
  if (wanted && !std::equal(has->rbegin(), has->rend(), wanted->rbegin())) {
    throw Error(SourcePosition::Of(at),
                absl::StrCat(call.context().origin, " has the scores [heads, queries, keys] = ", DescribeDims(*wanted),
                             ", which a mask of ", DescribeDims(*has), " does not fit"))
        .Hint("give the mask those dims, the last two, or the last");
  }
  Dims padded(3 - has->size(), 1);
  padded.insert(padded.end(), has->begin(), has->end());
  return Tessellate(Reshape(mask, {.dims = padded, .name = call.Name("_mask")}, at),
                    {.name = call.Name("_all_heads_masks"), .hint_layer = scores}, at);
}

}  // namespace

MultiheadAttention::MultiheadAttention(const Graph& graph, Options options, std::source_location at)
    : Module(internal::MakeState(graph,
                                 {.type = "MultiheadAttention",
                                  .stem = "multiheadattention",
                                  .sizes = {{"embed_dim", options.embed_dim}, {"num_heads", options.num_heads}},
                                  .weights = ProjectionWeights(options.self_attention)},
                                 options, at)),
      options_(std::move(options)) {
  const auto fail = [&](const auto&... complaint) {
    return Error(SourcePosition::Of(at), absl::StrCat(state().description(), complaint...));
  };
  if (options_.embed_dim % options_.num_heads != 0) {
    throw fail(" cannot cut embed_dim ", options_.embed_dim, " into ", options_.num_heads, " equal heads");
  }
  if (const bool is_rate = options_.dropout >= 0 && options_.dropout < 1; !is_rate) {
    throw fail(" needs a dropout of at least 0 and below 1, but got ", options_.dropout);
  }
}

Layer MultiheadAttention::operator()(Layer x, const std::optional<Layer>& mask, std::source_location at) const {
  return (*this)(x, x, x, mask, at);
}

Layer MultiheadAttention::operator()(Layer queries, Layer keys, Layer values, const std::optional<Layer>& mask,
                                     std::source_location at) const {
  if (options_.self_attention && (keys != queries || values != queries)) {
    throw Error(SourcePosition::Of(at), state().description() + " has self_attention, but got different sequences")
        .Hint("pass one sequence, or turn self_attention off");
  }
  const int64_t embed = options_.embed_dim, heads = options_.num_heads, head_size = embed / heads;
  const ModuleCall call = state().BeginInstance();
  const auto project = [&](Layer x, size_t pair, int64_t size, const std::string& suffix) {
    return ChannelwiseFullyConnected(x,
                                     {.output_channel_dims = {size},
                                      .name = call.Name(suffix),
                                      .weights = {weights()[2 * pair], weights()[2 * pair + 1]}},
                                     at);
  };
  // [steps, embed] gives [heads, steps, head_size].
  const auto by_head = [&](Layer x, const std::string& suffix) {
    return Permute(Reshape(x, {.dims = {-1, heads, head_size}, .name = call.Name(suffix + "_split")}, at),
                   {.axes = {1, 0, 2}, .name = call.Name(suffix + "_heads")}, at);
  };

  const std::vector<Layer> projected =
      options_.self_attention
          ? Slice(project(queries, 0, 3 * embed, "_qkv_fc"),
                  {.axis = 1, .slice_points = {0, embed, 2 * embed, 3 * embed}, .name = call.Name("_qkv_slice")}, at)
          : std::vector{project(queries, 0, embed, "_queries_fc"), project(keys, 1, embed, "_keys_fc"),
                        project(values, 2, embed, "_values_fc")};
  const Layer q =
      by_head(Scale(projected[0], {.constant = 1 / std::sqrt(head_size), .name = call.Name("_all_heads_scale")}, at),
              "_queries");
  const Layer k = by_head(projected[1], "_keys"), v = by_head(projected[2], "_values");

  Layer scores = Matmul(q, k, {.transpose_b = true, .name = call.Name("_all_heads_matmul")}, at);
  if (mask) scores = Add(scores, FitMask(*mask, scores, call, at), {.name = call.Name("_all_heads_mask")}, at);
  Layer shares =
      ChannelwiseSoftmax(scores, {.dim = -1, .single_dim_mode = true, .name = call.Name("_all_heads_softmax")}, at);
  if (options_.dropout > 0) {
    shares = Dropout(shares, {.keep_prob = 1 - options_.dropout, .name = call.Name("_all_heads_drop")}, at);
  }
  const Layer mixed = Permute(Matmul(shares, v, {.name = call.Name("_all_heads")}, at),
                              {.axes = {1, 0, 2}, .name = call.Name("_by_step")}, at);
  const Layer joined = Reshape(mixed, {.dims = {-1, embed}, .name = call.Name("_heads_concat")}, at);
  return project(joined, weights().size() / 2 - 1, embed, "");
}

Layer CausalMask(const Graph& graph, int64_t length, std::source_location at) {
  constexpr float kBlocked = -1e9;
  if (length < 1) throw Error(SourcePosition::Of(at), absl::StrCat("a mask needs a positive length, but got ", length));
  ValueInitializer entries;
  for (int64_t query = 0; query < length; ++query) {
    for (int64_t key = 0; key < length; ++key) entries.values.push_back(key > query ? kBlocked : 0);
  }
  const Weights mask(graph, {.initializer = {entries, at}, .optimizer = {NoOptimizer{}, at}}, at);
  return WeightsLayer(graph, {.dims = {length, length}, .weights = {mask}}, at);
}

}  // namespace weft
