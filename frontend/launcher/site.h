#pragma once

#include <map>
#include <optional>
#include <string>

#include "frontend/launcher/words.h"
#include "weft/launch.h"

namespace weft::launcher {

// The newest version of the profile format that this release reads.
inline constexpr int kSiteFormatVersion = 1;

enum class CpuBinding { kNone, kCores, kMasks };

// What a profile says of a machine. The defaults are those of a machine without one.
struct Site {
  std::string name{};
  Words hosts{};  // Glob patterns for host names.
  std::string notice{};
  Scheduler scheduler = Scheduler::kAuto;
  std::optional<int> cores_per_node{}, gpus_per_node{}, procs_per_node{}, threads_per_proc{};
  std::string gpu_architecture{};  // As in sm_80 or gfx90a. Empty if it is not known.
  int numa_domains_per_node = 1;
  int hardware_threads_per_core = 1;
  int spare_cores_per_proc = 0;
  CpuBinding cpu_binding = CpuBinding::kNone;
  Words cpu_masks{};  // In hexadecimal, one for each process of a node.
  std::string partition{}, account{};
  Words scheduler_args{}, launcher_args{};
  std::map<std::string, std::string> environment{};
};

// 80 for "sm_80". Nothing for a name that is not one of NVIDIA's architectures.
std::optional<int> ComputeCapabilityOf(const std::string& architecture);

// The site takes its name from `file`. Throws `Error` at the line of a mistake.
Site ParseSite(const std::string& yaml, const std::string& file);

}  // namespace weft::launcher
