#include "frontend/launcher/job.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <set>

#include "base/spelling.h"
#include "frontend/launcher/find_site.h"
#include "frontend/launcher/script.h"
#include "frontend/launcher/work_directory.h"

namespace weft::launcher {
namespace {

using Variables = std::map<std::string, std::string>;
using namespace std::chrono_literals;

constexpr const char* kThreadsVariable = "OMP_NUM_THREADS";

void CheckOneLine(const std::string& what, const std::string& value, const SourcePosition& at) {
  if (!HasControlCharacter(value)) return;
  throw Error(at, absl::StrCat(what, " ", Quoted(value), " has a line break or another control character"));
}

void CheckWord(const std::string& word, const SourcePosition& at) {
  if (absl::StrContains(word, '\0')) throw Error(at, Quoted(word) + " has a null character");
}

void CheckFlags(const std::string& what, const Words& words, const SourcePosition& at) {
  for (const std::string& word : words) CheckOneLine(what, word, at);
  if (words.empty() || words[0].starts_with('-')) return;
  throw Error(at, absl::StrCat(what, " ", Quoted(words[0]), " follows no flag"));
}

void CheckVariables(const Variables& variables, const SourcePosition& at) {
  for (const auto& [name, value] : variables) {
    if (!IsVariableName(name)) throw Error(at, Quoted(name) + " cannot name a variable");
    CheckWord(value, at);
  }
}

void CheckCommand(const Words& words, const Variables& variables, const std::filesystem::path& directory,
                  const SourcePosition& at) {
  if (words.empty() || words[0].empty() || words[0].starts_with('-')) {
    throw Error(at, "a command must begin with the name of a program");
  }
  for (const std::string& word : words) CheckWord(word, at);
  CheckWord(directory, at);
  CheckVariables(variables, at);
}

std::chrono::seconds WarningTime(const JobOptions& options, const SourcePosition& at) {
  constexpr std::chrono::seconds kUsual = 5min, kLongest = 65535s;  // Slurm's maximum.
  constexpr std::chrono::minutes kLongestLimit = std::chrono::days(36500);
  const std::chrono::minutes limit = options.time_limit.value_or(kLongestLimit);
  if (limit < 1min || limit > kLongestLimit) {
    throw Error(at, absl::StrCat("the time limit cannot be ", limit.count(), " minutes"));
  }
  const std::chrono::seconds warning = options.warning_time.value_or(std::min(kUsual, std::chrono::seconds(limit) / 4));
  if (warning >= 1s && warning <= kLongest && warning < limit) return warning;
  throw Error(at, absl::StrCat("the warning time must be from 1 to ", std::min(kLongest, limit - 1s).count(),
                               " seconds, but is ", warning.count()))
      .Hint(warning >= limit ? "the job would be told to stop as it starts" : "");
}

}  // namespace

Job::Job(const JobOptions& options, const SourcePosition& at) : site_(FindSite(options.site, at)) {
  const Scheduler scheduler = ChooseScheduler(options.scheduler, site_);
  dialect_ = &DialectOf(scheduler);
  if (site_.scheduler != Scheduler::kAuto && site_.scheduler != scheduler) {  // Meant for another scheduler.
    site_.scheduler_args = site_.launcher_args = {};
    site_.partition = site_.account = "";
  }

  CheckOneLine("the job name", options.job_name, at);
  CheckOneLine("the partition", options.partition, at);
  CheckOneLine("the account", options.account, at);
  CheckOneLine("the reservation", options.reservation, at);
  CheckFlags("the scheduler argument", options.scheduler_args, at);
  CheckFlags("the launcher argument", options.launcher_args, at);
  CheckVariables(options.environment, at);

  const Counts counts = {options.nodes, options.procs_per_node, options.gpus_per_node, options.cores_per_proc};
  request_ = {options, Place(counts, site_, at), at};
  JobOptions& filled = request_.options;
  filled.warning_time = WarningTime(options, at);
  if (filled.launcher.empty()) filled.launcher = dialect_->facts().launcher;
  CheckCommand(filled.launcher, {}, {}, at);
  if (filled.partition.empty()) filled.partition = site_.partition;
  if (filled.account.empty()) filled.account = site_.account;
  filled.scheduler_args = Flattened(Overridden(Overridden({}, site_.scheduler_args), options.scheduler_args));
  Text(ProposeWorkDirectory(filled, placement()));  // Throws now if the scheduler cannot express the options.
}

std::optional<std::string> ObstacleOfAnyBuild(int compute_capability) {
  constexpr int kOldestOfCuda13 = 75;
  if (compute_capability >= kOldestOfCuda13) return std::nullopt;
  return "unless it was built against CUDA 12, it cannot compile for them";
}

std::optional<std::string> Job::WhyNoGpus(const GpuObstacle& obstacle) const {
  if (site_.gpu_architecture.empty() || placement().gpus_per_node == 0) return std::nullopt;
  const std::optional<int> capability = ComputeCapabilityOf(site_.gpu_architecture);
  const std::optional<std::string> why = capability ? obstacle(*capability) : "they are not NVIDIA's";
  if (!why) return std::nullopt;
  return absl::StrCat("site ", site_.name, ": weft cannot use its GPUs (", site_.gpu_architecture, "): ", *why,
                      capability ? ". The job then stops, unless it asks for the CPU" : "");
}

Words Job::Notices(const GpuObstacle& obstacle) const {
  Words notices;
  if (!site_.notice.empty()) notices.push_back(absl::StrCat("notice: site ", site_.name, ": ", site_.notice));
  if (const std::optional<std::string> why = WhyNoGpus(obstacle)) notices.push_back("warning: " + *why);
  if (!dialect_->facts().submitter.empty()) return notices;
  const JobOptions& options = request_.options;
  Words unused;
  for (const auto& [name, is_given] : {std::pair{"time limit", options.time_limit.has_value()},
                                       {"partition", !options.partition.empty()},
                                       {"account", !options.account.empty()},
                                       {"reservation", !options.reservation.empty()},
                                       {"scheduler arguments", !options.scheduler_args.empty()}}) {
    if (is_given) unused.emplace_back(name);
  }
  if (!unused.empty()) {
    notices.push_back(absl::StrCat("notice: without a scheduler, these have no effect: ", absl::StrJoin(unused, ", ")));
  }
  return notices;
}

void Job::AddCommand(const Words& words, const CommandOptions& options, const SourcePosition& at) {
  CheckCommand(words, options.environment, options.directory, at);
  body_ += CommandCode(ShellWords(words), {options.environment}, options.directory);
}

void Job::AddParallelCommand(const Words& words, const ParallelCommandOptions& options, const SourcePosition& at) {
  const JobOptions& job = request_.options;
  const Words& launcher_args = options.launcher_args ? *options.launcher_args : job.launcher_args;
  CheckCommand(words, options.environment, options.directory, at);
  CheckFlags("the launcher argument", launcher_args, at);
  if (std::ranges::count(words, ":") > 0)
    throw Error(at, "a launcher would take \":\" for the start of another command");

  const auto either = [](std::optional<int> own, std::optional<int> inherited) { return own ? own : inherited; };
  Step step = {
      Place({options.nodes.value_or(job.nodes), options.procs_per_node.value_or(placement().procs_per_node),
             either(options.gpus_per_node, job.gpus_per_node), either(options.cores_per_proc, job.cores_per_proc)},
            site_, at),
      {},
      options.exits_together};
  if (step.placement.nodes > job.nodes) {
    throw Error(at, absl::StrCat("the command needs ", step.placement.nodes, " nodes, but the job has ", job.nodes));
  }

  Environment environment = {options.environment, dialect_->DefaultVariables(step.placement)};
  if (step.placement.threads) environment.defaults[kThreadsVariable] = absl::StrCat(*step.placement.threads);
  std::set<std::string> names;
  for (const Variables& variables : {job.environment, site_.environment, environment.values, environment.defaults}) {
    for (const auto& [name, value] : variables) names.insert(name);
  }
  step.variables.assign(names.begin(), names.end());

  const Flags flags = Overridden(Overridden(dialect_->LauncherFlags(step), site_.launcher_args), launcher_args);
  body_ += CommandCode(LauncherCode(*dialect_, job.launcher, flags, words), environment, options.directory);
  uses_launcher_ = true;
}

void Job::AddShellCode(const std::string& code) {
  absl::StrAppend(&body_, code, "\n");
  has_shell_code_ = true;
}

void Job::AddFile(const std::string& name, std::string content, const SourcePosition& at) {
  if (name.empty() || name == "." || name == ".." || absl::StrContains(name, '/') || HasControlCharacter(name)) {
    throw Error(at, Quoted(name) + " cannot name a file in the work directory");
  }
  if (name == kScriptName || name == kOutputLog || name == kErrorLog || files_.contains(name)) {
    throw Error(at, "the job already has a file " + Quoted(name));
  }
  files_[name] = std::move(content);
}

void Job::Check(LaunchMode mode) const {
  const Dialect::Facts& facts = dialect_->facts();
  const SourcePosition& at = request_.at;
  const auto need = [&](const Words& command) {
    if (FindProgram(command[0])) return;
    throw Error(at, absl::StrCat(command[0], " is not on PATH"))
        .Hint("load its module, name another scheduler, or only set the job up");
  };
  if (mode == LaunchMode::kSubmit) {
    if (facts.submitter.empty()) {
      throw Error(at, "there is no scheduler to submit the job to").Hint("run it at once, or name a scheduler");
    }
    need(facts.submitter);
  }
  if (mode == LaunchMode::kRun && uses_launcher_) {
    if (facts.allocation_variable != nullptr && !facts.launcher_allocates &&
        Variable(facts.allocation_variable).empty()) {
      throw Error(at, absl::StrCat(facts.launcher[0], " runs only inside an allocation of ", facts.name))
          .Hint("submit it as a batch job");
    }
    // The user's shell code or PATH may provide the launcher, so look for it only without those.
    if (!has_shell_code_ && !request_.options.environment.contains("PATH")) need(request_.options.launcher);
  }
  Words names = {kScriptName};
  for (const auto& [name, content] : files_) names.push_back(name);
  RefuseOverwriting(request_.options, names, at);
}

LaunchResult Job::Launch(LaunchMode mode, const Streams& streams, const StopRequest& stop) const {
  Check(mode);
  WorkDirectory directory(request_.options, placement(), request_.at);
  const std::string text = Text(directory.path());
  for (const auto& [name, content] : files_) directory.Write(name, content);
  directory.Write(kScriptName, text, /*is_executable=*/true);
  directory.Touch(kOutputLog);
  directory.Touch(kErrorLog);

  LaunchResult result = {.work_dir = directory.path()};
  if (mode == LaunchMode::kSubmit) result.job_id = Submit(directory.path(), text, streams);
  directory.Keep();
  if (streams.warnings != nullptr) *streams.warnings << "Work directory: " << directory.path().string() << "\n";
  if (mode == LaunchMode::kRun) result.status = RunScript(directory.path(), streams, stop);
  return result;
}

std::string Job::Text(const std::filesystem::path& work_dir) const {
  CheckOneLine("the work directory", work_dir, request_.at);
  return ScriptText(*dialect_, request_, work_dir, {request_.options.environment, site_.environment}, body_);
}

// The submit command's output is kept out of the logs, since the job may already be writing to them.
std::string Job::Submit(const std::filesystem::path& work_dir, const std::string& text, const Streams& streams) const {
  Words command = dialect_->facts().submitter;
  const std::string name = command[0];
  command[0] = FindProgram(name).value_or(name);
  const Reply reply = Ask(command, work_dir, text);
  if (reply.status != 0) {
    const std::string words = reply.out + reply.err;
    throw Error(request_.at, absl::StrCat(name, " refused the job, with status ", reply.status, ": ",
                                          absl::StripAsciiWhitespace(words)));
  }
  if (streams.warnings != nullptr) *streams.warnings << reply.err;
  return dialect_->JobId(reply.out);
}

}  // namespace weft::launcher
