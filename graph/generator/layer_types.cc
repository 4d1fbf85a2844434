#include "graph/generator/layer_types.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>

#include <stdexcept>

#include "graph/generator/emitter.h"
#include "proto/schema/annotations.pb.h"

namespace weft::generator {
namespace {

LayerType Describe(const Descriptor& message, const std::string& name, const std::string& builder, bool is_operator) {
  if (!message.options().HasExtension(lbann_data::inputs) || CommentOf(message).empty()) {
    throw std::runtime_error(absl::StrCat(message.full_name(), " needs a comment and the option (inputs)"));
  }
  // These take dims that are no field, or give several layers.
  const bool is_generated = builder != "Input" && builder != "Slice" && builder != "CrossGridSumSlice";
  return {&message, name, builder, message.options().GetExtension(lbann_data::inputs), is_operator, is_generated};
}

}  // namespace

std::vector<LayerType> ListLayerTypes(const Descriptor& layer, const Descriptor& op) {
  std::vector<LayerType> types;
  const auto& members = *layer.oneof_decl(0);
  for (int i = 0; i < members.field_count(); ++i) {
    const std::string name(members.field(i)->name());
    if (name == "operator_layer") continue;
    types.push_back(Describe(*members.field(i)->message_type(), name, CamelCase(name), /*is_operator=*/false));
  }
  for (int i = 0; i < op.file()->message_type_count(); ++i) {
    const Descriptor& message = *op.file()->message_type(i);
    if (&message == &op) continue;
    const std::string name(message.name()), stem(absl::StripSuffix(name, "Operator"));
    const bool is_also_a_layer = layer.FindNestedTypeByName(stem) != nullptr;
    types.push_back(Describe(message, name, is_also_a_layer ? name : stem, /*is_operator=*/true));
  }
  return types;
}

}  // namespace weft::generator
