#include "graph/draft.h"

#include <absl/strings/str_cat.h>

#include <limits>
#include <utility>

#include "base/check.h"
#include "proto/reflection.h"
#include "proto/schema/experiment.pb.h"

namespace weft::internal {
namespace {

using proto::Field;
using Reflection = google::protobuf::Reflection;

// The number of the one field of `BoolValue`, `Int64Value` and their like.
constexpr int kWrappedValue = 1;

const Field& FieldOf(const Message& message, int number) {
  const Field* field = message.GetDescriptor()->FindFieldByNumber(number);
  Check(field != nullptr, "no field has this number");
  return *field;
}

// Where the value of a scalar field goes: the field itself or, if it is a wrapper, the field inside.
struct Slot {
  Slot(Message& owner, int number) : message(&owner), field(&FieldOf(owner, number)) {
    if (field->message_type() == nullptr) return;
    message = owner.GetReflection()->MutableMessage(&owner, field);
    field = &FieldOf(*message, kWrappedValue);
  }

  template <typename T>
  using Setter = void (Reflection::*)(Message*, const Field*, T) const;

  template <typename T>
  void Store(Setter<T> set, Setter<T> add, std::type_identity_t<T> value) const {
    (message->GetReflection()->*(field->is_repeated() ? add : set))(message, field, std::move(value));
  }

  Message* message;
  const Field* field;
};

template <typename T>
T Narrow(int64_t value, const Field& field, std::source_location at) {
  if (std::in_range<T>(value)) return static_cast<T>(value);
  const std::string bound = value < 0 ? absl::StrCat("at least ", std::numeric_limits<T>::min())
                                      : absl::StrCat("at most ", std::numeric_limits<T>::max());
  throw Error(SourcePosition::Of(at), absl::StrCat(field.name(), " must be ", bound, ", but is ", value));
}

}  // namespace

void FieldWriter::Set(int number, bool value) const {
  Slot(*message_, number).Store<bool>(&Reflection::SetBool, &Reflection::AddBool, value);
}

void FieldWriter::Set(int number, int64_t value) const {
  const Field& named = FieldOf(*message_, number);
  const Slot slot(*message_, number);
  switch (slot.field->cpp_type()) {
    case Field::CPPTYPE_INT32:
      return slot.Store<int32_t>(&Reflection::SetInt32, &Reflection::AddInt32, Narrow<int32_t>(value, named, at_));
    case Field::CPPTYPE_UINT32:
      return slot.Store<uint32_t>(&Reflection::SetUInt32, &Reflection::AddUInt32, Narrow<uint32_t>(value, named, at_));
    case Field::CPPTYPE_UINT64:
      return slot.Store<uint64_t>(&Reflection::SetUInt64, &Reflection::AddUInt64, Narrow<uint64_t>(value, named, at_));
    case Field::CPPTYPE_ENUM:
      return slot.Store<int>(&Reflection::SetEnumValue, &Reflection::AddEnumValue, Narrow<int>(value, named, at_));
    default:
      return slot.Store<int64_t>(&Reflection::SetInt64, &Reflection::AddInt64, value);
  }
}

void FieldWriter::Set(int number, double value) const {
  const Slot slot(*message_, number);
  if (slot.field->cpp_type() == Field::CPPTYPE_FLOAT) {
    slot.Store<float>(&Reflection::SetFloat, &Reflection::AddFloat, static_cast<float>(value));
  } else {
    slot.Store<double>(&Reflection::SetDouble, &Reflection::AddDouble, value);
  }
}

void FieldWriter::Set(int number, const std::string& value) const {
  Slot(*message_, number).Store<std::string>(&Reflection::SetString, &Reflection::AddString, value);
}

FieldWriter FieldWriter::Child(int number) const {
  const Field& field = FieldOf(*message_, number);
  const Reflection& reflection = *message_->GetReflection();
  return {field.is_repeated() ? *reflection.AddMessage(message_, &field) : *reflection.MutableMessage(message_, &field),
          at_};
}

const Draft* DraftOf(const Choice& choice) { return choice.draft_.get(); }

void Write(const Choice& choice, FieldWriter writer) { DraftOf(choice)->CopyTo(*writer.message_); }

Draft::Draft(const char* type, std::source_location at) : at_(at) {
  // Look the type up through the root message, so that the linker keeps the whole schema.
  const auto* descriptor = lbann_data::LbannPB::descriptor()->file()->pool()->FindMessageTypeByName(type);
  Check(descriptor != nullptr, "no message has this name");
  message_.reset(google::protobuf::MessageFactory::generated_factory()->GetPrototype(descriptor)->New());
}

Draft::Draft(const Message& content, std::source_location at) : message_(content.New()), at_(at) {
  message_->CopyFrom(content);
}

Draft::~Draft() = default;

void Draft::CopyTo(Message& message) const { message.CopyFrom(*message_); }

}  // namespace weft::internal
