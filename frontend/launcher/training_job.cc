#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>

#include <cstring>

#include "base/spelling.h"
#include "compiler/model/layers/check_model.h"
#include "frontend/launcher/experiment_paths.h"
#include "frontend/launcher/job.h"
#include "frontend/launcher/system.h"
#include "proto/document.h"
#include "proto/io/load.h"
#include "proto/io/origins.h"

namespace weft::launcher {
namespace {

namespace fs = std::filesystem;

fs::path FindExecutable(const fs::path& given, const SourcePosition& at) {
  if (!given.empty()) {
    if (const auto found = FindProgram(given)) return *found;
    throw Error(at,
                absl::StrCat(Quoted(given), given.has_parent_path() ? " is no executable file" : " is not on PATH"));
  }
  std::error_code unknown;
  for (const fs::path& place : {fs::read_symlink("/proc/self/exe", unknown).parent_path() / "weft", fs::path("weft")}) {
    if (const auto found = FindProgram(place)) return *found;
  }
  throw Error(at, "the program weft is neither beside this one nor on PATH").Hint("name it as the executable");
}

void CheckExperiment(const Experiment& experiment, const LaunchOptions& options) {
  const proto::Document& document = DocumentOf(experiment);
  if (!document.root.has_model()) throw Error(document.sources.Of(document.root), "the experiment has no model");
  for (const lbann_data::Layer& layer : document.root.model().layer()) {
    if (!layer.has_external() || !options.executable.empty()) continue;
    throw Error(document.sources.Of(layer), absl::StrCat("the external layer ", Quoted(layer.name()),
                                                         " cannot be launched: no file holds its definition"))
        .Hint("as the executable, name a program of yours that calls weft::DefineExternal and weft::Train");
  }
  compiler::CheckModel(experiment, {});
}

// Runs `weft check`, because readers and callbacks are part of the runtime, which this library does not link.
void CheckWithExecutable(const fs::path& weft, const Experiment& experiment, Words flags, const SourcePosition& at) {
  flags.insert(flags.begin(), {weft, "check", "/dev/stdin", "--device=cpu"});
  const Reply reply = Ask(flags, ".", proto::TextWithOrigins(DocumentOf(experiment)));
  if (reply.status == 0) return;
  const std::string opening = "error: ";
  const size_t start = reply.err.find(opening);
  if (start == std::string::npos) {
    throw Error(at, absl::StrCat(weft.string(), " check ended with status ", reply.status, ": ", reply.err));
  }
  const size_t line = reply.err.rfind('\n', start) + 1;
  throw Error(start > line ? proto::ParseOrigin(reply.err.substr(line, start - line - std::strlen(": "))) : at,
              std::string(absl::StripAsciiWhitespace(reply.err.substr(start + opening.size()))));
}

Words TrainerFlags(const Experiment& experiment, const LaunchOptions& options, int procs, const SourcePosition& at) {
  // procs_per_trainer is a flag, not a field, so it must be passed on: the saved experiment does not hold it.
  const auto& declared = DocumentOf(experiment).trainer_size;
  if (!options.procs_per_trainer && (!declared || declared->ranks < 1 || declared->ranks >= procs)) return {};
  const int64_t size = options.procs_per_trainer ? *options.procs_per_trainer : declared->ranks;
  if (size < 1 || procs % size != 0) {
    throw Error(options.procs_per_trainer ? at : declared->position,
                absl::StrCat("the job's ", procs, " processes cannot be divided into trainers of ", size));
  }
  return {absl::StrCat("--procs_per_trainer=", size)};
}

// Each process writes its own report. The process id in the name keeps reruns from overwriting it.
Words NsysCommand(const std::string& output, const Dialect& dialect, const SourcePosition& at) {
  if (output.empty()) throw Error(at, "the profiler's output needs a name");
  return {"nsys", "profile",
          absl::StrCat("--output=", absl::StrReplaceAll(output, {{"%", "%%"}}), ".%q{", dialect.facts().rank_variable,
                       "}.%p")};
}

}  // namespace

Job TrainingJob(const Experiment& experiment, const LaunchOptions& options, const SourcePosition& at) {
  CheckExperiment(experiment, options);
  Job job(options.job, at);
  const int procs = job.placement().procs();
  const fs::path executable = FindExecutable(options.executable, at);
  const Words trainer_flags = TrainerFlags(experiment, options, procs, at);

  const std::string& file = options.prototext_file_name;
  const Experiment anchored = WithInputsAnchored(experiment);
  job.AddFile(file, proto::NamesBinaryFile(file) ? anchored.ToBinary() : anchored.ToText(), at);
  job.AddParallelCommand(Flattened({options.nsys ? NsysCommand(options.nsys_output, job.dialect(), at) : Words{},
                                    {executable, "--prototext=" + file},
                                    trainer_flags,
                                    options.arguments}),
                         // Do not kill the other ranks when one exits: profilers need time to write their reports.
                         {.exits_together = !options.nsys}, at);
  job.Check(options.mode);
  if (options.check_data && options.executable.empty()) {
    CheckWithExecutable(executable, experiment, Flattened({{absl::StrCat("--ranks=", procs)}, trainer_flags}), at);
  }
  return job;
}

}  // namespace weft::launcher
