#pragma once

#include <yaml-cpp/yaml.h>

#include <string>

namespace weft {

// The only document of a YAML file, which messages call a `noun`. Throws `Error` at the line of a mistake.
YAML::Node LoadYaml(const std::string& yaml, const std::string& file, const std::string& noun);

}  // namespace weft
