#pragma once

#include <CLI/CLI.hpp>

#include "runtime/cli/launch_command.h"

namespace weft::runtime {

// Adds a flag that may be repeated. `take` gets each value in turn, and may throw `UsageError`.
void AddRepeated(CLI::App& command, const std::string& name, const std::function<void(const std::string&)>& take,
                 const std::string& help);

// The flags of `weft launch` that no other command has.
void AddLaunchFlags(CLI::App& command, LaunchArguments& arguments);

// Takes what follows "--" out of `words`, and returns it. Joins a flag with a value that is itself a flag.
std::vector<std::string> TakeExecutableArguments(std::vector<std::string>& words);

}  // namespace weft::runtime
