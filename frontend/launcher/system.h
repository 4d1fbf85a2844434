#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>

#include "frontend/launcher/words.h"
#include "weft/train.h"

// The environment, and other programs.
namespace weft::launcher {

inline constexpr const char* kScriptName = "batch.sh";
inline constexpr const char* kOutputLog = "out.log";
inline constexpr const char* kErrorLog = "err.log";

// Empty if it is not set.
std::string Variable(const char* name);

// The absolute path of an executable file. A name without a slash is looked for on PATH.
std::optional<std::filesystem::path> FindProgram(const std::filesystem::path& name);

struct Reply {
  int status;
  std::string out, err;
};

// Runs a short command in `directory` to its end.
Reply Ask(const Words& command, const std::filesystem::path& directory, const std::string& input = "");

// Polled while a script runs; true asks the script to stop. May be empty.
using StopRequest = std::function<bool()>;

// Runs a work directory's script to its end, and tells it to stop once `stop` is true. The script writes to the logs
// itself, so that it can outlive this process, and what it adds to them is copied to the streams.
int RunScript(const std::filesystem::path& work_dir, const Streams& streams, StopRequest stop);

}  // namespace weft::launcher
