#pragma once

#include "runtime/importer/call.h"

namespace weft::importer {

using NamedValues = std::vector<std::pair<std::string, Value>>;

// The values of those names in the file's graph. Throws `Error` that lists every node that cannot be imported.
Values Translate(const OnnxFile& file, const Initializers& initializers, const NamedValues& inputs,
                 const std::vector<std::string>& outputs, Network& network);

}  // namespace weft::importer
