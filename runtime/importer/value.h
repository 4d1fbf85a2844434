#pragma once

#include <absl/functional/function_ref.h>

#include "compiler/ir/type.h"
#include "runtime/importer/network.h"

// ONNX's tensors hold a whole batch, somewhere among their axes. Layers see one sample. A value ties the two together.
namespace weft::importer {

// By ONNX's numbers.
enum class Type {
  kFloat = 1,
  kUint8 = 2,
  kInt8 = 3,
  kUint16 = 4,
  kInt16 = 5,
  kInt32 = 6,
  kInt64 = 7,
  kBool = 9,
  kFloat16 = 10,
  kDouble = 11,
  kUint32 = 12,
  kUint64 = 13,
  kBfloat16 = 16,
};

// Refuses those that weft cannot hold in floats.
Type TypeNumbered(int64_t number);
bool IsFloating(Type type);

// Where the samples lie: entry i along `axis` belongs to sample i / inner % batch size.
struct Batch {
  int axis;
  int64_t inner = 1;

  bool operator==(const Batch&) const = default;
};

struct Value;
using Values = std::vector<Value>;

struct Value {
  // The entries of one sample in their order, in whatever dims the layer that made them left them. Null for an absent
  // input, and for a sequence.
  const Node* node = nullptr;
  Dims dims{};  // As in ONNX.
  Type type = Type::kFloat;
  std::optional<Batch> batch{};           // Without one, each sample sees all entries.
  std::shared_ptr<const Values> items{};  // Of a sequence.

  // If not 0, these are positions in the whole batch, of which a sample knows only the remainders by this.
  int64_t modulus = 0;

  explicit operator bool() const { return node != nullptr || items != nullptr; }
  Network& network() const { return *node->network; }
  int rank() const { return static_cast<int>(dims.size()); }
  int64_t size() const { return Count(dims); }
  bool IsConstant() const { return node->is_constant; }
  // The same entries, said to be of another type.
  Value As(Type other) const { return {node, dims, other, batch}; }
  // Another layer's output, with entries that correspond to these.
  Value With(const Node* other) const { return {other, dims, type, batch}; }
  // The dims of what one sample has of it, with as many axes.
  Dims SampleDims() const;
  // One sample, as if there were no others.
  Value Sample() const { return {node, SampleDims(), type}; }
  // Counts a negative axis from the end.
  int Axis(int64_t axis) const;
};

// The inverse of `Value::Sample`.
Value AmongSamples(const Value& sample, const std::optional<Batch>& batch);

// A single number fills the dims.
Value Constant(Network& network, const Dims& dims, Numbers numbers, Type type = Type::kFloat);
inline Value Scalar(const Value& like, double number) { return Constant(like.network(), {}, {number}, like.type); }
Value ListOf(Network& network, const Dims& integers);
// 0, 1, 2, ... along one axis of so many.
Value Iota(Network& network, int64_t count, int axis = 0, int rank = 1);

// These refuse a value that depends on the inputs. Integers beyond any size, such as a slice's open end, are clamped.
std::shared_ptr<const Numbers> NumbersOf(const Value& x);
double NumberOf(const Value& x);
Dims IntegersOf(const Value& x);
int64_t IntegerOf(const Value& x);

// The value with its samples there, or with none. Only what is the same for all samples can change.
Value WithBatch(const Value& x, const std::optional<Batch>& batch);
// The value with all of that axis in each sample.
Value Whole(const Value& x, int axis);
// A constant that repeats itself along an axis of the batch's size is taken to be one for each sample.
Value GuessBatch(const Value& x);
// That of the first value that varies and has one, or else of the first that has one.
std::optional<Batch> CommonBatch(const Values& values);
[[noreturn]] void RefuseMixing();

// Drops the axes of size 1, but leaves at least one axis.
Dims Squeezed(const Dims& dims);
Dims Range(const Dims& dims, int begin, int end);
using ir::Joined;
Dims AxesFrom(int first, int rank);
// Whether each dim of `from` is 1 or that of `to`.
bool Stretches(const Dims& from, const Dims& to);
// How far apart the entries of neighbouring samples lie.
int64_t StrideOfSamples(const Dims& dims, const Batch& batch);
// Refuses positions among so many entries, if a float cannot number them.
void CheckPositions(int64_t count);
inline const Node* NodeAs(const Value& x, const Dims& dims) { return x.network().Reshaped(x.node, dims); }

// The node in dims of which one is that axis of the sample, and its place among them.
struct NodeWithAxis {
  const Node* node;
  int axis;
};
NodeWithAxis WithAxis(const Value& x, int axis);
// The same in the dims of the sample, less its other axes of size 1, whatever dims the node has now.
NodeWithAxis SqueezedAround(const Value& x, int axis);

// What a layer takes as weights. A computed value becomes a tensor of its own, named after the layer and `suffix`.
const Node* AsWeights(const Value& x, const std::string& suffix);

}  // namespace weft::importer
