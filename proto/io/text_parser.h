#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "proto/reflection.h"
#include "proto/source_map.h"

namespace weft::proto {

struct EditedText;

// Long lists of real numbers, of which only the first value has its position recorded.
bool IsBulkData(const Field& field);

// Parses prototext into `message` and records the line of everything in it. Throws `Error` at the first mistake.
// If `text` is of an old dialect, its `upgraded` form is parsed, and positions and excerpts are still those of `text`.
void ParseText(std::string_view text, const std::string& file, Message& message, SourceMap& sources,
               const EditedText* upgraded = nullptr);

// Parses what it can, skipping unknown fields and reporting nothing.
void ParseTextLeniently(std::string_view text, Message& message);

// Sets a field from its text form. Returns the cause of a failure, or nothing.
std::optional<std::string> ParseFieldValue(const std::string& text, int field_number, Message& message);

}  // namespace weft::proto
