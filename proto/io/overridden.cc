#include "proto/io/overridden.h"

#include "proto/document.h"
#include "proto/io/override.h"
#include "proto/reflection.h"

namespace weft::proto {
namespace {

// `copy` equals `original`.
void CopyPositions(const Message& original, const SourceMap& from, const Message& copy, SourceMap& to) {
  const SourcePosition own = from.Of(original);
  to.Record(copy, own);
  const auto& type = *original.GetDescriptor();
  for (int number = 0; number < type.field_count(); ++number) {
    const Field& field = *type.field(number);
    const bool is_message = field.message_type() != nullptr;
    if (is_message && !field.is_repeated() && !original.GetReflection()->HasField(original, &field)) continue;
    // A value without a position of its own has that of the field's first, or else the message's.
    SourcePosition inherited = own;
    for (int i = 0; i < ValueCount(original, field); ++i) {
      const SourcePosition position = from.Of(original, std::string(field.name()), i);
      if (position.line != inherited.line || position.file != inherited.file)
        to.RecordField(copy, field.number(), i, position);
      if (i == 0) inherited = position;
      if (is_message) CopyPositions(Child(original, field, i), from, Child(copy, field, i), to);
    }
  }
}

}  // namespace

Experiment Overridden(const Experiment& experiment, const std::vector<std::string>& overrides,
                      const SourcePosition& at) {
  const Document& original = DocumentOf(experiment);
  const auto copy = std::make_shared<Document>();
  copy->root = original.root;
  copy->files = original.files;
  copy->notices = original.notices;
  copy->trainer_size = original.trainer_size;
  copy->sources.SetDefault(original.sources.Of(copy->root));  // The original's map does not know this message.
  CopyPositions(original.root, original.sources, copy->root, copy->sources);
  for (const std::string& assignment : overrides) ApplyOverride(assignment, at, copy->root, copy->sources);
  return MakeExperiment(copy, ExternalsOf(experiment));
}

}  // namespace weft::proto
