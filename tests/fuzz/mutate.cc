#include "tests/fuzz/mutate.h"

#include <absl/strings/str_cat.h>
#include <google/protobuf/text_format.h>

#include <random>

#include "base/check.h"
#include "proto/io/text_parser.h"
#include "proto/schema/experiment.pb.h"

namespace weft::testing {
namespace {

using proto::Field;
using proto::Message;

class Mutator {
 public:
  Mutator(lbann_data::LbannPB& root, unsigned seed) : root_(root), random_(seed) {}

  void MutateOneField() {
    messages_.clear();
    words_ = {"", "0", "1 2", "2 3 4", "-1", "max", "labels", "train", "a/b"};
    Collect(root_);
    Message& message = *OneOf(messages_);
    const int field_count = message.GetDescriptor()->field_count();
    if (field_count == 0) return;
    const std::vector<const Field*> set = proto::SetFields(message);
    const Field* field =
        !set.empty() && Below(2) == 0 ? OneOf(set) : message.GetDescriptor()->field(Below(field_count));
    const auto& reflection = *message.GetReflection();
    if (Below(8) == 0) return reflection.ClearField(&message, field);
    if (field->is_repeated() && reflection.FieldSize(message, field) > 0 && Below(2) == 0) {
      reflection.SwapElements(&message, field, Below(reflection.FieldSize(message, field)),
                              reflection.FieldSize(message, field) - 1);
      reflection.RemoveLast(&message, field);
    }
    if (field->message_type() == nullptr) {
      proto::ParseFieldValue(ValueFor(*field), field->number(), message);
    } else if (field->is_repeated()) {
      reflection.AddMessage(&message, field);
    } else {
      reflection.MutableMessage(&message, field);
    }
  }

 private:
  int Below(size_t count) { return static_cast<int>(random_() % count); }

  template <class T>
  const T& OneOf(const std::vector<T>& choices) {
    return choices[Below(choices.size())];
  }

  void Collect(Message& message) {
    messages_.push_back(&message);
    const auto& reflection = *message.GetReflection();
    for (const Field* field : proto::SetFields(message)) {
      if (field->name() == "name") words_.push_back(reflection.GetString(message, field));
      if (field->message_type() == nullptr) continue;
      for (int i = 0; i < proto::ValueCount(message, *field); ++i) {
        Collect(field->is_repeated() ? *reflection.MutableRepeatedMessage(&message, field, i)
                                     : *reflection.MutableMessage(&message, field));
      }
    }
  }

  std::string ValueFor(const Field& field) {
    static const std::vector<std::string> kWhole = {"0",          "-1",          "-2",         "65536",
                                                    "2147483647", "-2147483648", "4294967296", "9223372036854775807"};
    static const std::vector<std::string> kReal = {"0", "0.5", "1", "-1", "1e-40", "1e38", "inf", "nan"};
    switch (field.cpp_type()) {
      case Field::CPPTYPE_STRING:
        return absl::StrCat("\"", OneOf(words_), "\"");
      case Field::CPPTYPE_BOOL:
        return Below(2) == 0 ? "true" : "false";
      case Field::CPPTYPE_FLOAT:
      case Field::CPPTYPE_DOUBLE:
        return OneOf(kReal);
      default:
        return Below(2) == 0 ? OneOf(kWhole) : absl::StrCat(Below(6));
    }
  }

  lbann_data::LbannPB& root_;
  std::minstd_rand random_;
  std::vector<Message*> messages_;
  std::vector<std::string> words_;
};

}  // namespace

std::string MutateExperiment(const std::string& text, unsigned seed) {
  lbann_data::LbannPB root;
  proto::ParseTextLeniently(text, root);
  Mutator mutator(root, seed);
  for (unsigned i = 0; i <= seed % 3; ++i) mutator.MutateOneField();
  google::protobuf::TextFormat::Printer printer;
  printer.SetSingleLineMode(true);
  printer.SetExpandAny(true);
  std::string mutated;
  Check(printer.PrintToString(root, &mutated), "an experiment cannot be printed");
  return mutated;
}

}  // namespace weft::testing
