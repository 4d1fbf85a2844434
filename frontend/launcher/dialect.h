#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <string>

#include "frontend/launcher/placement.h"
#include "weft/launch.h"

namespace weft::launcher {

// A job's options, with the site's defaults filled in and a `warning_time`.
struct Request {
  JobOptions options;
  Placement placement;
  SourcePosition at;
};

// One parallel command.
struct Step {
  Placement placement;
  Words variables;  // The environment variables that the script sets for it.
  bool exits_together;
};

// The commands, flags and variables of one scheduler.
class Dialect {
 public:
  struct Facts {
    std::string name;
    Words launcher;
    Words submitter{};  // None without a queue. It is run in the work directory, with the script as its input.
    const char* allocation_variable = nullptr;  // Set inside an allocation.
    bool launcher_allocates = false;            // Whether the launcher gets an allocation where there is none.
    const char* rank_variable = "";
    const char* after_stop = "";  // Shell code for when the script ends with status 75.
  };

  explicit Dialect(Facts facts) : facts_(std::move(facts)) {}
  virtual ~Dialect() = default;

  const Facts& facts() const { return facts_; }

  // The script's first lines. Throws `Error` for what the scheduler cannot be told.
  virtual Words Header(const Request& request, const std::filesystem::path& work_dir) const = 0;
  virtual Flags LauncherFlags(const Step& step) const = 0;
  // What the launcher needs besides when it gets its own allocation.
  virtual Flags AllocationFlags(const Request&) const { return {}; }
  // Variables for a step, where neither the user nor the environment sets them.
  virtual std::map<std::string, std::string> DefaultVariables(const Placement&) const { return {}; }
  // Parses the job id from the submit command's output. Empty if there is none.
  virtual std::string JobId(const std::string&) const { return ""; }

 private:
  Facts facts_;
};

const Dialect& Slurm();
const Dialect& Lsf();
const Dialect& Flux();
const Dialect& Mpiexec();

const std::map<std::string, Scheduler>& SchedulersByName();

// Resolves `kAuto` from the environment, the site and PATH.
Scheduler ChooseScheduler(Scheduler wanted, const Site& site);
const Dialect& DialectOf(Scheduler scheduler);

// Adds `name=value`, unless the value is empty.
void AddIfGiven(Flags& flags, const std::string& name, const std::string& value);

// A line for each flag, in which `quote` is applied to the words that are not plain.
Words Directives(const std::string& prefix, const Flags& flags,
                 const std::function<std::string(const std::string&)>& quote);

}  // namespace weft::launcher
