#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <hwy/highway.h>
#include <mpi.h>
#include <oneapi/dnnl/dnnl.h>

#include <array>

#include "runtime/backends/backend.h"
#include "runtime/backends/devices.h"

namespace weft::runtime {
namespace {

std::string MpiVersion() {
  std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> text{};
  int length = 0;
  MPI_Get_library_version(text.data(), &length);
  const std::string whole = text.data();
  return absl::StrJoin(
      absl::StrSplit(whole.substr(0, whole.find_first_of(",\n")), absl::ByAnyChar(" \t"), absl::SkipEmpty()), " ");
}

}  // namespace

std::string DescribeBackends() {
  return absl::StrFormat("cpu: oneDNN %d.%d.%d, Highway %d.%d.%d\ncuda: %s\nreference: built in\nranks: %s\n",
                         dnnl_version()->major, dnnl_version()->minor, dnnl_version()->patch, HWY_MAJOR, HWY_MINOR,
                         HWY_PATCH, CudaVersions(), MpiVersion());
}

}  // namespace weft::runtime
