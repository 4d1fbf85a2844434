#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "proto/source_map.h"

namespace weft::proto {

// Parses prototext into `message` and records the line of everything in it. Throws `Error` at the first mistake.
void ParseText(std::string_view text, const std::string& file, Message& message, SourceMap& sources);

// Parses what it can, skipping unknown fields and reporting nothing.
void ParseTextLeniently(std::string_view text, Message& message);

// Sets a field from its text form. Returns the cause of a failure, or nothing.
std::optional<std::string> ParseFieldValue(const std::string& text, int field_number, Message& message);

}  // namespace weft::proto
