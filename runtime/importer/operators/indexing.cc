// Operators that look entries up, or put them in place. Each finds positions in its flattened data, of a sample if
// the indices vary, and of the whole batch if they are constant.

#include <algorithm>

#include "base/dims.h"
#include "proto/schema/layers.pb.h"
#include "runtime/importer/arithmetic.h"
#include "runtime/importer/operators/operators.h"
#include "runtime/importer/views.h"

namespace weft::importer {
namespace {

double StrideOf(const Dims& dims, int axis) {
  return static_cast<double>(Count(Range(dims, axis + 1, static_cast<int>(dims.size()))));
}

Value Flat(const Value& x) { return Reshape(x, {x.size()}); }

// For GatherElements and ScatterElements.
Value ElementPositions(const Dims& data, const Value& indices, int axis) {
  if (indices.rank() != std::ssize(data)) throw Refusal("needs indices with the axes of ", DescribeDims(data));
  Value others = Scalar(indices, 0);
  for (int other = 0; other < indices.rank(); ++other) {
    if (other == axis) continue;
    if (indices.dims[other] > data[other]) throw Refusal("has more indices than data along the axis ", other);
    others = others + Iota(indices.network(), indices.dims[other], other, indices.rank()) * StrideOf(data, other);
  }
  return Wrapped(indices, data[axis]) * StrideOf(data, axis) + others;
}

// For GatherND and ScatterND: the rows, which have the axes that the tuples do not name.
Value RowsOfTuples(const Dims& data, const Value& tuples, int shared) {
  const int last = tuples.Axis(-1);
  if (shared < 0 || shared > last || shared + tuples.dims[last] > std::ssize(data) ||
      Range(data, 0, shared) != Range(tuples.dims, 0, shared) || tuples.dims[last] == 0)
    throw Refusal("cannot look ", DescribeDims(tuples.dims), " up in ", DescribeDims(data));
  const Dims table = Range(data, 0, shared + static_cast<int>(tuples.dims[last]));
  Value rows = Scalar(tuples, 0);
  for (int axis = 0; axis < shared; ++axis)
    rows = rows + Iota(tuples.network(), data[axis], axis, last) * StrideOf(table, axis);
  int axis = shared;
  for (const Value& index : Unstack(tuples, last)) {
    rows = Wrapped(index, data[axis]) * StrideOf(table, axis) + rows;
    ++axis;
  }
  return rows;
}

// The batch of values that are looked up sample by sample, which must be on one of the first `shared` axes but `axis`.
std::optional<Batch> SharedBatch(const Values& values, int shared, int axis = -1) {
  const std::optional<Batch> batch = CommonBatch(values);
  if (batch && (batch->axis >= shared || batch->axis == axis)) RefuseMixing();
  return batch;
}

Results GatherTuples(Call& call) {
  const Value &x = call[0], &tuples = call[1];
  const auto shared = static_cast<int>(call.Int("batch_dims", 0));
  const auto look_up = [&](const Value& data, const Value& indices) {
    const Value rows = RowsOfTuples(data.dims, indices, shared);
    const int named = shared + static_cast<int>(indices.dims.back());
    return Take(Reshape(data, Joined({Count(Range(data.dims, 0, named))}, Range(data.dims, named, data.rank()))), rows,
                0);
  };
  const std::optional<Batch> batch = CommonBatch({x, tuples});
  if (!batch || batch->axis >= std::min({shared, x.rank(), tuples.rank()}))
    return look_up(x, x.batch && tuples.IsConstant() ? WithBatch(tuples, std::nullopt) : tuples);
  return AmongSamples(look_up(WithBatch(x, batch).Sample(), WithBatch(tuples, batch).Sample()), batch);
}

Value Scattered(const Value& updates, const Value& positions, int64_t size) {
  lbann_data::Layer::Scatter scatter;
  scatter.add_dims(size);
  const Dims list = {updates.size()};
  return {updates.network().Layer(scatter, {NodeAs(updates, list), NodeAs(positions, list)}), {size}, updates.type};
}

// Constant positions that replace entries, as an assignment to a slice has. They may well span the batch.
Value Replaced(const Value& x, const Value& positions, const Value& updates) {
  x.network().Spend(x.size());
  Dims sources(x.size(), -1);
  Numbers is_replaced(x.size());
  int64_t source = 0;
  for (const int64_t position : IntegersOf(positions)) {
    if (position < 0 || position >= x.size()) throw Refusal("has an index out of range");
    sources[position] = source++;
    is_replaced[position] = 1;
  }
  return Where(Constant(x.network(), x.dims, std::move(is_replaced), Type::kBool), Pick(updates, sources, x.dims), x);
}

// `locate` gives the position in the data of each update.
Value Scatter(Call& call, int shared, int axis, absl::FunctionRef<Value(const Dims&, const Value&)> locate) {
  const bool adds = call.Choice("reduction", {"none", "add"}) == "add";
  const auto positions_of = [&](const Value& x, const Value& indices, const Value& updates) {
    Value positions = locate(x.dims, indices);
    if (positions.size() != updates.size())
      throw Refusal("has ", updates.size(), " updates for ", positions.size(), " places");
    return positions;
  };
  if (call[2].size() == 0) return call[0];
  if (call[1].IsConstant() && !adds)
    return Replaced(call[0], positions_of(call[0], WithBatch(call[1], std::nullopt), call[2]), call[2]);
  const std::optional<Batch> batch = SharedBatch(call.Tensors(), shared, axis);
  const auto own = [&](int input) {
    if (batch && batch->axis >= call[input].rank()) RefuseMixing();
    return WithBatch(call[input], batch).Sample();
  };
  const Value x = own(0), updates = own(2), positions = positions_of(x, own(1), updates);
  CheckPositions(x.size());
  const Value sums = Reshape(Scattered(updates, positions, x.size()), x.dims);
  if (adds) return AmongSamples(x + sums, batch);
  // ONNX leaves open which of several updates of one place wins, and these are usually equal.
  const Value counts = Reshape(Scattered(Constant(x.network(), updates.dims, {1}), positions, x.size()), x.dims);
  return AmongSamples(Where(Less(0, counts), sums / Max(counts, 1), x), batch);
}

Results ScatterElements(Call& call) {
  const int axis = call[0].Axis(call.Int("axis", 0));
  return Scatter(call, call[0].rank(), axis,
                 [&](const Dims& data, const Value& indices) { return ElementPositions(data, indices, axis); });
}

Results ScatterTuples(Call& call) {
  return Scatter(call, 0, -1, [](const Dims& data, const Value& tuples) {
    const Value rows = RowsOfTuples(data, tuples, 0);
    const double width = StrideOf(data, static_cast<int>(tuples.dims.back()) - 1);
    return Unsqueeze(Flat(rows), 1) * width + Iota(tuples.network(), static_cast<int64_t>(width));
  });
}

Results Gather(Call& call) {
  const int axis = call[0].Axis(call.Int("axis", 0));
  return Take(call[0], Wrapped(call[1], call[0].dims[axis]), axis);
}

Results OneHot(Call& call) {
  const int64_t depth = IntegerOf(call[1]);
  const Values values = Unstack(Flat(call[2]), 0);
  if (values.size() != 2 || depth < 1) throw Refusal("needs a positive depth and two values");
  const Value indices = Wrapped(CastTo(call[0], Type::kInt64), depth);
  const int axis = Unsqueeze(indices, 0).Axis(call.Int("axis", -1));
  return Where(Equal(Unsqueeze(indices, axis), Iota(call.network(), depth, axis, indices.rank() + 1)), values[1],
               values[0]);
}

Results Compress(Call& call) {
  const Value x = call.HasAttribute("axis") ? call[0] : Flat(call[0]);
  const Dims keeps = IntegersOf(call[1]);
  Dims kept;
  for (int64_t i = 0; i < std::ssize(keeps); ++i) {
    if (keeps[i] != 0) kept.push_back(i);
  }
  return Take(x, ListOf(call.network(), kept), x.Axis(call.Int("axis", 0)));
}

Results NonZero(Call& call) {
  const Value& x = call[0];
  const std::shared_ptr<const Numbers> numbers = NumbersOf(x);
  call.network().Spend(x.size() * x.rank());
  Numbers places;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const auto stride = static_cast<int64_t>(StrideOf(x.dims, axis));
    for (int64_t i = 0; i < x.size(); ++i) {
      if ((*numbers)[i] != 0) places.push_back(static_cast<double>(i / stride % x.dims[axis]));
    }
  }
  return Constant(call.network(), {x.rank(), std::ssize(places) / std::max(x.rank(), 1)}, places, Type::kInt64);
}

Results ReverseSequence(Call& call) {
  const Value& x = call[0];
  const int time = x.Axis(call.Int("time_axis", 0)), items = x.Axis(call.Int("batch_axis", 1));
  Dims dims(x.rank(), 1);
  dims[items] = x.dims[items];
  const Value lengths = Reshape(call[1], dims), steps = Iota(call.network(), x.dims[time], time, x.rank());
  return TakeAlong(x, Expand(Where(Less(steps, lengths), lengths - 1 - steps, steps), x.dims), time);
}

}  // namespace

Value Wrapped(const Value& indices, int64_t size) {
  const auto count = static_cast<double>(size);
  return Where(Less(indices, 0), indices + count, indices);
}

Value TakeAlong(const Value& x, const Value& indices, int axis) {
  if (indices.size() == 0) return indices.As(x.type);
  if (indices.IsConstant())
    return Pick(x, IntegersOf(ElementPositions(x.dims, WithBatch(indices, std::nullopt), axis)), indices.dims);
  if (!x.batch) return Take(Flat(x), ElementPositions(x.dims, indices, axis), 0);
  const std::optional<Batch> batch = SharedBatch({x, indices}, std::min(x.rank(), indices.rank()), axis);
  const Value data = WithBatch(x, batch).Sample();
  return AmongSamples(Take(Flat(data), ElementPositions(data.dims, WithBatch(indices, batch).Sample(), axis), 0),
                      batch);
}

Operators IndexingOperators() {
  return {
      {"Gather", Gather},
      {"GatherElements",
       [](Call& call) -> Results { return TakeAlong(call[0], call[1], call[0].Axis(call.Int("axis", 0))); }},
      {"GatherND", GatherTuples},
      {"Scatter", ScatterElements},
      {"ScatterElements", ScatterElements},
      {"ScatterND", ScatterTuples},
      {"OneHot", OneHot},
      {"Compress", Compress},
      {"NonZero", NonZero},
      {"ReverseSequence", ReverseSequence},
  };
}

}  // namespace weft::importer
