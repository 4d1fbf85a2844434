#pragma once

#include <string>

#include "proto/source_map.h"

namespace weft::proto {

// Applies "a.b[2].c=value" to `root`. A repeated field without an index takes a whole list: "dims=[2, 3]".
void ApplyOverride(const std::string& assignment, Message& root, SourceMap& sources);
// Likewise for an assignment that stands for another flag, whose text is `at`.
void ApplyOverride(const std::string& assignment, const SourcePosition& at, Message& root, SourceMap& sources);

}  // namespace weft::proto
