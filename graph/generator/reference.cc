#include "graph/generator/reference.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include <algorithm>

#include "graph/generator/emitter.h"
#include "proto/schema/annotations.pb.h"

namespace weft::generator {
namespace {

constexpr const char* kIntroduction = R"(# Layers and operators

<!-- Generated from proto/schema/. To change it, edit the schema, build, and copy build/generated/docs/layers.md here. -->

Dims never include the mini-batch, axis 0 of a sample is its channel, a scalar has the dims `[1]`, and nothing
broadcasts. Every type runs on all three backends. [lbann.md](lbann.md) lists the differences from LBANN.

A field that a file leaves out is 0, false or empty, unless its description says otherwise. The same holds for the
options of the [C++ builder](cpp-api.md#layers), but for those marked "C++". Weights are listed in the order that a
layer takes them; one that the layer makes itself is named with the layer's name in front, as in `fc_bias_weights`.
)";

constexpr const char* kLayers = R"(
## Layers

```
layer { name: "fc" parents: "x" fully_connected { num_neurons: 10 has_bias: true } }
```
)";

constexpr const char* kOperators = R"(
## Operators

An operator works entry by entry. An `operator_layer` holds exactly one.

```
layer {
  name: "half" parents: "x"
  operator_layer { ops { parameters { [type.googleapis.com/lbann_data.ScaleOperator] { constant: 0.5 } } } }
}
```
)";

// A comment as the text of a table's cell.
std::string Prose(const std::string& comment) {
  return absl::StrReplaceAll(absl::StrJoin(absl::StrSplit(comment, absl::ByAnyChar(" \n"), absl::SkipEmpty()), " "),
                             {{"*", "\\*"}, {"|", "\\|"}, {"<", "\\<"}});
}

std::string TypeInWords(const Field& field) {
  const std::string plural = field.is_repeated() ? "s" : "";
  switch (field.cpp_type()) {
    case Field::CPPTYPE_BOOL:
      return "bool" + plural;
    case Field::CPPTYPE_STRING:
      return "string" + plural;
    case Field::CPPTYPE_FLOAT:
    case Field::CPPTYPE_DOUBLE:
      return "number" + plural;
    case Field::CPPTYPE_ENUM:
      return std::string(field.enum_type()->name());
    case Field::CPPTYPE_MESSAGE:
      if (field.message_type()->file()->package() == "lbann_data") return std::string(field.message_type()->name());
      return "optional " + TypeInWords(*field.message_type()->field(0));  // A protobuf wrapper type.
    default:
      return "integer" + plural;
  }
}

std::string Fields(const Descriptor& message) {
  std::vector<std::string> lines;
  for (int i = 0; i < message.field_count(); ++i) {
    const Field& field = *message.field(i);
    const std::string& initial = field.options().GetExtension(lbann_data::builder_default);
    const std::string comment = Prose(CommentOf(field));
    lines.push_back(absl::StrCat("`", field.name(), "` (", TypeInWords(field),
                                 initial.empty() ? "" : "; C++: ", initial, ")", comment.empty() ? "" : ": ", comment));
  }
  return absl::StrJoin(lines, "<br>");
}

std::string Table(const std::vector<LayerType>& types, bool of_operators) {
  std::string table = "\n| In a file, and in C++ | Parents | Output | Fields |\n|---|---|---|---|\n";
  for (const LayerType& type : types) {
    if (type.is_operator != of_operators) continue;
    absl::StrAppend(&table, "| `", type.name, "`<br>`", type.builder, "` | ",
                    type.inputs < 0 ? "1 or more" : absl::StrCat(type.inputs), " | ", Prose(CommentOf(*type.message)),
                    " | ", Fields(*type.message), " |\n");
  }
  return table;
}

}  // namespace

std::string LayerReference(std::vector<LayerType> types) {
  std::ranges::sort(types, {}, &LayerType::name);
  return absl::StrCat(kIntroduction, kLayers, Table(types, false), kOperators, Table(types, true));
}

}  // namespace weft::generator
