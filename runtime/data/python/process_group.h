#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/process.h"

// Everything here throws `std::system_error`.
namespace weft::runtime::python {

struct Command {
  std::vector<std::string> arguments;   // The first is looked up on PATH.
  std::vector<std::string> defaults;    // NAME=value, for the variables that the environment lacks.
  std::string_view input;               // Its standard input.
  std::vector<Descriptor> descriptors;  // They become its descriptors 3, 4, ...
};

// A program and all that it starts, none of which outlives this object or this process, however that ends. Both of
// its output streams go to standard error.
class ProcessGroup {
 public:
  explicit ProcessGroup(Command command) : ProcessGroup(std::move(command), Pipe()) {}
  ProcessGroup(const ProcessGroup&) = delete;
  ProcessGroup& operator=(const ProcessGroup&) = delete;
  // Gives the program a moment to end by itself.
  ~ProcessGroup();

  // Waits a moment for the program to end. Then "exited with status 1", say, or nothing if it is still running.
  std::optional<std::string> AwaitEnd() const;

 private:
  ProcessGroup(Command command, std::pair<Descriptor, Descriptor> lifeline);

  Descriptor lifeline_;
  pid_t pid_ = 0;
};

}  // namespace weft::runtime::python
