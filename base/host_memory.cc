#include "base/host_memory.h"

#include <absl/strings/str_cat.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "base/spelling.h"

namespace weft {
namespace {

// The lowest memory limit of this process's cgroup (v1 or v2) and its ancestors, as set by Slurm or a container.
int64_t ControlGroupLimit() {
  int64_t lowest = INT64_MAX;
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const bool is_unified = line.starts_with("0::");
    if (!is_unified && line.find(":memory:") == std::string::npos) continue;
    const std::filesystem::path root = is_unified ? "/sys/fs/cgroup" : "/sys/fs/cgroup/memory";
    for (std::filesystem::path group = line.substr(line.find('/') + 1);; group = group.parent_path()) {
      std::ifstream file(root / group / (is_unified ? "memory.max" : "memory.limit_in_bytes"));
      if (int64_t limit = 0; file >> limit) lowest = std::min(lowest, limit);
      if (!group.has_relative_path()) break;
    }
  }
  return lowest;
}

}  // namespace

int64_t HostMemorySize() { return std::min(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE), ControlGroupLimit()); }

int64_t HostMemoryLeft() {
  int64_t mapped = 0, resident = 0, shared = 0, unused = 0, data = 0;
  std::ifstream("/proc/self/statm") >> mapped >> resident >> shared >> unused >> unused >> data;
  const int64_t page = sysconf(_SC_PAGESIZE);
  struct sysinfo machine = {};
  if (sysinfo(&machine) != 0) return INT64_MAX;
  const auto swap = static_cast<int64_t>(machine.totalswap * machine.mem_unit);
  int64_t left = HostMemorySize() + swap - (resident - shared) * page;
  for (const auto& [resource, used] : {std::pair(RLIMIT_AS, mapped), std::pair(RLIMIT_DATA, data)}) {
    if (rlimit limit = {}; getrlimit(resource, &limit) == 0 && limit.rlim_cur < INT64_MAX)
      left = std::min(left, static_cast<int64_t>(limit.rlim_cur) - used * page);
  }
  return std::max<int64_t>(left, 0);
}

std::optional<std::string> MemoryShortfall(int64_t count, int64_t entry_bytes) {
  constexpr int64_t kNotWorthAsking = 64 << 20;
  int64_t bytes = 0;
  if (count < 0 || __builtin_mul_overflow(count, entry_bytes, &bytes)) bytes = INT64_MAX;
  if (bytes < kNotWorthAsking) return std::nullopt;
  const int64_t left = HostMemoryLeft();
  if (bytes <= left) return std::nullopt;
  return absl::StrCat("needs ", FormatBytes(bytes), " of memory, but only ", FormatBytes(left), " are left");
}

}  // namespace weft
