#include "proto/dialects/old_fields.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include <algorithm>

#include "base/check.h"
#include "base/spelling.h"
#include "proto/names.h"

namespace weft::proto {
namespace {

using google::protobuf::Descriptor;
using enum OldField::Fate;

constexpr const char* kNeverRead = "LBANN never read it";
constexpr const char* kSeveralTrainers = "it acted only between several trainers";
constexpr const char* kSeveralModels = "it acted only between several models";
constexpr const char* kPlacement = "it only placed the work, as grid_tag does now";

// Each layer type means the operator of the same name.
constexpr const char* kOperatorLayers =
    "abs acos acosh add asin asinh atan atanh binary_cross_entropy boolean_accuracy boolean_false_negative "
    "boolean_false_positive ceil clamp cos cosh divide equal erf exp expm1 floor greater greater_equal less less_equal "
    "log log1p log_sigmoid logical_and logical_not logical_or logical_xor max min mod multiply negative not_equal pow "
    "reciprocal round rsqrt safe_divide safe_reciprocal selu sigmoid sigmoid_binary_cross_entropy sign sin sinh "
    "softplus softsign sqrt square squared_difference subtract tan tanh";

// `types` and `names` are lists, and a row stands for each pair.
struct Row {
  const char *types, *names;
  Release last;
  OldField::Fate fate;
  const char* detail;
};

constexpr const char* kConvolutions = "Layer.Convolution Layer.Deconvolution";

constexpr auto kRows = std::to_array<Row>({
    {"Callback", "imcomm", 103, kDropped, kSeveralTrainers},
    {"Layer", "erfinv", 102, kOperator, "ErfInvOperator"},
    {"Layer", "bottom top type", 102, kDropped, kNeverRead},
    {"Layer", "weights_data", 103, kDropped, kNeverRead},
    {"Layer", "num_neurons_from_data_reader", 103, kReplaced, "the size itself, or a hint_layer"},
    {kConvolutions, "num_output_channels", 102, kRenamed, "out_channels"},
    {kConvolutions, "num_groups", 102, kReplaced, "groups"},
    {kConvolutions, "has_vectors", 102, kReplaced, "lists, in which one value serves every axis"},
    {kConvolutions, "conv_dims conv_dims_i", 102, kReplaced, "kernel_size"},
    {kConvolutions, "conv_pads conv_pads_i", 102, kReplaced, "padding"},
    {kConvolutions, "conv_strides conv_strides_i", 102, kReplaced, "stride"},
    {kConvolutions, "conv_dilations conv_dilations_i", 102, kReplaced, "dilation"},
    {kConvolutions, "bias_initial_value weight_initialization", 102, kDropped,
     "LBANN never read it; give the layer weights with an initializer"},
    {kConvolutions, "l2_regularization_factor", 102, kDropped,
     "LBANN never read it; use the objective's l2_weight_regularization"},
    {"Layer.Input", "io_buffer", 101, kDropped, "it only chose how samples were buffered"},
    {"Layer.Input", "target_mode", 102, kReplaced, "one input layer for each data_field"},
    {"Layer.Reshape", "num_dims", 102, kDropped, kNeverRead},
    {"Layer.Slice", "get_slice_points_from_reader_bool", 102, kDropped, kNeverRead},
    {"Layer.Unpooling", "pooling_layer", 101, kReplaced, "the layer's hint_layer"},
    {"Model", "serialize_io", 101, kReplaced, "the trainer's serialize_io"},
    {"Model", "type", 102, kDropped, "there was only one type of model"},
    {"ParallelStrategy", "enable_subgraph sub_branch_resource_percentage sub_branch_tag", 103, kDropped, kPlacement},
    {"RandomPairwiseExchange.ExchangeStrategy.CheckpointFile", "base_dir", 102, kRenamed, "checkpoint_dir"},
    {"Reader", "index_list", 100, kRenamed, "sample_list"},
    {"Reader", "index_list_per_model", 100, kRenamed, "sample_list_per_model"},
    {"Reader", "index_list_per_trainer", 100, kRenamed, "sample_list_per_trainer"},
    {"Reader", "is_partitioned partition_mode partition_overlap", 101, kDropped, kSeveralTrainers},
    {"Reader", "percent_of_data_to_use", 103, kRenamed, "fraction_of_data_to_use"},
    {"Reader", "tournament_percent", 103, kRenamed, "tournament_fraction"},
    {"Reader", "validation_percent", 103, kRenamed, "validation_fraction"},
    {"Trainer", "num_parallel_readers", 103, kDropped, "it only chose how many ranks read data"},
    {"Trainer", "procs_per_trainer", 101, kDropped, "it is now the flag --procs_per_trainer"},
    {"Trainer", "shareable_testing_data_reader shareable_training_data_reader shareable_validation_data_reader", 101,
     kDropped, kSeveralModels},
    {"TrainingAlgorithm", "type", 101, kDropped, kNeverRead},
});

constexpr const char* kStringLists =
    "Initializer.ValueInitializer.values Layer.children Layer.parents Layer.weights Layer.Bernoulli.neuron_dims "
    "Layer.Constant.num_neurons Layer.Crop.dims Layer.DiscreteRandom.dims Layer.DiscreteRandom.values "
    "Layer.Gaussian.neuron_dims Layer.Pooling.pool_dims Layer.Pooling.pool_pads Layer.Pooling.pool_strides "
    "Layer.Reshape.dims Layer.Scatter.dims Layer.Slice.slice_points Layer.Tessellate.dims Layer.Uniform.neuron_dims "
    "Layer.WeightedSum.scaling_factors Layer.WeightsLayer.dims ObjectiveFunction.L2WeightRegularization.weights";

struct NewRow {
  const char *types, *names;
  Release first;
};

constexpr auto kNewRows = std::to_array<NewRow>({
    {"Layer", "operator_layer", 103},
    {"Layer.Input", "data_field", 103},
    {kConvolutions, "out_channels kernel_size padding stride dilation groups", 103},
    {"Reader", "fraction_of_data_to_use tournament_fraction validation_fraction", 104},
});

const Descriptor* TypeNamed(const std::string& name) {
  const Descriptor* type =
      google::protobuf::DescriptorPool::generated_pool()->FindMessageTypeByName("lbann_data." + name);
  Check(type != nullptr, "the schema has no " + name);
  return type;
}

const Field* FieldNamed(const std::string& type, const std::string& name) {
  const Field* field = TypeNamed(type)->FindFieldByName(name);
  Check(field != nullptr, "the schema has no " + name);
  return field;
}

// "log_sigmoid" gives "LogSigmoidOperator".
std::string OperatorOf(const std::string& layer_type) {
  std::string name;
  for (std::string word : std::vector<std::string>(absl::StrSplit(layer_type, '_'))) {
    word[0] = absl::ascii_toupper(word[0]);
    name += word;
  }
  return name + "Operator";
}

struct Tables {
  absl::flat_hash_map<const Descriptor*, std::vector<OldField>> old_fields;
  absl::flat_hash_set<const Field*> string_lists;
  absl::flat_hash_map<const Field*, Release> new_fields;

  Tables() {
    for (const auto& [types, names, last, fate, detail] : kRows) {
      for (const std::string& type : SplitList(types)) {
        for (const std::string& name : SplitList(names))
          old_fields[TypeNamed(type)].push_back({name, last, fate, detail});
      }
    }
    for (const std::string& name : SplitList(kOperatorLayers)) {
      old_fields[TypeNamed("Layer")].push_back({name, kLastWithStringLists, kOperator, OperatorOf(name)});
    }
    for (const std::string& path : SplitList(kStringLists)) {
      const size_t dot = path.rfind('.');
      string_lists.insert(FieldNamed(path.substr(0, dot), path.substr(dot + 1)));
    }
    for (const auto& [types, names, first] : kNewRows) {
      for (const std::string& type : SplitList(types)) {
        for (const std::string& name : SplitList(names)) new_fields[FieldNamed(type, name)] = first;
      }
    }
  }
};

const Tables& GetTables() {
  static const Tables kTables;
  return kTables;
}

}  // namespace

std::string OldField::Advice() const {
  if (fate == kDropped) return absl::StrCat(name, " is gone: ", detail);
  if (fate == kOperator) return absl::StrCat(name, " is now an operator_layer with ", detail);
  return absl::StrCat(name, fate == kRenamed ? " is now " : " gave way to ", detail);
}

const std::vector<OldField>& OldFieldsOf(const Descriptor& type) {
  static const std::vector<OldField> kNone;
  const auto found = GetTables().old_fields.find(&type);
  return found == GetTables().old_fields.end() ? kNone : found->second;
}

const OldField* FindOldField(const Descriptor& type, std::string_view name) {
  const std::vector<OldField>& fields = OldFieldsOf(type);
  const auto found = std::ranges::find(fields, name, &OldField::name);
  return found == fields.end() ? nullptr : &*found;
}

std::string SuggestField(const std::string& name, const Descriptor& type, bool with_old) {
  if (const OldField* old = FindOldField(type, name)) return old->Advice();
  std::vector<std::string> names = FieldNames(type);
  if (with_old) std::ranges::transform(OldFieldsOf(type), std::back_inserter(names), &OldField::name);
  return SuggestName(name, names);
}

bool WasStringList(const Field& field) { return GetTables().string_lists.contains(&field); }

std::optional<Release> FirstRelease(const Field& field) {
  const auto found = GetTables().new_fields.find(&field);
  return found == GetTables().new_fields.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace weft::proto
