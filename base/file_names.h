#pragma once

#include <string>

namespace weft {

// `directory` with a slash at its end. An empty one is the working directory.
std::string AsDirectory(const std::string& directory);

// The name of a layer, weights object, model or trainer as a part of a file name. It cannot lead elsewhere, and no
// other name gives the same.
std::string InFileName(const std::string& name);

}  // namespace weft
