#include "frontend/launcher/placement.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <limits>

namespace weft::launcher {
namespace {

void CheckAtLeast(const char* what, std::optional<int> count, int least, const SourcePosition& at) {
  if (count.value_or(least) >= least) return;
  throw Error(at, absl::StrCat("the number of ", what, " must be at least ", least, ", but is ", *count));
}

void CheckFits(const char* what, int64_t wanted, std::optional<int> present, const Site& site,
               const SourcePosition& at) {
  if (!present || wanted <= *present) return;
  throw Error(at, absl::StrCat("the job needs ", wanted, " ", what, " per node, but ", site.name, " has ", *present))
      .Hint("for other nodes than the profile describes, choose the site \"none\"");
}

// Builds a hexadecimal CPU mask digit by digit, since a node can have more than 64 cores.
std::string MaskOf(int first_core, int count) {
  std::vector<int> digits((first_core + count + 3) / 4);
  for (int core = first_core; core < first_core + count; ++core) digits[core / 4] |= 1 << (core % 4);
  std::string mask = "0x";
  for (size_t i = digits.size(); i-- > 0;) absl::StrAppend(&mask, absl::Hex(digits[i]));
  return mask;
}

// The cores are cut into equal parts, none of which lies in two NUMA domains unless there are few processes.
struct Division {
  int cores_per_group, procs_per_group;

  Division(const Site& site, int procs) {
    const int groups = procs >= site.numa_domains_per_node ? site.numa_domains_per_node : 1;
    cores_per_group = *site.cores_per_node / groups;
    procs_per_group = (procs - 1) / groups + 1;
  }

  int share() const { return cores_per_group / procs_per_group; }
  int FirstCore(int proc) const { return proc / procs_per_group * cores_per_group + proc % procs_per_group * share(); }
};

Words MasksOf(const Site& site, int procs) {
  if (!site.cpu_masks.empty()) return std::ssize(site.cpu_masks) == procs ? site.cpu_masks : Words{};
  const Division division(site, procs);
  Words masks;
  for (int proc = 0; proc < procs; ++proc) masks.push_back(MaskOf(division.FirstCore(proc), division.share()));
  return masks;
}

}  // namespace

Placement Place(const Counts& counts, const Site& site, const SourcePosition& at) {
  CheckAtLeast("nodes", counts.nodes, 1, at);
  CheckAtLeast("processes per node", counts.procs_per_node, 1, at);
  CheckAtLeast("GPUs per node", counts.gpus_per_node, 0, at);
  CheckAtLeast("cores per process", counts.cores_per_proc, 1, at);
  CheckFits("GPUs", counts.gpus_per_node.value_or(0), site.gpus_per_node, site, at);

  Placement placement = {.nodes = counts.nodes};
  placement.gpus_per_node = counts.gpus_per_node ? counts.gpus_per_node : site.gpus_per_node;
  const int gpus = placement.gpus_per_node.value_or(0);
  const int natural = gpus > 0 ? gpus : site.numa_domains_per_node;
  const int procs =
      counts.procs_per_node.value_or(counts.gpus_per_node > 0 ? gpus : site.procs_per_node.value_or(natural));
  placement.procs_per_node = procs;
  if (int64_t{counts.nodes} * procs > std::numeric_limits<int>::max()) {
    throw Error(at, absl::StrCat(counts.nodes, " nodes of ", procs, " processes are more than MPI can number"));
  }
  CheckFits("cores", int64_t{procs} * counts.cores_per_proc.value_or(0), site.cores_per_node, site, at);

  const int cores = counts.cores_per_proc.value_or(site.cores_per_node ? Division(site, procs).share() : 0);
  if (counts.cores_per_proc || site.cpu_binding != CpuBinding::kNone) {
    placement.cores_per_proc = cores;
    placement.hardware_threads_per_proc = cores * site.hardware_threads_per_core;
  }
  if (site.cpu_binding == CpuBinding::kMasks && !counts.cores_per_proc && cores > 0) {
    placement.cpu_masks = MasksOf(site, procs);
  }
  if (counts.cores_per_proc || site.cores_per_node) {
    const int most = std::max(1, cores - site.spare_cores_per_proc);
    placement.threads = std::min(most, site.threads_per_proc.value_or(most));
  } else {
    placement.threads = site.threads_per_proc;
  }
  return placement;
}

}  // namespace weft::launcher
