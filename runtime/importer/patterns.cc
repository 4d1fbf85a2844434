#include "runtime/importer/patterns.h"

#include <algorithm>
#include <cmath>

#include "proto/schema/layers.pb.h"
#include "runtime/importer/value.h"

namespace weft::importer {
namespace {

namespace pb = lbann_data;
using Layers = pb::Layer;

// The first parent of a layer of that type, less any reshaping; null for anything else, and for null.
template <class Parameters>
const Node* Into(const Node* x) {
  return x != nullptr && x->As<Parameters>() != nullptr ? Unshaped(x->parents[0]) : nullptr;
}

int64_t TrailingCount(const Dims& dims, size_t axes) {
  return Count({dims.end() - static_cast<int64_t>(axes), dims.end()});
}

// A value seen as rows of one length.
struct Rows {
  const Node* node = nullptr;
  int64_t length = 0;

  bool operator==(const Rows&) const = default;
};

// The value with one entry for each row, of which `x` has that entry all along the row.
Rows AlongRows(const Node* x) {
  const Node* source = Unstretched(x);
  if (source == x) return {};
  const auto first = std::ranges::mismatch(source->dims, x->dims).in1;
  const auto axes = static_cast<size_t>(source->dims.end() - first);
  return TrailingCount(source->dims, axes) == 1 ? Rows{Unshaped(source), TrailingCount(x->dims, axes)} : Rows();
}

// The stored vector of that length that is each row of `x`.
const Node* VectorInEachRow(const Node* x, int64_t length) {
  const Node *spread = Unstretched(x), *vector = Unshaped(spread);
  if (!vector->IsStored() || vector->role == Role::kFixed || vector->dims != Dims{length}) return nullptr;
  return spread == x || spread->dims.back() == length ? vector : nullptr;
}

// The rows whose means `x` has.
Rows Averaged(const Node* x) {
  const Node* sum = Into<pb::ScaleOperator>(x);
  const auto* reduction = sum != nullptr ? sum->As<Layers::MultiDimReduction>() : nullptr;
  if (reduction == nullptr || reduction->mode() != "sum") return {};
  const Dims& dims = sum->parents[0]->dims;
  const int64_t length = TrailingCount(dims, reduction->axes_size());
  const bool is_mean = reduction->axes(0) + reduction->axes_size() == dims.size() &&
                       x->As<pb::ScaleOperator>()->constant() == 1 / static_cast<double>(length);
  return is_mean ? Rows{Unshaped(sum->parents[0]), length} : Rows();
}

const Node* AsRows(const Node* x, int64_t length) {
  return x->dims.back() == length ? x : x->network->Reshaped(x, {Count(x->dims) / length, length});
}

// x / sqrt(mean(x^2) + epsilon), where x may be centred. `factor` divides or multiplies.
const Node* Normalization(const Node* x, const Node* factor, bool divides) {
  const auto [of_row, length] = AlongRows(factor);
  const Node* shifted = Into<pb::SqrtOperator>(divides ? of_row : Into<pb::ReciprocalOperator>(of_row));
  if (shifted == nullptr && !divides) shifted = Into<pb::RsqrtOperator>(of_row);
  const Node* mean_square = Into<pb::AddConstantOperator>(shifted);
  if (mean_square == nullptr) return nullptr;
  const double epsilon = shifted->As<pb::AddConstantOperator>()->constant();
  const Rows squares = Averaged(mean_square);
  if (squares.length != length || Into<pb::SquareOperator>(squares.node) != x || !(epsilon >= 0)) return nullptr;
  if (const Node* raw = Into<pb::SubtractOperator>(x)) {
    const Rows means = AlongRows(Unshaped(x->parents[1]));
    if (means.length == length && Averaged(means.node) == Rows{raw, length}) {
      Layers::LayerNorm norm;
      norm.set_start_dim(-1);
      norm.mutable_epsilon()->set_value(epsilon);
      return x->network->Layer(norm, {AsRows(raw, length)});
    }
  }
  Layers::RMSNorm norm;
  norm.set_epsilon(epsilon);
  norm.set_scale(false);
  return x->network->Layer(norm, {AsRows(x, length)});
}

// The layer `x` with other parameters, and one more weights object.
const Node* Extended(const Node* x, const proto::Message& parameters, const Node* vector) {
  Nodes weights = x->weights;
  weights.push_back(vector);
  const std::string origin = x->network->origin();
  x->network->set_origin(x->name);
  const Node* layer = x->network->Layer(parameters, x->parents, weights);
  x->network->set_origin(origin);
  return layer;
}

const Node* WithScale(const Node* x, const Node* factor) {
  const Node* scale = x->weights.empty() ? VectorInEachRow(factor, x->dims.back()) : nullptr;
  if (scale == nullptr) return nullptr;
  if (const auto* plain = x->As<Layers::LayerNorm>(); plain != nullptr && plain->start_dim() == -1) {
    Layers::LayerNorm norm = *plain;
    norm.set_scale(true);
    return Extended(x, norm, scale);
  }
  if (const auto* plain = x->As<Layers::RMSNorm>(); plain != nullptr && plain->num_dims() <= 1) {
    Layers::RMSNorm norm = *plain;
    norm.clear_scale();
    return Extended(x, norm, scale);
  }
  return nullptr;
}

const Node* WithBias(const Node* x, const Node* term) {
  const Node* bias = VectorInEachRow(term, x->dims.back());
  if (bias == nullptr) return nullptr;
  if (const auto* plain = x->As<Layers::LayerNorm>(); plain != nullptr && plain->start_dim() == -1 && !plain->bias()) {
    Layers::LayerNorm norm = *plain;
    norm.set_bias(true);
    return Extended(x, norm, bias);
  }
  if (const auto* plain = x->As<Layers::FullyConnected>(); plain != nullptr && !plain->has_bias()) {
    Layers::FullyConnected dense = *plain;
    dense.set_has_bias(true);
    return Extended(x, dense, bias);
  }
  if (const auto* plain = x->As<Layers::ChannelwiseFullyConnected>(); plain != nullptr && x->weights.size() == 1) {
    Layers::ChannelwiseFullyConnected dense = *plain;
    dense.clear_bias();
    return Extended(x, dense, bias);
  }
  return nullptr;
}

// The number by which `x` divides its first parent, if it does.
std::optional<double> DivisorOf(const Node* x) {
  if (const auto* scale = x->As<pb::ScaleOperator>()) return 1 / scale->constant();
  return x->As<pb::DivideOperator>() != nullptr ? x->parents[1]->Splat() : std::nullopt;
}

// (uniform < keep) / keep is the mask of a dropout, as of stochastic depth, and must be all ones outside training.
const Node* DropoutMask(const Node* x) {
  const std::optional<double> keep = DivisorOf(x);
  const Node* test = keep ? Unshaped(x->parents[0]) : nullptr;
  const Node* noise = Into<pb::LessConstantOperator>(test);
  if (noise == nullptr || noise->As<Layers::Uniform>() == nullptr || !(*keep > 0) || *keep > 1 ||
      std::abs(test->As<pb::LessConstantOperator>()->constant() - *keep) > 1e-6)
    return nullptr;
  Layers::Dropout dropout;
  dropout.set_keep_prob(*keep);
  return x->network->RandomLayer(dropout, {x->network->Constant(x->dims, {1})});
}

}  // namespace

const Node* Unstretched(const Node* x) {
  if (x->As<Layers::Tessellate>() == nullptr) return x;
  return Stretches(x->parents[0]->dims, x->dims) ? x->parents[0] : x;
}

const Node* Recognize(const Node* x) {
  if (const Node* mask = DropoutMask(x)) return mask;
  if (x->parents.size() != 2) return x;
  for (const int side : {0, 1}) {
    const Node *a = Unshaped(x->parents[side]), *b = Unshaped(x->parents[1 - side]), *found = nullptr;
    if (x->As<pb::AddOperator>() != nullptr) found = WithBias(a, b);
    if (x->As<pb::DivideOperator>() != nullptr && side == 0) found = Normalization(a, b, /*divides=*/true);
    if (x->As<pb::MultiplyOperator>() != nullptr) {
      found = Normalization(a, b, /*divides=*/false);
      if (found == nullptr) found = WithScale(a, b);
    }
    if (found != nullptr) return found;
  }
  return x;
}

}  // namespace weft::importer
