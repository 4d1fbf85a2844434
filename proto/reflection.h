#pragma once

#include <google/protobuf/any.pb.h>
#include <google/protobuf/descriptor.h>
#include <google/protobuf/message.h>

#include <string>
#include <vector>

namespace weft::proto {

using Message = google::protobuf::Message;
using Field = google::protobuf::FieldDescriptor;

std::vector<const Field*> SetFields(const Message& message);
std::vector<std::string> FieldNames(const google::protobuf::Descriptor& type);
// The length of a repeated field; 1 for any other.
int ValueCount(const Message& message, const Field& field);
const Message& Child(const Message& message, const Field& field, int index = 0);

// The member that is set in the message's only `oneof`, such as a layer's type; null if none is.
const Field* ChosenField(const Message& message);

// The same bytes for the same message, whatever the order of its maps in memory. Throws `Error` beyond the 2 GiB
// that the binary form can hold.
std::string SerializeInOrder(const Message& message);
// Packs `message` using `SerializeInOrder`.
google::protobuf::Any AsAny(const Message& message);

// The full names of the messages that an `Any` may hold: the operators, and the parts of training algorithms.
std::vector<std::string> PackableTypeNames();

}  // namespace weft::proto
