#include "runtime/importer/views.h"

#include <algorithm>

#include "base/dims.h"
#include "proto/schema/layers.pb.h"

namespace weft::importer {
namespace {

using Layers = lbann_data::Layer;

Value Nothing(const Value& like, const Dims& dims) { return Constant(like.network(), dims, {}, like.type); }

bool IsTable(const Value& x, const Value& indices) {
  const Node* node = x.node;
  if (!node->IsStored() || node->dims != x.dims || x.rank() != 2 || x.batch) return false;
  return node->role == Role::kTrained || (!node->name.empty() && indices.node->varies);
}

// Where the entry at a position in the flattened batch is: its sample, and its position there.
std::pair<int64_t, int64_t> Locate(int64_t position, int64_t stride, int64_t samples) {
  return {position / stride % samples, position / stride / samples * stride + position % stride};
}

// The positions within a sample, if the result's samples lie there and all pick alike from their own.
std::optional<Numbers> OwnPositions(const Value& x, const Dims& positions, const Dims& dims, const Batch& batch) {
  const int64_t samples = x.network().batch_size(), from = StrideOfSamples(x.dims, x.batch.value());
  const int64_t to = StrideOfSamples(dims, batch);
  Numbers own(positions.size() / samples);
  for (int64_t i = 0; i < std::ssize(positions); ++i) {
    const auto [sample, place] = Locate(i, to, samples);
    const auto [source, position] =
        positions[i] < 0 ? std::pair(sample, positions[i]) : Locate(positions[i], from, samples);
    if (sample == 0) own[place] = static_cast<double>(position);
    if (source != sample || own[place] != static_cast<double>(position)) return std::nullopt;
  }
  return own;
}

// Constant indices along the axis of the samples, as masks that are looked up by (sample, position) have.
Value TakeAcrossSamples(const Value& x, const Value& indices, int axis, const Dims& dims) {
  if (indices.node->varies) RefuseMixing();
  x.network().Spend(Count(dims));
  const Dims list = IntegersOf(indices);
  const int64_t inner = Count(Range(x.dims, axis + 1, x.rank())), rows = Count(Range(x.dims, 0, axis));
  Dims positions;
  for (int64_t row = 0; row < rows; ++row) {
    for (const int64_t index : list) {
      for (int64_t i = 0; i < inner; ++i)
        positions.push_back(index < 0 || index >= x.dims[axis] ? -1 : (row * x.dims[axis] + index) * inner + i);
    }
  }
  return Pick(x, positions, dims);
}

bool IsRun(const Numbers& indices, int64_t size) {
  const auto is_gap = [](double a, double b) { return b != a + 1; };
  return indices.front() >= 0 && indices.back() < static_cast<double>(size) &&
         std::ranges::adjacent_find(indices, is_gap) == indices.end();
}

const Node* Gathered(const Value& x, const Value& indices, int axis) {
  Network& network = x.network();
  const Dims list = Squeezed(indices.SampleDims());
  if (IsTable(x, indices) && axis == 0) {
    Layers::Embedding embedding;
    embedding.set_num_embeddings(x.dims[0]);
    embedding.set_embedding_dim(x.dims[1]);
    embedding.set_strict(indices.node->varies);
    return network.Layer(embedding, {NodeAs(indices, list)}, {x.node});
  }
  if (indices.IsConstant()) {
    const std::shared_ptr<const Numbers> numbers = network.Evaluate(indices.node);
    if (IsRun(*numbers, x.dims[axis])) {
      const auto first = static_cast<int64_t>(numbers->front());
      return Slice(x, axis, first, first + std::ssize(*numbers)).node;
    }
  }
  CheckPositions(x.dims[axis]);
  const auto [node, place] = WithAxis(x, axis);
  Layers::Gather gather;
  gather.mutable_axis()->set_value(place);
  return network.Layer(gather, {node, NodeAs(indices, {Count(list)})});
}

}  // namespace

Value Reshape(const Value& x, const Dims& dims) {
  if (Count(dims) != x.size()) throw Refusal("cannot turn ", DescribeDims(x.dims), " into ", DescribeDims(dims));
  if (!x.batch) return {x.node, dims, x.type};
  const int64_t stride = StrideOfSamples(x.dims, *x.batch), span = stride * x.network().batch_size();
  int64_t after = 1;
  for (int axis = static_cast<int>(dims.size()) - 1; axis >= 0; after *= dims[axis--]) {
    if (stride % after == 0 && after * dims[axis] % span == 0) return {x.node, dims, x.type, {{axis, stride / after}}};
  }
  return {WithBatch(x, std::nullopt).node, dims, x.type};
}

Value Unsqueeze(const Value& x, int axis) {
  return Reshape(x, Joined(Joined(Range(x.dims, 0, axis), {1}), Range(x.dims, axis, x.rank())));
}

Value Squeeze(const Value& x, int axis) {
  return Reshape(x, Joined(Range(x.dims, 0, axis), Range(x.dims, axis + 1, x.rank())));
}

Value WithRank(const Value& x, int rank) {
  if (rank < x.rank()) throw Refusal("needs at most ", rank, " axes where it gets ", DescribeDims(x.dims));
  return Reshape(x, Joined(Dims(rank - x.rank(), 1), x.dims));
}

Value Transpose(const Value& x, const Dims& order) {
  if (!std::ranges::is_permutation(order, AxesFrom(0, x.rank())))
    throw Refusal("cannot put the axes of ", DescribeDims(x.dims), " in the order ", DescribeDims(order));
  const Dims own = x.SampleDims();
  Value y = {x.node, {}, x.type};
  Layers::TensorPermute permute;
  for (const int64_t axis : order) {
    if (x.batch && x.batch->axis == axis) y.batch = {y.rank(), x.batch->inner};
    y.dims.push_back(x.dims[axis]);
    if (own[axis] != 1) permute.add_axes(axis - std::count(own.begin(), own.begin() + axis, 1));
  }
  if (y.size() == 0) return Nothing(x, y.dims);
  if (std::ranges::is_sorted(permute.axes())) return y;
  const Node* source = NodeAs(x, Squeezed(own));
  if (const auto* earlier = source->As<Layers::TensorPermute>()) {
    for (uint32_t& axis : *permute.mutable_axes()) axis = earlier->axes(static_cast<int>(axis));
    source = source->parents[0];
  }
  return y.With(std::ranges::is_sorted(permute.axes()) ? source : x.network().Layer(permute, {source}));
}

Value MoveAxis(const Value& x, int from, int to) {
  Dims order = AxesFrom(0, x.rank());
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  return Transpose(x, order);
}

Dims Broadcast(const Dims& a, const Dims& b) {
  if (a.size() < b.size()) return Broadcast(b, a);
  Dims dims = a;
  for (size_t i = 0; i < b.size(); ++i) {
    int64_t& dim = dims[a.size() - b.size() + i];
    if (dim != b[i] && dim != 1 && b[i] != 1)
      throw Refusal("cannot broadcast ", DescribeDims(a), " and ", DescribeDims(b));
    if (dim == 1) dim = b[i];
  }
  return dims;
}

Value Tile(const Value& x, const Dims& dims, const std::optional<Batch>& batch) {
  if (Count(dims) == 0) return Nothing(x, dims);
  const bool is_shared = batch && !x.batch && x.dims[batch->axis] == 1;
  const Value source = is_shared ? x : WithBatch(x, batch);
  Value y = {source.node, dims, x.type, batch};
  const Dims from = source.SampleDims(), to = y.SampleDims();
  if (from == to) return y;
  Dims tile;
  Layers::Tessellate repeat;
  for (size_t axis = 0; axis < to.size(); ++axis) {
    if (to[axis] == 1) continue;
    tile.push_back(from[axis]);
    repeat.add_dims(to[axis]);
  }
  return y.With(x.network().Layer(repeat, {NodeAs(source, tile)}));
}

Value Expand(const Value& x, const Dims& dims) {
  const Dims all = Broadcast(x.dims, dims);
  const Value source = WithRank(x, static_cast<int>(all.size()));
  const int64_t samples = x.network().batch_size();
  std::optional<Batch> batch = source.batch;
  for (int axis = 0; !batch && samples > 1 && axis < source.rank(); ++axis) {
    if (source.dims[axis] == 1 && all[axis] == samples) batch = {axis};
  }
  return Tile(source, all, batch);
}

Values Split(const Value& x, int axis, const Dims& sizes) {
  Dims points = {0};
  for (const int64_t size : sizes) {
    if (size < 0 || size > x.dims[axis]) throw Refusal("cannot cut ", size, " entries from ", x.dims[axis]);
    if (size > 0) points.push_back(points.back() + size);
  }
  if (points.back() != x.dims[axis]) throw Refusal("cuts ", x.dims[axis], " entries into ", DescribeDims(sizes));
  const bool is_cut = points.size() > 2 && x.size() > 0;
  const Value whole = is_cut ? Whole(x, axis) : x;
  Nodes nodes = {whole.node};
  if (is_cut) {
    const auto [node, place] = WithAxis(whole, axis);
    nodes = x.network().Pieces(node, place, points);
  }
  Values pieces;
  size_t next = 0;
  for (const int64_t size : sizes) {
    Value piece = whole;
    piece.dims[axis] = size;
    pieces.push_back(piece.size() == 0 ? Nothing(x, piece.dims) : piece.With(nodes[next++]));
  }
  return pieces;
}

Value Slice(const Value& x, int axis, int64_t begin, int64_t end) {
  if (begin < 0 || end < begin || end > x.dims[axis])
    throw Refusal("cannot take the entries from ", begin, " to ", end, " of ", x.dims[axis]);
  if (end - begin == x.dims[axis]) return x;
  Dims dims = x.dims;
  dims[axis] = end - begin;
  if (Count(dims) == 0) return Nothing(x, dims);
  const Value whole = Whole(x, axis);
  const auto [node, place] = WithAxis(whole, axis);
  return {x.network().Pieces(node, place, {begin, end})[0], dims, x.type, whole.batch};
}

Value Concatenate(const Values& pieces, int axis) {
  if (pieces.empty()) throw Refusal("joins nothing");
  Value y = pieces[0];
  y.dims[axis] = 0;
  Values filled;
  for (const Value& piece : pieces) {
    if (piece.dims == Dims{0} && y.rank() > 1) continue;  // PyTorch's empty tensor goes with any other.
    Dims across = piece.dims;
    if (piece.rank() == y.rank()) across[axis] = y.dims[axis];
    if (across != y.dims)
      throw Refusal("cannot join ", DescribeDims(pieces[0].dims), " and ", DescribeDims(piece.dims));
    y.dims[axis] += piece.dims[axis];
    if (piece.size() > 0) filled.push_back(piece.node->varies ? piece : Whole(piece, axis));
  }
  if (filled.size() < 2) return filled.empty() ? Nothing(y, y.dims) : filled[0];
  y.batch = CommonBatch(filled);
  const bool joins_batches = y.batch && y.batch->axis == axis;
  Layers::Concatenation join;
  Nodes parents;
  for (const Value& piece : filled) {
    if (joins_batches && piece.dims[axis] % (y.batch->inner * y.network().batch_size()) != 0) RefuseMixing();
    const auto [node, place] = SqueezedAround(WithBatch(piece, y.batch), axis);
    join.set_axis(place);
    parents.push_back(node);
  }
  return y.With(y.network().Layer(join, parents));
}

Value Stack(const Values& pieces, int axis) {
  Values widened;
  for (const Value& piece : pieces) {
    if (axis > piece.rank()) throw Refusal("names the axis ", axis, " of ", DescribeDims(piece.dims));
    widened.push_back(Unsqueeze(piece, axis));
  }
  return Concatenate(widened, axis);
}

Values Unstack(const Value& x, int axis) {
  x.network().Spend(64 * x.dims[axis]);
  Values pieces = Split(x, axis, Dims(x.dims[axis], 1));
  for (Value& piece : pieces) piece = Squeeze(piece, axis);
  return pieces;
}

Value Take(const Value& x, const Value& indices, int axis) {
  const Dims dims = Joined(Joined(Range(x.dims, 0, axis), indices.dims), Range(x.dims, axis + 1, x.rank()));
  if (Count(dims) == 0) return Nothing(x, dims);
  if (x.batch && x.batch->axis == axis && x.node->varies) return TakeAcrossSamples(x, indices, axis, dims);
  Value table = Whole(x, axis), list = indices;
  if (!table.IsConstant() && !table.node->varies && !table.batch) list = GuessBatch(list);
  if (table.batch && list.batch) {
    Value& same_for_all = table.node->varies ? list : table;
    same_for_all = WithBatch(same_for_all, std::nullopt);
  }
  std::optional<Batch> batch = list.batch ? list.batch : table.batch;
  if (batch) batch->axis += list.batch ? axis : (batch->axis > axis ? list.rank() - 1 : 0);
  return {Gathered(table, list, axis), dims, x.type, batch};
}

Value Reverse(const Value& x, int axis) {
  Dims indices = IntegersOf(Iota(x.network(), x.dims[axis]));
  std::ranges::reverse(indices);
  return Take(x, ListOf(x.network(), indices), axis);
}

Value Pick(const Value& x, const Dims& positions, const Dims& dims) {
  Network& network = x.network();
  if (!x.batch || !x.node->varies)
    return Reshape(Take(Reshape(WithBatch(x, std::nullopt), {x.size()}), ListOf(network, positions), 0), dims);
  for (int axis = 0; axis < std::ssize(dims); ++axis) {
    if (dims[axis] % network.batch_size() != 0) continue;
    for (const int64_t inner : {dims[axis] / network.batch_size(), int64_t{1}}) {
      const Batch batch = {axis, inner};
      const std::optional<Numbers> own = OwnPositions(x, positions, dims, batch);
      if (!own) continue;
      const Value sample = x.Sample(), list = Constant(network, {std::ssize(*own)}, *own, Type::kInt64);
      return {Take(Reshape(sample, {sample.size()}), list, 0).node, dims, x.type, batch};
    }
  }
  RefuseMixing();
}

Value Pad(Value x, const Dims& before, const Dims& after, const std::string& mode, double value) {
  Layers::Pad pad;
  if (mode != "constant") pad.set_mode(mode);
  pad.set_value(value);
  for (int axis = 0; axis < x.rank(); ++axis) {
    x = Slice(x, axis, std::max<int64_t>(-before[axis], 0), x.dims[axis] + std::min<int64_t>(after[axis], 0));
    if (before[axis] > 0 || after[axis] > 0) x = Whole(x, axis);
  }
  Value y = x;
  Dims shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const int64_t front = std::max<int64_t>(before[axis], 0), back = std::max<int64_t>(after[axis], 0);
    const int64_t size = x.SampleDims()[axis];
    y.dims[axis] += front + back;
    if (size == 1 && front + back == 0) continue;
    shape.push_back(size);
    if (front + back == 0 && pad.before().empty()) continue;
    pad.add_before(front);
    pad.add_after(back);
  }
  return pad.before().empty() ? x : y.With(x.network().Layer(pad, {NodeAs(x, shape)}));
}

}  // namespace weft::importer
