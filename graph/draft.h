#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <source_location>
#include <string>
#include <type_traits>
#include <vector>

#include "weft/choice.h"
#include "weft/error.h"

namespace google::protobuf {
class Message;
}

namespace weft::internal {

using Message = google::protobuf::Message;

// Sets the fields of a message by number, through reflection, so that the generated code needs no protobuf header.
// Setting a repeated field appends to it.
class FieldWriter {
 public:
  FieldWriter(Message& message, std::source_location at) : message_(&message), at_(at) {}

  void Set(int number, bool value) const;
  // Also for enums and the other integer types. Throws `Error` if the field cannot hold the value.
  void Set(int number, int64_t value) const;
  void Set(int number, double value) const;
  void Set(int number, const std::string& value) const;

  template <typename T>
  void Set(int number, const std::optional<T>& value) const {
    if (value) Set(number, *value);
  }

  template <typename T>
  void Set(int number, const std::vector<T>& values) const {
    for (const T& value : values) Set(number, value);
  }

  template <typename T>
    requires std::is_enum_v<T> || std::is_class_v<T>
  void Set(int number, const T& value) const {
    if constexpr (std::is_enum_v<T>) {
      Set(number, static_cast<int64_t>(value));
    } else {
      Write(value, Child(number));  // Generated for each struct.
    }
  }

  FieldWriter Child(int number) const;

 private:
  friend void Write(const Choice& choice, FieldWriter writer);

  Message* message_;
  std::source_location at_;
};

void Write(const Choice& choice, FieldWriter writer);

// A message of the schema that is not part of an experiment yet, and the line that made it.
class Draft {
 public:
  // `type` is a full name, such as "lbann_data.Layer.Relu".
  Draft(const char* type, std::source_location at);
  Draft(const Message& content, std::source_location at);
  ~Draft();

  FieldWriter writer() { return {*message_, at_}; }
  const Message& message() const { return *message_; }
  void CopyTo(Message& message) const;
  std::source_location at() const { return at_; }

 private:
  std::unique_ptr<Message> message_;
  std::source_location at_;
};

// Null if nothing was chosen.
const Draft* DraftOf(const Choice& choice);

// A new message of `type` whose field `number` holds `options`.
template <typename Options>
std::shared_ptr<const Draft> Choose(const char* type, int number, const Options& options, std::source_location at) {
  auto draft = std::make_shared<Draft>(type, at);
  draft->writer().Set(number, options);
  return draft;
}

}  // namespace weft::internal
