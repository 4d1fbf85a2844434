#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "proto/reflection.h"

// How the schema of LBANN v0.100 to v0.103 differs from today's. That of v0.104 is a part of today's.
namespace weft::proto {

// 102 stands for v0.102.
using Release = int;

// The last release whose lists were strings, and whose operators were layers.
inline constexpr Release kLastWithStringLists = 102;

// A field that the schema has lost.
struct OldField {
  enum class Fate {
    kRenamed,   // `detail` is the new name.
    kOperator,  // `detail` is the operator's message.
    kReplaced,  // `detail` says by what; a rule of its own rewrites it.
    kDropped,   // `detail` says why no result depends on it.
  };

  std::string name;
  Release last;
  Fate fate;
  std::string detail;

  // A sentence that says what replaces the field.
  std::string Advice() const;
};

const std::vector<OldField>& OldFieldsOf(const google::protobuf::Descriptor& type);
const OldField* FindOldField(const google::protobuf::Descriptor& type, std::string_view name);

// A hint for a field that `type` lacks: what took its place, or the nearest name, which may be an old one if
// `with_old`.
std::string SuggestField(const std::string& name, const google::protobuf::Descriptor& type, bool with_old);

// Whether this repeated field was once a single string, with spaces between its values.
bool WasStringList(const Field& field);

// For a field that replaced an old one, the first release that has it.
std::optional<Release> FirstRelease(const Field& field);

}  // namespace weft::proto
