#pragma once

#include <functional>
#include <map>
#include <string>

#include "frontend/launcher/dialect.h"
#include "frontend/launcher/system.h"
#include "weft/launch.h"

namespace weft::launcher {

// Why the job's weft cannot use NVIDIA's GPUs of a compute capability. Nothing if it can.
using GpuObstacle = std::function<std::optional<std::string>(int compute_capability)>;
std::optional<std::string> ObstacleOfAnyBuild(int compute_capability);

// What a `BatchScript` holds. Each method throws `Error` for bad input, and only `Launch` touches the disk.
class Job {
 public:
  Job(const JobOptions& options, const SourcePosition& at);

  const Dialect& dialect() const { return *dialect_; }
  const Placement& placement() const { return request_.placement; }
  const Site& site() const { return site_; }
  // Nothing if the job can use the site's GPUs, or nothing is known of them.
  std::optional<std::string> WhyNoGpus(const GpuObstacle& obstacle) const;
  // The site's notice, and warnings about options that have no effect.
  Words Notices(const GpuObstacle& obstacle = ObstacleOfAnyBuild) const;

  void AddCommand(const Words& words, const CommandOptions& options, const SourcePosition& at);
  void AddParallelCommand(const Words& words, const ParallelCommandOptions& options, const SourcePosition& at);
  void AddShellCode(const std::string& code);
  void AddFile(const std::string& name, std::string content, const SourcePosition& at);

  // Refuses what `Launch` can tell in advance that it would refuse.
  void Check(LaunchMode mode) const;
  LaunchResult Launch(LaunchMode mode, const Streams& streams, const StopRequest& stop = {}) const;

 private:
  std::string Text(const std::filesystem::path& work_dir) const;
  std::string Submit(const std::filesystem::path& work_dir, const std::string& text, const Streams& streams) const;

  Site site_;
  const Dialect* dialect_;
  Request request_;
  std::string body_;
  bool uses_launcher_ = false;
  bool has_shell_code_ = false;
  std::map<std::string, std::string> files_;
};

// The job that `Run` launches. Throws `Error` for an experiment that it would fail on.
Job TrainingJob(const Experiment& experiment, const LaunchOptions& options, const SourcePosition& at);

}  // namespace weft::launcher
