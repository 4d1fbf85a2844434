#include "frontend/launcher/dialect.h"

#include <absl/strings/str_cat.h>

#include "frontend/launcher/system.h"

namespace weft::launcher {

const std::map<std::string, Scheduler>& SchedulersByName() {
  static const std::map<std::string, Scheduler> kSchedulers = {{"auto", Scheduler::kAuto},
                                                               {"slurm", Scheduler::kSlurm},
                                                               {"lsf", Scheduler::kLsf},
                                                               {"flux", Scheduler::kFlux},
                                                               {"mpiexec", Scheduler::kMpiexec}};
  return kSchedulers;
}

Scheduler ChooseScheduler(Scheduler wanted, const Site& site) {
  if (wanted != Scheduler::kAuto) return wanted;
  // Check Flux first, since it often runs inside a Slurm or LSF allocation.
  for (const Scheduler scheduler : {Scheduler::kFlux, Scheduler::kSlurm, Scheduler::kLsf}) {
    if (!Variable(DialectOf(scheduler).facts().allocation_variable).empty()) return scheduler;
  }
  if (site.scheduler != Scheduler::kAuto) return site.scheduler;
  // Where Slurm's commands are installed but no cluster is configured, even this fails.
  if (const auto sbatch = FindProgram("sbatch"); sbatch && Ask({*sbatch, "--version"}, "/").status == 0) {
    return Scheduler::kSlurm;
  }
  if (FindProgram("bsub")) return Scheduler::kLsf;
  return FindProgram("flux") ? Scheduler::kFlux : Scheduler::kMpiexec;
}

const Dialect& DialectOf(Scheduler scheduler) {
  switch (scheduler) {
    case Scheduler::kSlurm:
      return Slurm();
    case Scheduler::kLsf:
      return Lsf();
    case Scheduler::kFlux:
      return Flux();
    default:
      return Mpiexec();
  }
}

void AddIfGiven(Flags& flags, const std::string& name, const std::string& value) {
  if (!value.empty()) flags.push_back({absl::StrCat(name, "=", value)});
}

Words Directives(const std::string& prefix, const Flags& flags,
                 const std::function<std::string(const std::string&)>& quote) {
  Words lines;
  for (const Words& flag : flags) {
    std::string& line = lines.emplace_back(prefix);
    for (const std::string& word : flag) {
      const size_t equals = word.starts_with("--") ? word.find('=') : std::string::npos;
      const size_t start = equals != std::string::npos && IsPlain(word.substr(0, equals)) ? equals + 1 : 0;
      absl::StrAppend(&line, " ", IsPlain(word) ? word : word.substr(0, start) + quote(word.substr(start)));
    }
  }
  return lines;
}

}  // namespace weft::launcher
