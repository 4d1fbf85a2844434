#pragma once

#include <absl/strings/string_view.h>

#include <string>
#include <string_view>

#include "proto/document.h"

// Carries the lines of the program that built an experiment through its text, in comments, to the job that reads it.
namespace weft::proto {

// Reads "file:line" or "file".
SourcePosition ParseOrigin(absl::string_view text);

std::string TextWithOrigins(const Document& document);

// Turns the lines of such a text into those of the program. Once the text is edited, its own lines are the true ones,
// so they stay, as do those of any other text.
void ApplyOrigins(std::string_view text, SourceMap& sources);

}  // namespace weft::proto
