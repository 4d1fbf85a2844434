#pragma once

#include <absl/container/flat_hash_set.h>

#include "compiler/model/layers/initializers.h"
#include "compiler/model/structure/layer_graph.h"
#include "compiler/model/structure/model_summary.h"
#include "compiler/model/structure/splitting.h"

namespace weft::compiler {

// What a layer asks of one of its weights objects.
struct WeightsRequest {
  std::string suffix;         // Of the name that it gets if the layer has to create it.
  ir::Dims dims;              // See `WeightsInfo::type`.
  Initializer initializer{};  // By default the layer's `OwnInitializer`.
  bool is_matrix = false;
  std::optional<Fans> fans{};
  bool has_optimizer = true;
  bool thaws = true;  // LBANN lets most layers' `freeze: false` undo an earlier layer's `freeze: true`.
  std::optional<int64_t> zeroed_column{};  // See `WeightsInfo`.
  std::optional<double> own_rate{};
  std::optional<ir::Placement> cut{};       // The layer is model-parallel, and would work on such blocks.
  bool has_stored_layout_in_torch = false;  // See `WeightsInfo`.
};

struct WeightsUser {
  std::string name, description;
  SourcePosition position;
  ir::DType dtype;
  bool freezes;
  std::optional<double> fan_in;  // See `WeightsInfo::layer_fan_in`.
};

// The weights objects in order of first use. The first layer to use one gives it its dims.
class WeightsTable {
 public:
  // Without a `splitting` none are sharded. With a `layout`, all weights have that one, whatever their layers ask for.
  // None have a narrower type than `least`.
  WeightsTable(const std::vector<DeclaredWeights>& declared, const lbann_data::Optimizer* default_optimizer,
               const proto::SourceMap& sources, const Splitting* splitting = nullptr,
               std::optional<ir::Layout> layout = {}, ir::DType least = ir::DType::kF32);

  // Creates the object if `declared` is null.
  Variable Use(const DeclaredWeights* declared, const WeightsRequest& request, const WeightsUser& user);
  // For the weights of the last `Use`: the blocks that it asked for if they are stored so, or else whole.
  ir::Layout LayoutInUse(const WeightsRequest& request) const;
  // Null until a layer has used them.
  const WeightsInfo* Find(const DeclaredWeights& declared) const;
  // The stem, with a number behind it if weights of that name exist.
  std::string TakeName(const std::string& stem);
  const std::vector<WeightsInfo>& all() const { return weights_; }
  // f64 in a float64 model, whose layers and data have that type too.
  ir::DType least_type() const { return least_; }
  // The indices of those that were used since the last call.
  std::vector<size_t> TakeUses() { return std::exchange(uses_, {}); }

 private:
  WeightsInfo Create(const WeightsRequest& request, const WeightsUser& user);
  WeightsInfo Declare(const DeclaredWeights& declared, const WeightsRequest& request, const WeightsUser& user) const;

  const lbann_data::Optimizer* default_optimizer_;
  const proto::SourceMap& sources_;
  const Splitting* splitting_;
  std::optional<ir::Layout> layout_;
  ir::DType least_;
  std::vector<WeightsInfo> weights_;
  std::vector<WeightsUser> first_users_;
  std::vector<size_t> uses_;
  absl::flat_hash_set<std::string> taken_names_;
  absl::flat_hash_map<const lbann_data::Weights*, size_t> index_of_declared_;
};

// `datatype` is a lbann_data::DataType. Throws `Error` at `position` for one that weft does not compute in.
ir::DType ElementType(int datatype, const SourcePosition& position);

}  // namespace weft::compiler
