#include "runtime/comm/cores.h"

#include <absl/strings/numbers.h>
#include <sched.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <limits>

namespace weft::runtime {
namespace {

// A character per core: '1' where this process may run.
std::string AllowedCores() {
  cpu_set_t set;
  CPU_ZERO(&set);
  sched_getaffinity(0, sizeof set, &set);
  std::string cores(CPU_SETSIZE, '0');
  for (int core = 0; core < CPU_SETSIZE; ++core) cores[core] = CPU_ISSET(core, &set) ? '1' : '0';
  return cores.substr(0, cores.find_last_of('1') + 1);
}

std::vector<bool> ToMask(const std::string& cores) {
  std::vector<bool> mask;
  for (const char core : cores) mask.push_back(core == '1');
  return mask;
}

int QuotaInCores() {
  std::ifstream file("/sys/fs/cgroup/cpu.max");
  int64_t quota = 0, period = 0;
  return file >> quota >> period && period > 0 ? static_cast<int>(quota / period) : std::numeric_limits<int>::max();
}

}  // namespace

int ShareOfCores(const std::vector<bool>& own, const std::vector<std::vector<bool>>& all_on_node) {
  double share = 1e-6;  // So that 3 * (1 / 3) does not truncate to 0.
  for (size_t core = 0; core < own.size(); ++core) {
    const auto has_core = [&](const std::vector<bool>& mask) { return core < mask.size() && mask[core]; };
    if (own[core]) share += 1 / static_cast<double>(std::ranges::count_if(all_on_node, has_core));
  }
  return std::max(1, static_cast<int>(share));
}

int DefaultThreadCount(const Communicator& communicator) {
  const std::vector<std::string> allowed = communicator.AllGather(AllowedCores());
  const char* setting = std::getenv("OMP_NUM_THREADS");
  if (int threads = 0; setting != nullptr && absl::SimpleAtoi(setting, &threads) && threads > 0) return threads;
  std::vector<std::vector<bool>> masks;
  for (const int rank : communicator.node_ranks()) masks.push_back(ToMask(allowed[rank]));
  const int quota = std::max(1, QuotaInCores() / static_cast<int>(masks.size()));
  return std::min(ShareOfCores(ToMask(allowed[communicator.rank()]), masks), quota);
}

}  // namespace weft::runtime
