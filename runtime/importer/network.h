#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/strings/str_cat.h>

#include <deque>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "proto/reflection.h"

// The layers that an import makes. Like an experiment's, they see one sample and know nothing of ONNX.
namespace weft::importer {

using Dims = std::vector<int64_t>;
using Numbers = std::vector<double>;

// Why a node cannot be imported, as the end of a sentence about it.
class Refusal : public std::runtime_error {
 public:
  explicit Refusal(const auto&... words) : std::runtime_error(absl::StrCat(words...)) {}
};

// The model is beyond a limit, so that it is no use to go on with other nodes.
class Exhaustion : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Refuses negative dims, and more entries than any model has.
int64_t Count(const Dims& dims);

// Whether training changes a stored tensor. An undecided one is trained where a layer takes it as its weights, and is
// a constant elsewhere.
enum class Role { kFixed, kUndecided, kTrained };

class Network;
struct Node;
using Nodes = std::vector<const Node*>;

struct Node {
  enum class Kind { kInput, kStored, kLayer, kPiece };

  Network* network;
  Kind kind;
  Dims dims;  // At least one.
  int id = 0;
  std::string name{};                                  // Of a layer, that of the ONNX node that it was made for.
  std::shared_ptr<const proto::Message> parameters{};  // A layer's or an operator's message.
  Nodes parents{}, weights{};
  int piece = 0;  // Which output of its parent, a slice.
  Role role = Role::kFixed;
  bool varies = false;       // It depends on an input, or on chance.
  bool is_constant = false;  // It neither varies nor learns.
  // One number stands for all. A layer has them once it was evaluated.
  std::shared_ptr<const Numbers> numbers{};

  bool IsStored() const { return kind == Kind::kStored; }
  // Its value, if it is a constant with one value everywhere.
  std::optional<double> Splat() const;

  template <class Parameters>
  const Parameters* As() const {
    const bool is = parameters && parameters->GetDescriptor() == Parameters::descriptor();
    return is ? static_cast<const Parameters*>(parameters.get()) : nullptr;
  }
};

// Owns the nodes. Equal layers are made once, and those of constants are computed at once.
class Network {
 public:
  // `batch_size` is the number that stands for the batch in ONNX dims. `stored_entries` is the size of the model,
  // which earns it more work on constants.
  Network(int64_t batch_size, int64_t stored_entries);
  Network(const Network&) = delete;
  Network& operator=(const Network&) = delete;

  int64_t batch_size() const { return batch_size_; }
  const std::deque<Node>& nodes() const { return nodes_; }
  const std::string& origin() const { return origin_; }
  void set_origin(std::string origin) { origin_ = std::move(origin); }
  const std::vector<std::string>& notices() const { return notices_; }
  void Notice(const std::string& text);

  const Node* Input(const std::string& name, const Dims& dims);
  const Node* Constant(const Dims& dims, Numbers numbers);
  // The tensor of that name; null if there is none.
  const Node* Find(const std::string& name) const;
  // Is only the same as an earlier one that has the same name too.
  const Node* Stored(const std::string& name, const Dims& dims, std::shared_ptr<const Numbers> numbers, Role role);
  const Node* Layer(const proto::Message& parameters, const Nodes& parents, const Nodes& weights = {});
  // A layer that draws random numbers.
  const Node* RandomLayer(const proto::Message& parameters, const Nodes& parents);
  const Node* Reshaped(const Node* x, const Dims& dims);
  // The ranges between neighbouring points.
  Nodes Pieces(const Node* x, int axis, const Dims& points);

  // All entries of a node that does not vary, with its weights as they are now.
  std::shared_ptr<const Numbers> Evaluate(const Node* x);
  // To be called before work on so many entries. Throws `Exhaustion`.
  void Spend(int64_t entries);

 private:
  Node& Add(Node node);
  Node Draft(const proto::Message& parameters, const Nodes& parents, const Nodes& weights);
  const Node* Folded(const Node& layer);
  Numbers Compute(const Node& node);

  int64_t batch_size_, budget_;
  std::deque<Node> nodes_;
  std::string origin_;
  std::vector<std::string> notices_;
  absl::flat_hash_map<std::string, const Node*> layers_, stored_;
  absl::flat_hash_map<std::pair<Dims, size_t>, Nodes> constants_;  // By dims and hash.
};

// The node that `x` is a reshaping of, or else `x`.
const Node* Unshaped(const Node* x);

}  // namespace weft::importer
