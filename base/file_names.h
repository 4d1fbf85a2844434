#pragma once

#include <string>

namespace weft {

// `directory` with a slash at its end. An empty one is the working directory.
std::string AsDirectory(const std::string& directory);

// Escapes the name of a layer, weights object, model or trainer for use in a file name. The result cannot leave its
// folder, and different names give different results.
std::string InFileName(const std::string& name);

}  // namespace weft
