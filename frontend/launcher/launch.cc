#include "weft/launch.h"

#include "frontend/launcher/job.h"

namespace weft {
namespace {

LaunchResult NotifyAndLaunch(const launcher::Job& job, LaunchMode mode, const Streams& streams) {
  if (streams.warnings != nullptr) {
    for (const std::string& notice : job.Notices()) *streams.warnings << notice << "\n";
  }
  return job.Launch(mode, streams);
}

}  // namespace

BatchScript::BatchScript(const JobOptions& options, std::source_location at)
    : job_(std::make_unique<launcher::Job>(options, SourcePosition::Of(at))) {}
BatchScript::BatchScript(BatchScript&&) noexcept = default;
BatchScript& BatchScript::operator=(BatchScript&&) noexcept = default;
BatchScript::~BatchScript() = default;

void BatchScript::AddCommand(const std::vector<std::string>& words, const CommandOptions& options,
                             std::source_location at) {
  job_->AddCommand(words, options, SourcePosition::Of(at));
}

void BatchScript::AddParallelCommand(const std::vector<std::string>& words, const ParallelCommandOptions& options,
                                     std::source_location at) {
  job_->AddParallelCommand(words, options, SourcePosition::Of(at));
}

void BatchScript::AddShellCode(const std::string& code) { job_->AddShellCode(code); }

void BatchScript::AddFile(const std::string& name, std::string content, std::source_location at) {
  job_->AddFile(name, std::move(content), SourcePosition::Of(at));
}

LaunchResult BatchScript::Launch(LaunchMode mode, const Streams& streams) const {
  return NotifyAndLaunch(*job_, mode, streams);
}

LaunchResult Run(const Experiment& experiment, const LaunchOptions& options, const Streams& streams,
                 std::source_location at) {
  return NotifyAndLaunch(launcher::TrainingJob(experiment, options, SourcePosition::Of(at)), options.mode, streams);
}

}  // namespace weft
