#include "runtime/importer/value.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/dims.h"
#include "proto/schema/layers.pb.h"
#include "runtime/importer/folding.h"

namespace weft::importer {
namespace {

// The dims before the samples, the samples, and those after.
Dims AroundBatch(const Value& x, const Batch& batch) {
  const int64_t samples = x.network().batch_size();
  const int64_t after = StrideOfSamples(x.dims, batch);
  return {x.size() / samples / after, samples, after};
}

Value ForAllSamples(const Value& x) {
  if (!x.batch) return x;
  if (x.node->varies) RefuseMixing();
  const Dims dims = AroundBatch(x, *x.batch);
  lbann_data::Layer::Tessellate repeat;
  repeat.mutable_dims()->Assign(dims.begin(), dims.end());
  return {x.network().Layer(repeat, {NodeAs(x, {dims[0], 1, dims[2]})}), x.dims, x.type};
}

// Nothing unless `x` is a constant that is the same for each of those samples.
std::optional<Value> ForEachSample(const Value& x, const Batch& batch) {
  Network& network = x.network();
  if (!x.IsConstant() || x.size() == 0 || x.dims[batch.axis] % (network.batch_size() * batch.inner) != 0)
    return std::nullopt;
  const Value each = {x.node, x.dims, x.type, batch};
  const Dims own = Squeezed(each.SampleDims()), around = AroundBatch(x, batch);
  if (x.node->Splat()) return each.With(network.Constant(own, *x.node->numbers));
  const std::shared_ptr<const Numbers> all = network.Evaluate(x.node);
  network.Spend(x.size());
  const Node* first = network.Constant(own, Cut(*all, around, 1, 0, 1));
  for (int64_t sample = 1; sample < around[1]; ++sample) {
    if (network.Constant(own, Cut(*all, around, 1, sample, 1)) != first) return std::nullopt;
  }
  return each.With(first);
}

}  // namespace

Type TypeNumbered(int64_t number) {
  if ((number >= 1 && number <= 13 && number != 8) || number == 16) return static_cast<Type>(number);
  if (number == 8) throw Refusal("has strings, and weft computes with numbers");
  throw Refusal("has the element type ", number, "; weft takes booleans, integers, and floats of 16 bits or more");
}

bool IsFloating(Type type) {
  return type == Type::kFloat || type == Type::kDouble || type == Type::kFloat16 || type == Type::kBfloat16;
}

Dims Value::SampleDims() const {
  Dims own = dims;
  if (batch) own[batch->axis] /= network().batch_size();
  return own;
}

int Value::Axis(int64_t axis) const {
  if (axis < -rank() || axis >= rank()) throw Refusal("names the axis ", axis, " of ", DescribeDims(dims));
  return static_cast<int>(axis < 0 ? axis + rank() : axis);
}

Value AmongSamples(const Value& sample, const std::optional<Batch>& batch) {
  Value all = {sample.node, sample.dims, sample.type, batch};
  if (batch) all.dims[batch->axis] *= sample.network().batch_size();
  if (all.size() == 0) all.batch.reset();
  return all;
}

Value Constant(Network& network, const Dims& dims, Numbers numbers, Type type) {
  return {network.Constant(Squeezed(dims), std::move(numbers)), dims, type};
}

Value ListOf(Network& network, const Dims& integers) {
  return Constant(network, {std::ssize(integers)}, {integers.begin(), integers.end()}, Type::kInt64);
}

Value Iota(Network& network, int64_t count, int axis, int rank) {
  network.Spend(count);
  Numbers numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  Dims dims(rank, 1);
  dims[axis] = count;
  return Constant(network, dims, std::move(numbers), Type::kInt64);
}

std::shared_ptr<const Numbers> NumbersOf(const Value& x) {
  return x.network().Evaluate(x.node->varies ? x.node : ForAllSamples(x).node);
}

double NumberOf(const Value& x) {
  if (x.size() != 1) throw Refusal("needs one number where it gets ", DescribeDims(x.dims));
  return NumbersOf(x)->front();
}

Dims IntegersOf(const Value& x) {
  constexpr double kLargest = 0x1p31;
  const std::shared_ptr<const Numbers> numbers = NumbersOf(x);
  x.network().Spend(x.size());
  Dims integers;
  for (const double number : *numbers) {
    if (std::isnan(number)) throw Refusal("needs an integer where it gets NaN");
    integers.push_back(static_cast<int64_t>(std::clamp(number, -kLargest, kLargest)));
  }
  return integers;
}

int64_t IntegerOf(const Value& x) { return IntegersOf(Scalar(x, NumberOf(x)))[0]; }

void RefuseMixing() {
  throw Refusal(
      "mixes the samples of a batch, or tells them apart by their place; if they are independent all the same, give "
      "the batch the size 1 with --dim");
}

Value WithBatch(const Value& x, const std::optional<Batch>& batch) {
  if (x.batch == batch) return x;
  Value all = ForAllSamples(x);
  if (!batch) return all;
  if (const std::optional<Value> each = ForEachSample(all, *batch)) return *each;
  RefuseMixing();
}

Value Whole(const Value& x, int axis) { return x.batch && x.batch->axis == axis ? ForAllSamples(x) : x; }

Value GuessBatch(const Value& x) {
  const int64_t samples = x.network().batch_size();
  for (int axis = 0; samples > 1 && !x.batch && axis < x.rank(); ++axis) {
    if (x.dims[axis] != samples) continue;
    if (const std::optional<Value> each = ForEachSample(x, {axis})) return *each;
  }
  return x;
}

std::optional<Batch> CommonBatch(const Values& values) {
  std::optional<Batch> batch;
  for (const Value& x : values) {
    if (x.batch && x.node->varies) return x.batch;
    if (!batch) batch = x.batch;
  }
  // Constants may still differ between the samples, as the indices of a lookup by (sample, position) do.
  const auto spans_batch = [&](const Value& x) {
    return !x.batch && batch->axis < x.rank() && x.dims[batch->axis] > 1;
  };
  if (batch && std::ranges::all_of(values, &Value::IsConstant) && std::ranges::any_of(values, spans_batch))
    batch.reset();
  return batch;
}

Dims Squeezed(const Dims& dims) {
  Dims longer = dims;
  std::erase(longer, 1);
  return longer.empty() ? Dims{1} : longer;
}

Dims Range(const Dims& dims, int begin, int end) { return {dims.begin() + begin, dims.begin() + end}; }

Dims AxesFrom(int first, int rank) {
  Dims axes(std::max(rank - first, 0));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

bool Stretches(const Dims& from, const Dims& to) {
  return std::ranges::equal(from, to, [](int64_t small, int64_t large) { return small == 1 || small == large; });
}

int64_t StrideOfSamples(const Dims& dims, const Batch& batch) {
  return batch.inner * Count(Range(dims, batch.axis + 1, static_cast<int>(dims.size())));
}

void CheckPositions(int64_t count) {
  if (count > kMostIntegerLabels) throw Refusal("looks up more entries than a float can number");
}

NodeWithAxis WithAxis(const Value& x, int axis) {
  const Dims own = x.SampleDims();
  const int64_t before = Count(Range(own, 0, axis));
  for (int place = 0; place < std::ssize(x.node->dims); ++place) {
    if (x.node->dims[place] == own[axis] && Count(Range(x.node->dims, 0, place)) == before) return {x.node, place};
  }
  return SqueezedAround(x, axis);
}

NodeWithAxis SqueezedAround(const Value& x, int axis) {
  const Dims own = x.SampleDims();
  Dims front = Range(own, 0, axis), back = Range(own, axis + 1, x.rank());
  std::erase(front, 1);
  std::erase(back, 1);
  return {NodeAs(x, Joined(Joined(front, {own[axis]}), back)), static_cast<int>(front.size())};
}

const Node* AsWeights(const Value& x, const std::string& suffix) {
  if (x.node->varies) throw Refusal("has weights that depend on the inputs");
  const Node* source = Unshaped(ForAllSamples(x).node);
  const bool has_layout = x.rank() != 2 || source->dims == x.dims;
  if (source->IsStored() && !source->name.empty() && has_layout) return source;
  Network& network = x.network();
  if (!source->is_constant && !source->IsStored())
    network.Notice("weights that the model computes from others are imported as they come out, and trained as such");
  const Role role = source->IsStored() ? source->role : Role::kUndecided;
  return network.Stored(absl::StrCat(network.origin(), ".", suffix), x.dims, network.Evaluate(source), role);
}

}  // namespace weft::importer
