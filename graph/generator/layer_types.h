#pragma once

#include <google/protobuf/descriptor.h>

#include <string>
#include <vector>

namespace weft::generator {

// A kind of layer that an experiment can hold: a member of `Layer`'s oneof, or an operator.
struct LayerType {
  const google::protobuf::Descriptor* message;
  std::string name;     // As a file spells it: "fully_connected", "TanhOperator".
  std::string builder;  // "FullyConnected", "Tanh".
  int inputs;           // -1 means one or more.
  bool is_operator;
  bool is_generated;  // If false, its builder is written by hand in weft/layers.h.
};

// Throws if one of them lacks its `inputs` option or its comment.
std::vector<LayerType> ListLayerTypes(const google::protobuf::Descriptor& layer,
                                      const google::protobuf::Descriptor& op);

// The lines of the comment above a message, field or enum.
template <typename Described>
std::string CommentOf(const Described& described) {
  google::protobuf::SourceLocation location;
  return described.GetSourceLocation(&location) ? location.leading_comments : "";
}

}  // namespace weft::generator
