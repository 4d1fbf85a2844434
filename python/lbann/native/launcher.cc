#include "bindings.h"
#include "frontend/launcher/job.h"
#include "frontend/launcher/work_directory.h"
#include "python_calls.h"

namespace weft::python {
namespace {

using launcher::Job;
using launcher::Words;

std::filesystem::path MakeWorkDirectory(const JobOptions& options, const Origin& at) {
  launcher::WorkDirectory directory(options, Job(options, PositionOf(at)).placement(), PositionOf(at));
  directory.Keep();
  return directory.path();
}

void AddParallelCommand(Job& job, const Words& words, const std::filesystem::path& directory, std::optional<int> nodes,
                        std::optional<int> procs_per_node, std::optional<Words> launcher_args, const Origin& at) {
  const std::filesystem::path program = words.empty() ? "" : words.front();
  job.AddParallelCommand(words,
                         {.directory = directory,
                          .nodes = nodes,
                          .procs_per_node = procs_per_node,
                          .launcher_args = std::move(launcher_args),
                          .exits_together = program.filename() == "weft" || program.filename() == "lbann"},
                         PositionOf(at));
}

// Returns the status, the job's id, and what has interrupted the wait or None. The job has then written its checkpoint.
nb::tuple Launch(const Job& job, LaunchMode mode, nb::handle write_log, nb::handle write_warnings) {
  Interruption interruption;
  LaunchResult result;
  {
    const nb::gil_scoped_release release;
    PythonWriter log_writer(write_log, interruption), warnings_writer(write_warnings, interruption);
    std::ostream log(&log_writer), warnings(&warnings_writer);
    for (const std::string& notice : job.Notices()) warnings << notice << "\n";
    result = job.Launch(mode, {&log, &warnings}, [&] {
      interruption.RunSignalHandlers();
      return interruption.has_come();
    });
  }
  return nb::make_tuple(result.status, result.job_id, interruption.exception());
}

void BindJobOptions(nb::module_& module) {
  nb::enum_<Scheduler>(module, "Scheduler")
      .value("AUTO", Scheduler::kAuto)
      .value("SLURM", Scheduler::kSlurm)
      .value("LSF", Scheduler::kLsf)
      .value("FLUX", Scheduler::kFlux)
      .value("MPIEXEC", Scheduler::kMpiexec);
  nb::class_<JobOptions>(module, "JobOptions")
      .def(nb::init())
      .def_rw("work_dir", &JobOptions::work_dir)
      .def_rw("overwrite", &JobOptions::overwrite)
      .def_rw("scheduler", &JobOptions::scheduler)
      .def_rw("site", &JobOptions::site)
      .def_rw("nodes", &JobOptions::nodes)
      .def_rw("procs_per_node", &JobOptions::procs_per_node)
      .def_rw("gpus_per_node", &JobOptions::gpus_per_node)
      .def_rw("cores_per_proc", &JobOptions::cores_per_proc)
      .def_rw("time_limit", &JobOptions::time_limit)
      .def_rw("job_name", &JobOptions::job_name)
      .def_rw("partition", &JobOptions::partition)
      .def_rw("account", &JobOptions::account)
      .def_rw("reservation", &JobOptions::reservation)
      .def_rw("scheduler_args", &JobOptions::scheduler_args)
      .def_rw("launcher", &JobOptions::launcher)
      .def_rw("launcher_args", &JobOptions::launcher_args)
      .def_rw("environment", &JobOptions::environment);
}

}  // namespace

void BindLauncher(nb::module_& module) {
  BindJobOptions(module);
  nb::enum_<LaunchMode>(module, "LaunchMode")
      .value("RUN", LaunchMode::kRun)
      .value("SUBMIT", LaunchMode::kSubmit)
      .value("SETUP_ONLY", LaunchMode::kSetupOnly);
  using nb::literals::operator""_a;
  nb::class_<Job>(module, "Job")
      .def("__init__",
           [](Job* job, const JobOptions& options, const Origin& at) { new (job) Job(options, PositionOf(at)); })
      .def_prop_ro("scheduler", [](const Job& job) { return job.dialect().facts().name; })
      .def_prop_ro("has_queue", [](const Job& job) { return !job.dialect().facts().submitter.empty(); })
      .def_prop_ro("procs_per_node", [](const Job& job) { return job.placement().procs_per_node; })
      .def_prop_ro("gpus_per_node", [](const Job& job) { return job.placement().gpus_per_node; })
      .def_prop_ro("cores_per_node", [](const Job& job) { return job.site().cores_per_node; })
      .def("add_shell_code", &Job::AddShellCode)
      .def("add_parallel_command", AddParallelCommand, "words"_a, "directory"_a, "nodes"_a.none(),
           "procs_per_node"_a.none(), "launcher_args"_a.none(), "at"_a)
      .def("add_file", [](Job& job, const std::string& name, const nb::bytes& content,
                          const Origin& at) { job.AddFile(name, {content.c_str(), content.size()}, PositionOf(at)); })
      .def("check", &Job::Check)
      .def("launch", Launch);
  module.def("make_work_directory", MakeWorkDirectory);
}

}  // namespace weft::python
