#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "frontend/launcher/dialect.h"

// The text of batch.sh.
namespace weft::launcher {

struct Environment {
  std::map<std::string, std::string> values{};
  std::map<std::string, std::string> defaults{};  // For variables that are unset when the script runs.
};

// A command that receives the script's signals. `command` is shell code, and `directory` may be empty.
std::string CommandCode(const std::string& command, const Environment& environment,
                        const std::filesystem::path& directory);

// Shell code that starts `words` through the launcher.
std::string LauncherCode(const Dialect& dialect, const Words& launcher, const Flags& flags, const Words& words);

std::string ScriptText(const Dialect& dialect, const Request& request, const std::filesystem::path& work_dir,
                       const Environment& environment, const std::string& body);

}  // namespace weft::launcher
