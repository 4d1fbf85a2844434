#include "runtime/importer/network.h"

#include <algorithm>
#include <set>
#include <string_view>

#include "base/dims.h"
#include "proto/schema/layers.pb.h"
#include "runtime/importer/folding.h"

namespace weft::importer {
namespace {

using Layers = lbann_data::Layer;

// docs/limits.md states these.
constexpr size_t kMostNodes = 300'000, kMostAxes = 16;
constexpr int64_t kMostEntries = int64_t{1} << 36, kLeastBudget = int64_t{1} << 26;

std::string_view BytesOf(const Numbers& numbers) {
  return {reinterpret_cast<const char*>(numbers.data()), numbers.size() * sizeof(double)};
}

// Tells 0 from -0, and takes NaN for itself.
bool IsUniform(const Numbers& numbers) {
  const std::string_view bytes = BytesOf(numbers);
  return !bytes.empty() && bytes.substr(sizeof(double)) == bytes.substr(0, bytes.size() - sizeof(double));
}

bool OnlyMoves(const Node& layer) {
  return layer.As<Layers::Reshape>() != nullptr || layer.As<Layers::TensorPermute>() != nullptr;
}

// Repeats would take room, and a matrix that may yet be a layer's weights has to stay recognizable.
bool StaysLayer(const Node& layer) {
  if (layer.As<Layers::Tessellate>() != nullptr) return true;
  return OnlyMoves(layer) && (!layer.parents[0]->IsStored() || layer.parents[0]->role == Role::kUndecided);
}

}  // namespace

int64_t Count(const Dims& dims) {
  if (dims.size() > kMostAxes) throw Refusal("has a tensor of ", dims.size(), " axes, more than ", kMostAxes);
  int64_t nonzero = 1;
  for (const int64_t dim : dims) {
    if (dim < 0 || dim > kMostEntries / nonzero) throw Refusal("cannot have the dims ", DescribeDims(dims));
    nonzero *= std::max<int64_t>(dim, 1);
  }
  return std::ranges::count(dims, 0) > 0 ? 0 : nonzero;
}

std::optional<double> Node::Splat() const {
  return IsStored() && is_constant && numbers->size() == 1 ? std::optional(numbers->front()) : std::nullopt;
}

const Node* Unshaped(const Node* x) { return x->As<Layers::Reshape>() != nullptr ? x->parents[0] : x; }

Network::Network(int64_t batch_size, int64_t stored_entries)
    : batch_size_(batch_size), budget_(kLeastBudget + 8 * stored_entries) {}

void Network::Notice(const std::string& text) {
  if (std::ranges::count(notices_, text) == 0) notices_.push_back(text);
}

void Network::Spend(int64_t entries) {
  budget_ -= entries;
  if (budget_ < 0) throw Exhaustion("computes far more constants than it stores");
}

Node& Network::Add(Node node) {
  if (nodes_.size() == kMostNodes) throw Exhaustion(absl::StrCat("needs more than ", kMostNodes, " layers"));
  Count(node.dims);
  node.id = static_cast<int>(nodes_.size());
  return nodes_.emplace_back(std::move(node));
}

const Node* Network::Input(const std::string& name, const Dims& dims) {
  return &Add({.network = this, .kind = Node::Kind::kInput, .dims = dims, .name = name, .varies = true});
}

const Node* Network::Stored(const std::string& name, const Dims& dims, std::shared_ptr<const Numbers> numbers,
                            Role role) {
  const Node* known = Find(name);
  if (known != nullptr && (known->dims == dims || dims.empty()) && *known->numbers == *numbers) return known;
  const Node* node = &Add({.network = this,
                           .kind = Node::Kind::kStored,
                           .dims = dims.empty() ? Dims{1} : dims,
                           .name = name,
                           .role = role,
                           .is_constant = role != Role::kTrained,
                           .numbers = std::move(numbers)});
  if (!name.empty()) stored_.try_emplace(name, node);
  return node;
}

const Node* Network::Find(const std::string& name) const {
  const auto found = stored_.find(name);
  return found == stored_.end() ? nullptr : found->second;
}

const Node* Network::Constant(const Dims& dims, Numbers numbers) {
  if (Count(dims) == 0) numbers.clear();
  if (IsUniform(numbers)) numbers = {numbers[0]};
  Nodes& alike = constants_[{dims, std::hash<std::string_view>()(BytesOf(numbers))}];
  for (const Node* known : alike) {
    if (BytesOf(*known->numbers) == BytesOf(numbers)) return known;
  }
  return alike.emplace_back(Stored("", dims, std::make_shared<const Numbers>(std::move(numbers)), Role::kFixed));
}

Node Network::Draft(const proto::Message& parameters, const Nodes& parents, const Nodes& weights) {
  const auto is_empty = [](const Node* x) { return Count(x->dims) == 0; };
  if (std::ranges::any_of(parents, is_empty) || std::ranges::any_of(weights, is_empty))
    throw Refusal("works on a tensor without entries");
  const std::shared_ptr<proto::Message> copy(parameters.New());
  copy->CopyFrom(parameters);
  return {.network = this,
          .kind = Node::Kind::kLayer,
          .dims = OutputDims(parameters, parents),
          .name = origin_,
          .parameters = copy,
          .parents = parents,
          .weights = weights,
          .varies = std::ranges::any_of(parents, &Node::varies),
          .is_constant = weights.empty() && std::ranges::all_of(parents, &Node::is_constant)};
}

const Node* Network::Layer(const proto::Message& parameters, const Nodes& parents, const Nodes& weights) {
  std::string key = absl::StrCat(parameters.GetTypeName(), " ", parents.size());
  for (const Nodes* list : {&parents, &weights}) {
    for (const Node* node : *list) absl::StrAppend(&key, " ", node->id);
  }
  absl::StrAppend(&key, ":", parameters.SerializeAsString());
  if (const auto known = layers_.find(key); known != layers_.end()) return known->second;
  Node layer = Draft(parameters, parents, weights);
  const Node* folded = layer.is_constant ? Folded(layer) : nullptr;
  return layers_[key] = folded != nullptr ? folded : &Add(std::move(layer));
}

const Node* Network::RandomLayer(const proto::Message& parameters, const Nodes& parents) {
  Node layer = Draft(parameters, parents, {});
  layer.varies = true;
  layer.is_constant = false;
  return &Add(std::move(layer));
}

const Node* Network::Folded(const Node& layer) {
  const bool has_splats = std::ranges::all_of(layer.parents, [](const Node* x) { return x->Splat().has_value(); });
  const bool only_repeats = OnlyMoves(layer) || layer.As<Layers::Tessellate>() != nullptr;
  if (has_splats && only_repeats && layer.parents[0]->role == Role::kFixed)
    return Constant(layer.dims, *layer.parents[0]->numbers);
  if (has_splats && layer.parameters->GetTypeName().ends_with("Operator")) {
    std::vector<Operand> operands;
    for (const Node* parent : layer.parents) operands.push_back({{1}, *parent->numbers});
    return Constant(layer.dims, Fold(*layer.parameters, std::move(operands)));
  }
  return StaysLayer(layer) ? nullptr : Constant(layer.dims, Compute(layer));
}

const Node* Network::Reshaped(const Node* x, const Dims& dims) {
  if (x->dims == dims) return x;
  if (Unshaped(x)->dims == dims) return Unshaped(x);
  Layers::Reshape reshape;
  reshape.mutable_dims()->Assign(dims.begin(), dims.end());
  return Layer(reshape, {Unshaped(x)});
}

Nodes Network::Pieces(const Node* x, int axis, const Dims& points) {
  Layers::Slice slice;
  slice.set_axis(axis);
  slice.mutable_slice_points()->Assign(points.begin(), points.end());
  const Node* whole = x->is_constant ? nullptr : Layer(slice, {x});
  Nodes pieces;
  for (int piece = 0; piece + 1 < std::ssize(points); ++piece) {
    Dims dims = x->dims;
    dims[axis] = points[piece + 1] - points[piece];
    if (whole == nullptr) {
      Spend(x->Splat() ? 1 : Count(dims));
      pieces.push_back(
          Constant(dims, x->Splat() ? *x->numbers : Cut(*Evaluate(x), x->dims, axis, points[piece], dims[axis])));
      continue;
    }
    const std::string key = absl::StrCat(whole->id, "/", piece);
    if (!layers_.contains(key)) {
      layers_[key] = &Add({.network = this,
                           .kind = Node::Kind::kPiece,
                           .dims = dims,
                           .name = origin_,
                           .parents = {whole},
                           .piece = piece,
                           .varies = x->varies});
    }
    pieces.push_back(layers_[key]);
  }
  return pieces;
}

Numbers Network::Compute(const Node& node) {
  if (!node.weights.empty()) throw Refusal("needs a constant where it gets the output of a layer with weights");
  Spend(Count(node.dims));
  if (node.kind == Node::Kind::kPiece) {
    const Node* whole = node.parents[0]->parents[0];
    const auto& slice = *node.parents[0]->As<Layers::Slice>();
    const auto axis = static_cast<int>(slice.axis());
    return Cut(*Evaluate(whole), whole->dims, axis, slice.slice_points(node.piece), node.dims[axis]);
  }
  if (node.As<Layers::Slice>() != nullptr) return {};  // Its pieces have the numbers.
  if (node.As<Layers::Reshape>() != nullptr) return *Evaluate(node.parents[0]);
  std::vector<Operand> operands;
  for (const Node* parent : node.parents) {
    Spend(Count(parent->dims));
    operands.push_back({parent->dims, *Evaluate(parent)});
  }
  if (node.As<Layers::MatMul>() != nullptr) Spend(Count(node.dims) / 4 * node.parents[0]->dims.back());
  return Fold(*node.parameters, std::move(operands));
}

std::shared_ptr<const Numbers> Network::Evaluate(const Node* x) {
  if (x->varies) throw Refusal("needs a constant where it gets a value that depends on the inputs");
  // Parents have lower numbers, so going up through them needs no recursion.
  std::set<int> wanted;
  for (Nodes pending = {x}; !pending.empty();) {
    const Node* node = pending.back();
    pending.pop_back();
    if (!node->numbers && wanted.insert(node->id).second)
      pending.insert(pending.end(), node->parents.begin(), node->parents.end());
  }
  for (const int id : wanted) nodes_[id].numbers = std::make_shared<const Numbers>(Compute(nodes_[id]));
  const int64_t count = Count(x->dims);
  if (std::ssize(*x->numbers) == count) return x->numbers;
  Spend(count);
  return std::make_shared<const Numbers>(count, x->numbers->front());
}

}  // namespace weft::importer
