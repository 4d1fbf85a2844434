#include "proto/layer_type.h"

#include <absl/strings/ascii.h>
#include <absl/strings/strip.h>

namespace weft::proto {
namespace {

// "AddConstantOperator" gives "add_constant".
std::string OperatorStem(const std::string& type) {
  std::string stem;
  for (const char c : absl::StripSuffix(type, "Operator")) {
    if (absl::ascii_isupper(c) && !stem.empty()) stem += '_';
    stem += absl::ascii_tolower(c);
  }
  return stem;
}

}  // namespace

std::string SetLayerType(const Message& parameters, lbann_data::Layer& layer) {
  const auto& types = *lbann_data::Layer::descriptor()->oneof_decl(0);
  for (int i = 0; i < types.field_count(); ++i) {
    if (types.field(i)->message_type() != parameters.GetDescriptor()) continue;
    lbann_data::Layer::GetReflection()->MutableMessage(&layer, types.field(i))->CopyFrom(parameters);
    return std::string(types.field(i)->name());
  }
  *layer.mutable_operator_layer()->add_ops()->mutable_parameters() = AsAny(parameters);
  return OperatorStem(std::string(parameters.GetDescriptor()->name()));
}

}  // namespace weft::proto
