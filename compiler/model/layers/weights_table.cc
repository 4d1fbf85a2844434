#include "compiler/model/layers/weights_table.h"

#include <absl/strings/str_cat.h>

#include "base/spelling.h"
#include "proto/names.h"
#include "proto/ranges.h"
#include "proto/reflection.h"
#include "proto/schema/weights.pb.h"

namespace weft::compiler {
namespace {

namespace pb = lbann_data;

// As the H x W matrix that LBANN's users know.
std::string MatrixShape(const ir::Dims& dims, bool is_matrix) {
  return is_matrix ? absl::StrCat(dims[1], " x ", dims[0]) : absl::StrCat(ir::ElementCount(dims), " x 1");
}

const pb::Optimizer* Active(const pb::Optimizer* optimizer) {
  const bool is_active =
      optimizer != nullptr && proto::ChosenField(*optimizer) != nullptr && !optimizer->has_no_optimizer();
  return is_active ? optimizer : nullptr;
}

void CheckInitializer(const WeightsInfo& weights, const WeightsUser& user, const proto::SourceMap& sources) {
  const pb::Initializer& initializer = *weights.initializer;
  const SourcePosition position = sources.Of(initializer);
  const double min = proto::InRange(initializer.uniform_initializer(), "min", proto::kFinite, sources);
  proto::InRange(initializer.uniform_initializer(), "max", {min, proto::kLargest, "finite and at least min"}, sources);
  proto::InRange(initializer.normal_initializer(), "mean", proto::kFinite, sources);
  proto::InRange(initializer.normal_initializer(), "standard_deviation", proto::kNotNegative, sources);
  const auto fail = [&](const std::string& cause) {
    return Error(position, absl::StrCat("weights ", Quoted(weights.name), " ", cause))
        .Note(user.position,
              absl::StrCat(user.description, " uses them as ", MatrixShape(weights.type.dims, weights.is_matrix)));
  };
  if (initializer.has_value_initializer()) {
    const int singles = initializer.value_initializer().values_size();
    const int doubles = initializer.value_initializer().values_d_size();
    if (singles > 0 && doubles > 0) throw fail("have both values and values_d");
    if (const int64_t wanted = ir::ElementCount(weights.type.dims); singles + doubles != wanted) {
      throw fail(absl::StrCat("need ", Counted(wanted, "value"), ", but their initializer has ", singles + doubles));
    }
  }
  proto::InRange(initializer.kaiming_uniform_initializer(), "negative_slope", proto::kFinite, sources);
  proto::InRange(initializer.xavier_uniform_initializer(), "gain", proto::kNotNegative, sources);
  if (initializer.has_bias_uniform_initializer()) {
    if (!weights.layer_fan_in) throw fail("follow no matrix or kernel, whose fan-in bias_uniform_initializer needs");
  } else if (initializer.has_unit_rows_initializer()) {
    if (!weights.is_matrix) throw fail("are no matrix, which unit_rows_initializer needs");
  } else if (initializer.initializer_type_case() >= pb::Initializer::kGlorotNormalInitializer && !weights.fans) {
    throw fail(absl::StrCat("have no fan-in or fan-out, which ", proto::ChosenField(initializer)->name(), " needs"))
        .Hint("use it on a matrix or kernel only; give these a constant, uniform or normal initializer");
  }
}

}  // namespace

ir::DType ElementType(int datatype, const SourcePosition& position) {
  // FP16 sets the precision of the whole model, which a pass applies.
  if (datatype == pb::DEFAULT_DATATYPE || datatype == pb::FLOAT || datatype == pb::FP16) return ir::DType::kF32;
  if (datatype == pb::DOUBLE) return ir::DType::kF64;
  const std::string name = pb::DataType_IsValid(datatype) ? pb::DataType_Name(datatype) : absl::StrCat(datatype);
  throw Error(position, absl::StrCat("the datatype ", name, " is not supported")).Hint("use FLOAT, DOUBLE or FP16");
}

WeightsTable::WeightsTable(const std::vector<DeclaredWeights>& declared, const pb::Optimizer* default_optimizer,
                           const proto::SourceMap& sources, const Splitting* splitting,
                           std::optional<ir::Layout> layout, ir::DType least)
    : default_optimizer_(default_optimizer),
      sources_(sources),
      splitting_(splitting),
      layout_(std::move(layout)),
      least_(least) {
  for (const DeclaredWeights& weights : declared) taken_names_.insert(weights.name);
}

Variable WeightsTable::Use(const DeclaredWeights* declared, const WeightsRequest& request, const WeightsUser& user) {
  size_t index = weights_.size();
  if (declared != nullptr) index = index_of_declared_.try_emplace(declared->message, index).first->second;
  if (index == weights_.size()) {
    weights_.push_back(declared != nullptr ? Declare(*declared, request, user) : Create(request, user));
    WeightsInfo& added = weights_.back();
    if (layout_) {
      added.layout = *layout_;
    } else if (splitting_ != nullptr) {
      if (request.cut) added.layout_in_use = splitting_->ByModel(*request.cut);
      added.layout =
          splitting_->Stored(added.layout_in_use, request.dims, declared != nullptr ? declared->message : nullptr);
    }
    first_users_.push_back(user);
  }
  uses_.push_back(index);
  WeightsInfo& weights = weights_[index];
  const std::string has = MatrixShape(weights.type.dims, weights.is_matrix);
  if (const std::string needs = MatrixShape(request.dims, request.is_matrix); needs != has) {
    throw Error(user.position, absl::StrCat(user.description, " needs weights ", Quoted(weights.name), " to be ", needs,
                                            ", but they are ", has))
        .Note(first_users_[index].position, absl::StrCat(first_users_[index].description, " made them ", has))
        .Hint("layers that share weights must agree on their size");
  }
  if (weights.frozen && request.thaws && !user.freezes) {
    throw Error(user.position, absl::StrCat(user.description, " trains the weights ", Quoted(weights.name),
                                            ", which an earlier layer freezes"))
        .Hint("freeze all the layers that share them, or none");
  }
  weights.frozen = weights.frozen || user.freezes;
  if (request.zeroed_column) weights.zeroed_columns.push_back(*request.zeroed_column);
  if (!request.has_optimizer) weights.optimizer = nullptr;  // Even if the file declares them with one.
  if (!request.has_optimizer || (declared != nullptr && declared->message->optimizer().has_no_optimizer()))
    weights.has_no_optimizer = true;
  if (request.own_rate) {
    weights.own_rate = request.own_rate;
    weights.optimizer = nullptr;
  }
  return weights.variable();
}

ir::Layout WeightsTable::LayoutInUse(const WeightsRequest& request) const {
  const WeightsInfo& weights = weights_[uses_.back()];
  const bool is_as_stored = request.cut && weights.type.dims == request.dims && weights.layout_in_use.IsSharded() &&
                            weights.layout_in_use == splitting_->ByModel(*request.cut);
  return is_as_stored ? weights.layout_in_use : ir::Layout();
}

const WeightsInfo* WeightsTable::Find(const DeclaredWeights& declared) const {
  const auto found = index_of_declared_.find(declared.message);
  return found == index_of_declared_.end() ? nullptr : &weights_[found->second];
}

std::string WeightsTable::TakeName(const std::string& stem) {
  return proto::TakeFreeName(stem, [&](const std::string& name) { return taken_names_.insert(name).second; });
}

WeightsInfo WeightsTable::Create(const WeightsRequest& request, const WeightsUser& user) {
  return {.name = TakeName(absl::StrCat(user.name, "_", request.suffix)),
          .type = {user.dtype, request.dims},
          .is_matrix = request.is_matrix,
          .fans = request.fans,
          .initializer = request.initializer,
          .optimizer = request.has_optimizer ? Active(default_optimizer_) : nullptr,
          .position = user.position,
          .has_stored_layout_in_torch = request.has_stored_layout_in_torch};
}

WeightsInfo WeightsTable::Declare(const DeclaredWeights& declared, const WeightsRequest& request,
                                  const WeightsUser& user) const {
  const pb::Weights& message = *declared.message;
  const bool has_initializer = proto::ChosenField(message.initializer()) != nullptr;
  const bool has_optimizer = proto::ChosenField(message.optimizer()) != nullptr;
  const ir::DType dtype = std::max(least_, ElementType(message.datatype(), sources_.Of(message, "datatype")));
  WeightsInfo weights = {.name = declared.name,
                         .type = {dtype, request.dims},
                         .is_matrix = request.is_matrix,
                         .fans = request.fans,
                         // The experiment owns a declared initializer.
                         .initializer = message.initializer().has_layer_initializer() ? request.initializer
                                        : has_initializer ? Initializer(Initializer(), &message.initializer())
                                                          : Filled(0),
                         .optimizer = Active(has_optimizer ? &message.optimizer() : default_optimizer_),
                         .position = sources_.Of(message),
                         .layer_fan_in = user.fan_in,
                         .has_stored_layout_in_torch = request.has_stored_layout_in_torch || message.inputs_first()};
  CheckInitializer(weights, user, sources_);
  return weights;
}

}  // namespace weft::compiler
