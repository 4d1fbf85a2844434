#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/functional/function_ref.h>

#include <algorithm>
#include <string>
#include <tuple>

#include "weft/error.h"

namespace google::protobuf {
class Message;
}

namespace weft::proto {

using Message = google::protobuf::Message;

// Where each part of an experiment was written. Messages are known by address, so they must not move afterwards.
class SourceMap {
 public:
  // The answer for parts with no position of their own.
  void SetDefault(SourcePosition position) { default_ = std::move(position); }
  void Record(const Message& message, const SourcePosition& position);
  // Gives `message` and everything inside it that has no position yet the same one.
  void RecordTree(const Message& message, const SourcePosition& position);
  void RecordField(const Message& message, int field_number, int index, const SourcePosition& position);
  // Records that the position is a command-line flag, not a file.
  void MarkAsOverride(const SourcePosition& position) { overrides_.push_back(position.file); }
  bool IsOverride(const SourcePosition& position) const { return std::ranges::count(overrides_, position.file) > 0; }

  // Replaces each position, and the default, with the one that its line stands for.
  void Translate(absl::FunctionRef<SourcePosition(int line)> origin_of);

  bool Knows(const Message& message) const { return places_.contains(Key{&message, 0, 0}); }
  SourcePosition Of(const Message& message) const;
  // The position of one value of a field; that of the message if the field was left out.
  SourcePosition Of(const Message& message, const std::string& field, int index = 0) const;

 private:
  using Key = std::tuple<const Message*, int /*field number, or 0*/, int /*index*/>;
  struct Place {
    int file, line;
  };

  Place PlaceOf(const SourcePosition& position);
  // Of the first key that has a position.
  SourcePosition Find(std::initializer_list<Key> keys) const;

  SourcePosition default_;
  std::vector<std::string> files_, overrides_;
  absl::flat_hash_map<Key, Place> places_;
};

}  // namespace weft::proto
