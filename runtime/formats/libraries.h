#pragma once

#include <string>

namespace weft::runtime {

// The libraries that read files, with their versions.
std::string DescribeFileLibraries();

}  // namespace weft::runtime
