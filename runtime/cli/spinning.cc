#include "runtime/cli/spinning.h"

#include <sys/auxv.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>

namespace weft::runtime {

void RestartWithShortSpinning(char* const* arguments) {
  if (std::getenv("OMP_WAIT_POLICY") != nullptr || std::getenv("GOMP_SPINCOUNT") != nullptr) return;
  if (getauxval(AT_BASE) == 0) return;  // The dynamic loader was run by name, and is what /proc/self/exe would start.
  setenv("GOMP_SPINCOUNT", "3000", /*replace=*/0);  // Some tens of microseconds, which is about what waking up costs.
  std::error_code unknown;
  // If this fails, the run is only slower on shared cores.
  execv(std::filesystem::read_symlink("/proc/self/exe", unknown).c_str(), arguments);
}

}  // namespace weft::runtime
