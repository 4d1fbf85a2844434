#include "proto/source_map.h"

#include "base/check.h"
#include "proto/reflection.h"

namespace weft::proto {

void SourceMap::Record(const Message& message, const SourcePosition& position) { RecordField(message, 0, 0, position); }

void SourceMap::RecordTree(const Message& message, const SourcePosition& position) {
  if (!Knows(message)) Record(message, position);
  const SourcePosition own = Of(message);
  for (const Field* field : SetFields(message)) {
    if (field->message_type() == nullptr) continue;
    for (int i = 0; i < ValueCount(message, *field); ++i) RecordTree(Child(message, *field, i), own);
  }
}

void SourceMap::RecordField(const Message& message, int field_number, int index, const SourcePosition& position) {
  places_[Key{&message, field_number, index}] = PlaceOf(position);
}

void SourceMap::Translate(absl::FunctionRef<SourcePosition(int line)> origin_of) {
  default_ = origin_of(default_.line);
  for (auto& [key, place] : places_) place = PlaceOf(origin_of(place.line));
}

SourceMap::Place SourceMap::PlaceOf(const SourcePosition& position) {
  const auto file = static_cast<size_t>(std::ranges::find(files_, position.file) - files_.begin());
  if (file == files_.size()) files_.push_back(position.file);
  return {static_cast<int>(file), position.line};
}

SourcePosition SourceMap::Of(const Message& message) const { return Find({{&message, 0, 0}}); }

SourcePosition SourceMap::Of(const Message& message, const std::string& field, int index) const {
  const Field* descriptor = message.GetDescriptor()->FindFieldByName(field);
  if (descriptor == nullptr) throw InternalError("no such field: " + field);
  return Find({{&message, descriptor->number(), index}, {&message, descriptor->number(), 0}, {&message, 0, 0}});
}

SourcePosition SourceMap::Find(std::initializer_list<Key> keys) const {
  for (const Key& key : keys) {
    if (const auto found = places_.find(key); found != places_.end())
      return {files_[found->second.file], found->second.line};
  }
  return default_;
}

}  // namespace weft::proto
