#include "runtime/cli/launch_flags.h"

#include "base/spelling.h"
#include "frontend/launcher/dialect.h"
#include "runtime/cli/process.h"

namespace weft::runtime {
namespace {

constexpr const char* kLauncherArgument = "--launcher-arg";
constexpr const char* kSchedulerArgument = "--scheduler-arg";

CLI::Validator AtLeast(int least) { return CLI::Range(least, std::numeric_limits<int>::max()).description(""); }

template <typename Target>
CLI::Option* AddNumber(CLI::App& command, const std::string& name, std::optional<Target>& target, int least,
                       const std::string& help) {
  return command.add_option_function<int>(
                    name, [&target](int number) { target = Target(number); }, help)
      ->check(AtLeast(least));
}

CLI::Option* AddPath(CLI::App& command, const std::string& name, std::filesystem::path& target,
                     const std::string& help) {
  return command.add_option_function<std::string>(name, [&target](const std::string& path) { target = path; }, help);
}

void AddJobFlags(CLI::App& command, JobOptions& job) {
  AddPath(command, "--work-dir", job.work_dir, "By default a new, timestamped directory");
  command.add_flag("--overwrite", job.overwrite, "Replace the script and the experiment there");
  const auto& schedulers = launcher::SchedulersByName();
  command
      .add_option_function<std::string>(
          "--scheduler", [&](const std::string& name) { job.scheduler = schedulers.at(name); }, "By default detected")
      ->check(CLI::IsMember(schedulers));
  command.add_option("--site", job.site, "A profile's name or file, or none; by default chosen by the host's name");
  command.add_option("--nodes", job.nodes, "By default 1")->check(AtLeast(1));
  AddNumber(command, "--procs-per-node", job.procs_per_node, 1, "By default one for each GPU");
  AddNumber(command, "--gpus-per-node", job.gpus_per_node, 0, "By default the site's");
  AddNumber(command, "--cores-per-proc", job.cores_per_proc, 1, "By default an equal share of the site's");
  AddNumber(command, "--time-limit", job.time_limit, 1, "In minutes");
  AddNumber(command, "--warning-time", job.warning_time, 1, "Checkpoint this many seconds before the time limit");
  command.add_option("--job-name", job.job_name, "For the scheduler and the work directory");
  command.add_option("--partition", job.partition, "The partition or queue");
  command.add_option("--account", job.account, "The account, project or bank");
  command.add_option("--reservation", job.reservation, "A reservation of nodes");
  AddRepeated(
      command, kSchedulerArgument, [&](const std::string& word) { job.scheduler_args.push_back(word); },
      "One word for sbatch, bsub or flux batch; may be repeated");
  command.add_option_function<std::string>(
      "--launcher", [&](const std::string& program) { job.launcher = {program}; },
      "In place of srun, jsrun or mpiexec");
  AddRepeated(
      command, kLauncherArgument, [&](const std::string& word) { job.launcher_args.push_back(word); },
      "One word for srun, jsrun, flux run or mpiexec; may be repeated");
  const auto set_variable = [&](const std::string& setting) {
    const size_t equals = setting.find('=');
    if (equals == std::string::npos) throw UsageError("expected NAME=VALUE, not " + Quoted(setting));
    job.environment[setting.substr(0, equals)] = setting.substr(equals + 1);
  };
  AddRepeated(command, "--env", set_variable, "Set a variable: NAME=VALUE");
}

}  // namespace

void AddRepeated(CLI::App& command, const std::string& name, const std::function<void(const std::string&)>& take,
                 const std::string& help) {
  const auto take_all = [name, take](const std::vector<std::string>& values) {
    try {
      std::ranges::for_each(values, take);
    } catch (const UsageError& error) {
      throw CLI::ValidationError(name, error.what());
    }
  };
  command.add_option_function<std::vector<std::string>>(name, take_all, help)->allow_extra_args(false);
}

void AddLaunchFlags(CLI::App& command, LaunchArguments& arguments) {
  LaunchOptions& options = arguments.options;
  CLI::Option* batch = command.add_flag_callback(
      "--batch", [&] { options.mode = LaunchMode::kSubmit; }, "Submit a batch job, instead of running it now");
  command
      .add_flag_callback(
          "--setup-only", [&] { options.mode = LaunchMode::kSetupOnly; }, "Only write the work directory")
      ->excludes(batch);
  AddJobFlags(command, options.job);
  command.add_option("--prototext-file-name", options.prototext_file_name, "Its name in the work directory")
      ->capture_default_str();
  AddPath(command, "--executable", options.executable, "The program that trains; by default this one");
  command.add_flag_callback(
      "--no-check-data", [&] { options.check_data = false; }, "For data that only the nodes can read");
  CLI::Option* nsys = command.add_flag("--nsys", options.nsys, "Profile each process with Nsight Systems");
  command.add_option("--nsys-output", options.nsys_output, "How the reports' names begin")->needs(nsys);
  AddRepeated(
      command, "--sweep", [&](const std::string& axis) { arguments.sweep.push_back(ParseSweepAxis(axis)); },
      "Run each value of a field, and tabulate the results: path=a,b,c");
  command.add_option("--tabulate", arguments.tabulate, "Only print the table of the sweep in this directory");
}

std::vector<std::string> TakeExecutableArguments(std::vector<std::string>& words) {
  for (size_t i = 0; i < words.size(); ++i) {
    const auto next = words.begin() + static_cast<std::ptrdiff_t>(i) + 1;
    if (words[i] == "--") {
      std::vector<std::string> rest(next, words.end());
      words.resize(i);
      return rest;
    }
    if (next != words.end() && (words[i] == kLauncherArgument || words[i] == kSchedulerArgument)) {
      words[i] += "=" + *next;
      words.erase(next);
    }
  }
  return {};
}

}  // namespace weft::runtime
