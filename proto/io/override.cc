#include "proto/io/override.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include <memory>

#include "base/spelling.h"
#include "proto/dialects/old_fields.h"
#include "proto/io/text_parser.h"
#include "proto/reflection.h"

namespace weft::proto {
namespace {

struct PathStep {
  const Field* field;
  std::optional<int> index;
};

PathStep ResolveStep(const std::string& step, const Message& message, const SourcePosition& at) {
  const size_t bracket = step.find('[');
  const std::string name = step.substr(0, bracket);
  const auto& type = *message.GetDescriptor();
  const Field* field = type.FindFieldByName(name);
  if (field == nullptr) {
    throw Error(at, absl::StrCat(type.name(), " has no field ", Quoted(name)))
        .Hint(SuggestField(name, type, /*with_old=*/false));
  }
  if (bracket == std::string::npos) return {field, std::nullopt};
  if (!field->is_repeated()) throw Error(at, absl::StrCat(name, " is not a list"));
  int index = 0;
  const int count = ValueCount(message, *field);
  if (!step.ends_with(']') || !absl::SimpleAtoi(step.substr(bracket + 1, step.size() - bracket - 2), &index) ||
      index < 0 || index >= count) {
    throw Error(at, absl::StrCat(Quoted(step), " is not in the list, which has ", Counted(count, "value")))
        .Hint("indices count from 0");
  }
  return {field, index};
}

// Rejects an override that switches a oneof: setting a field of SGD would replace a tuned Adam by a bare SGD.
void RefuseOtherKind(const Message& message, const Field& field, const std::string& path, const SourcePosition& at) {
  if (field.containing_oneof() == nullptr) return;
  const Field* present = message.GetReflection()->GetOneofFieldDescriptor(message, field.containing_oneof());
  if (present == nullptr || present == &field) return;
  throw Error(at, absl::StrCat(path, " is ", present->name(), ", not ", field.name()))
      .Hint(absl::StrCat("set a field of ", path, ".", present->name(), ", or replace it whole with '", path, ".",
                         field.name(), "={ ... }'"));
}

void Assign(Message& message, const Field& field, const std::string& value, const SourcePosition& at) {
  const bool is_bare_text = field.cpp_type() == Field::CPPTYPE_STRING && !value.starts_with('"');
  if (value.empty() && !is_bare_text) throw Error(at, "the value is missing");
  if (const auto problem = ParseFieldValue(is_bare_text ? Quoted(value) : value, field.number(), message)) {
    throw Error(at, *problem);
  }
}

void AssignList(Message& message, const Field& field, const std::string& list, const SourcePosition& at) {
  const std::unique_ptr<Message> parsed(message.New());
  SourceMap unused;
  try {
    ParseText(absl::StrCat(field.name(), ": ", list), "", *parsed, unused);
  } catch (const Error& error) {
    throw Error(at, error.message());
  }
  message.MergeFrom(*parsed);
}

// Records unset fields too, since a new message may reuse the address, and so the positions, of the one it replaces.
void RecordWhole(const Message& message, const SourcePosition& at, SourceMap& sources) {
  sources.Record(message, at);
  const auto& type = *message.GetDescriptor();
  for (int i = 0; i < type.field_count(); ++i) sources.RecordField(message, type.field(i)->number(), 0, at);
  for (const Field* field : SetFields(message)) {
    for (int i = 0; i < ValueCount(message, *field); ++i) {
      sources.RecordField(message, field->number(), i, at);
      if (field->message_type() != nullptr) RecordWhole(Child(message, *field, i), at, sources);
    }
  }
}

}  // namespace

void ApplyOverride(const std::string& assignment, Message& root, SourceMap& sources) {
  ApplyOverride(assignment, {"--set " + assignment}, root, sources);
}

void ApplyOverride(const std::string& assignment, const SourcePosition& at, Message& root, SourceMap& sources) {
  const size_t equals = assignment.find('=');
  if (equals == std::string::npos) throw Error(at, "expected path=value").Hint("for example, model.num_epochs=3");
  const std::vector<std::string> path = absl::StrSplit(assignment.substr(0, equals), '.');
  const std::string value = assignment.substr(equals + 1);

  sources.MarkAsOverride(at);
  Message* message = &root;
  for (size_t i = 0; i + 1 < path.size(); ++i) {
    const auto [field, index] = ResolveStep(path[i], *message, at);
    if (field->message_type() == nullptr) throw Error(at, absl::StrCat(field->name(), " has no fields"));
    if (field->is_repeated() && !index) {
      throw Error(at, absl::StrCat(field->name(), " is a list")).Hint(absl::StrCat("write ", field->name(), "[0]"));
    }
    RefuseOtherKind(*message, *field, absl::StrJoin(path.begin(), path.begin() + static_cast<int>(i), "."), at);
    const auto* reflection = message->GetReflection();
    message =
        index ? reflection->MutableRepeatedMessage(message, field, *index) : reflection->MutableMessage(message, field);
  }

  const auto [field, index] = ResolveStep(path.back(), *message, at);
  const auto* reflection = message->GetReflection();
  if (!index) reflection->ClearField(message, field);
  if (field->is_repeated() && !index && value.starts_with('[')) {
    AssignList(*message, *field, value, at);
  } else {
    Assign(*message, *field, value, at);
  }
  if (index) {  // The new value was appended.
    reflection->SwapElements(message, field, *index, ValueCount(*message, *field) - 1);
    reflection->RemoveLast(message, field);
  }
  for (int i = index.value_or(0); i < (index ? *index + 1 : ValueCount(*message, *field)); ++i) {
    sources.RecordField(*message, field->number(), i, at);
    if (field->message_type() != nullptr) RecordWhole(Child(*message, *field, i), at, sources);
  }
}

}  // namespace weft::proto
