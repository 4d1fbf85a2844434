#include "tests/runtime/comm/random_model.h"

#include <array>
#include <numeric>
#include <random>

namespace weft::testing {
namespace {

using Dims = std::vector<int64_t>;

int64_t CountOf(const Dims& dims) { return std::reduce(dims.begin(), dims.end(), int64_t{1}, std::multiplies()); }

class ModelMaker {
 public:
  ModelMaker(uint64_t seed, int ranks) : random_(seed), ranks_(ranks) {}

  void Make(DataType datatype, RandomModel& made) {
    Dims dims = {Pick(1, 4)};
    for (int64_t count = Pick(1, 3), axis = 0; axis < count; ++axis) dims.push_back(Pick(3, count == 3 ? 9 : 17));
    usual_ = Strategy();
    made.data = {.samples = Pick(0, 3) == 0 ? Dims{CountOf(dims)} : dims, .responses = dims};
    Layer x = Input(graph_, DataField::kSamples, {.dims = *made.data.samples, .attributes = Placed()});
    x = Reshape(x, {.dims = dims, .attributes = Placed()});
    earlier_ = {x, Input(graph_, DataField::kResponses, {.dims = dims, .attributes = Placed()})};
    x = Convolve(x);
    for (int64_t count = Pick(1, 7); count > 0; --count) {
      try {
        const Layer next = Next(x);
        constexpr int64_t kLargest = 4000;
        if (CountOf(*next.dims()) > 0 && CountOf(*next.dims()) <= kLargest) earlier_.push_back(x = next);
      } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the layer did not fit its input.
      }
    }
    const Layer loss = MeanSquaredError(Tanh(x, {.attributes = Placed()}), Scale(Alike(x), {.constant = 0.5}));
    const Layer focus = Scale(L2Norm2(Softmax(x, {.softmax_mode = "instance"})), {.constant = 3});
    const ParallelStrategy whole = Pick(0, 3) == 0 ? usual_ : ParallelStrategy();
    const RankMesh mesh = {whole.depth_groups, whole.height_groups, whole.width_groups, Groups(), Groups()};
    made.batch_size = Pick(1, 5);
    made.experiment = Export({.objective = {loss, focus}, .datatype = datatype}, {.mesh = mesh},
                             Sgd{.learn_rate = 0.1, .momentum = 0.5});
  }

 private:
  int64_t Pick(int64_t least, int64_t most) { return least + static_cast<int64_t>(random_() % (most - least + 1)); }
  Dims Picks(const Layer& x, int64_t least, int64_t most) {
    Dims list(SpatialRank(x));
    for (int64_t& each : list) each = Pick(least, most);
    return list;
  }
  static int64_t SpatialRank(const Layer& x) { return std::ssize(*x.dims()) - 1; }
  static int64_t Channels(const Layer& x) { return x.dims()->front(); }

  // A divisor of the number of ranks, or 0.
  int64_t Groups() {
    const int64_t number = Pick(0, 12);
    return number % 5 == 0 ? 0 : std::gcd(number, ranks_);
  }

  ParallelStrategy Strategy() {
    ParallelStrategy strategy;
    std::array axes = {&strategy.width_groups, &strategy.height_groups, &strategy.depth_groups,
                       &strategy.channel_groups};
    int64_t left = ranks_;
    for (int i = 0; i < 2; ++i) {
      const int64_t groups = std::gcd(std::array<int64_t, 5>{2, 2, 3, 6, 12}.at(Pick(0, 4)), left);
      int64_t& own = *axes.at(Pick(0, 6) % 4);
      own = std::max<int64_t>(own, 1) * groups;
      left /= groups;
    }
    return strategy;
  }

  LayerAttributes Placed() {
    const int64_t kind = Pick(0, 9);
    const ParallelStrategy other = Strategy();
    return {.data_layout = Pick(0, 1) == 0 ? DataLayout::kModelParallel : DataLayout::kDataParallel,
            .parallel_strategy = kind < 6    ? std::optional(usual_)
                                 : kind == 6 ? std::optional(other)
                                             : std::nullopt};
  }

  std::vector<Weights> SomeWeights(int count) {
    std::vector<Weights> all;
    all.reserve(count);
    for (int i = 0; i < count; ++i) {
      all.emplace_back(graph_, WeightsOptions{.initializer = UniformInitializer{-0.4, 0.6},
                                              .sharded = Pick(0, 2) == 0,
                                              .sharding_strategy = static_cast<ShardingStrategy>(Pick(0, 2))});
    }
    return all;
  }

  Layer Alike(const Layer& x) {
    for (const Layer& other : earlier_) {
      if (other != x && other.dims() == x.dims() && Pick(0, 1) == 0) return other;
    }
    return Sigmoid(x, {.attributes = Placed()});
  }

  Layer Convolve(const Layer& x) {
    const int64_t groups = Pick(0, 3) == 0 ? Channels(x) : 1;
    const Dims size = Picks(x, 1, 3);
    return Tanh(Convolution(x, {.num_dims = SpatialRank(x),
                                .out_channels = groups * Pick(1, 3),
                                .kernel_size = size,
                                .stride = Pick(0, 2) == 0 ? Picks(x, 1, 3) : Dims{1},
                                .padding = Picks(x, 1, 2),
                                .groups = groups,
                                .dilation = Picks(x, 1, 2),
                                .weights = SomeWeights(2),
                                .attributes = Placed()}));
  }

  Layer Pool(const Layer& x, const std::string& mode) {
    return Pooling(x, {.pool_mode = mode,
                       .num_dims = SpatialRank(x),
                       .has_vectors = true,
                       .pool_dims = Picks(x, 2, 3),
                       .pool_pads = Picks(x, 0, 1),
                       .pool_strides = Picks(x, 1, 3),
                       .attributes = Placed()});
  }

  Layer Rows(const Layer& x) {
    constexpr int64_t kMostRows = 24;
    const bool are_few = CountOf(*x.dims()) <= kMostRows * x.dims()->back();
    return Reshape(x, {.dims = are_few ? Dims{-1, x.dims()->back()} : Dims{x.dims()->back(), -1}});
  }

  Layer Project(const Layer& x, int64_t size) {
    return ChannelwiseFullyConnected(x, {.output_channel_dims = {size},
                                         .transpose = Pick(0, 1) == 0,
                                         .weights = SomeWeights(2),
                                         .attributes = Placed()});
  }

  Layer Next(const Layer& x) {
    const int64_t rank = SpatialRank(x), axis = Pick(0, rank), size = x.dims()->at(axis);
    switch (Pick(0, 21)) {
      case 0:
        return Convolve(x);
      case 1:
        return Deconvolution(x, {.num_dims = rank,
                                 .out_channels = Pick(1, 3),
                                 .kernel_size = Picks(x, 1, 4),
                                 .stride = Picks(x, 1, 3),
                                 .padding = Picks(x, 0, 1),
                                 .weights = SomeWeights(2),
                                 .attributes = Placed()});
      case 2:
        return Pool(x, "max");
      case 3:
        return Pool(x, Pick(0, 1) == 0 ? "average" : "average_no_pad");
      case 4: {
        const Layer pooled = Pool(x, "max");
        return Unpooling(Tanh(pooled), {.num_dims = rank, .hint_layer = pooled, .attributes = Placed()});
      }
      case 5:
        return Upsample(
            x, {.num_dims = rank, .has_vectors = true, .scale_factors = Picks(x, 1, 3), .attributes = Placed()});
      case 6:
        return Interpolate(x, {.size = Picks(x, 2, 14), .align_corners = Pick(0, 1) == 0, .attributes = Placed()});
      case 7:
        return Pad(x, {.mode = std::array{"constant", "circular", "reflect", "replicate"}.at(Pick(0, 3)),
                       .before = Picks(x, 0, 2),
                       .after = Picks(x, 0, 3),
                       .attributes = Placed()});
      case 8:
        return BatchNormalization(
            x, {.epsilon = 0.01, .statistics_group_size = -1, .weights = SomeWeights(2), .attributes = Placed()});
      case 9:
        return GroupNorm(
            x, {.num_groups = Pick(1, 2), .epsilon = 0.01, .weights = SomeWeights(2), .attributes = Placed()});
      case 10:
        return LayerNorm(
            x, {.epsilon = 0.01, .scale = true, .start_dim = axis, .weights = SomeWeights(1), .attributes = Placed()});
      case 11:
        return Dropout(x, {.keep_prob = 0.7, .attributes = Placed()});
      case 12:
        return Multiply(x, Alike(x), {.attributes = Placed()});
      case 13:
        return Concatenation(
            {x, Alike(x), Slice(x, {.axis = axis, .slice_points = {0, Pick(0, 1) == 0 ? size : 1}})[0]},
            {.axis = axis, .attributes = Placed()});
      case 14:
        return Slice(x, {.axis = axis, .slice_points = {0, size / 2, size}, .attributes = Placed()})[Pick(0, 1)];
      case 15: {
        Dims order(rank + 1);
        std::iota(order.begin(), order.end(), 0);
        std::swap(order[axis], order[Pick(0, rank)]);
        return Permute(x, {.axes = order, .attributes = Placed()});
      }
      case 16:
        return Reshape(x, {.dims = {Pick(1, 3), -1, size}, .attributes = Placed()});
      case 17: {
        const Layer hidden = Tanh(Project(Rows(x), Pick(2, 9)));
        return Tanh(Project(hidden, Pick(2, 9)));
      }
      case 18:
        return MultiheadAttention(
            graph_,
            {.embed_dim = 6, .num_heads = Pick(1, 3), .self_attention = Pick(0, 1) == 0, .attributes = Placed()})(
            Rows(x));
      case 19:
        return Reshape(
            Tanh(FullyConnected(
                x, {.num_neurons = 30, .has_bias = true, .weights = SomeWeights(2), .attributes = Placed()})),
            {.dims = {2, 3, 5}});
      case 20: {
        const ParallelInTime exactly = {.max_levels = 1, .group_size = Groups()};
        const Layer steps = Reshape(Project(Reshape(x, {.dims = {1, -1}}), 14), {.dims = {-1, 2}});
        return Lstm(Tanh(steps), {.hidden_size = 3,
                                  .parallel_in_time = Pick(0, 1) == 0 ? std::optional(exactly) : std::nullopt,
                                  .attributes = Placed()});
      }
      default: {
        const Layer tokens = Scale(Sigmoid(Reshape(earlier_[0], {.dims = {-1}})), {.constant = 7});
        const Layer vectors = Embedding(tokens, {.num_embeddings = 7,
                                                 .embedding_dim = Rows(x).dims()->back(),
                                                 .weights = SomeWeights(1),
                                                 .attributes = Placed()});
        return Tanh(Matmul(Scale(Rows(x), {.constant = 0.1}), Slice(vectors, {.slice_points = {0, 3}})[0],
                           {.transpose_b = true, .attributes = Placed()}));
      }
    }
  }

  std::mt19937_64 random_;
  int64_t ranks_;
  Graph graph_;
  ParallelStrategy usual_;
  std::vector<Layer> earlier_;
};

}  // namespace

RandomModel::RandomModel(uint64_t seed, int ranks, DataType datatype) { ModelMaker(seed, ranks).Make(datatype, *this); }

}  // namespace weft::testing
