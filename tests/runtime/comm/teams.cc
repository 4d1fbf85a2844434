#include "tests/runtime/comm/teams.h"

#include <mpi.h>

#include <cstdlib>

namespace weft::testing {

std::ostream& operator<<(std::ostream& out, Fabric fabric) {
  return out << std::array{"reference", "cpu", "cuda", "cuda_with_nccl"}[static_cast<int>(fabric)];
}

int WorldRank() {
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  return rank;
}

void TeamTest::SetUp() {
  if (GetParam() >= Fabric::kCuda && runtime::WhyNoCuda()) GTEST_SKIP() << *runtime::WhyNoCuda();
  unsetenv("NCCL_HOSTID");
  if (GetParam() != Fabric::kCudaWithNccl) return;
  // NCCL then takes ranks that share a GPU for different hosts.
  setenv("NCCL_HOSTID", ("weft-" + std::to_string(WorldRank())).c_str(), 1);
  setenv("NCCL_SOCKET_IFNAME", "lo", 1);
}

void TeamTest::InTeamsOf(int size, absl::FunctionRef<void(const Team&)> body) {
  constexpr std::array kDevices = {Device::kReference, Device::kCpu, Device::kCuda, Device::kCuda};
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, WorldRank() / size, WorldRank(), &comm);
  Team team = {
      0,
      0,
      {.device = kDevices[static_cast<int>(GetParam())], .comm = MpiComm(comm), .threads = 1, .deterministic = true}};
  MPI_Comm_size(comm, &team.size);
  MPI_Comm_rank(comm, &team.rank);
  SCOPED_TRACE("rank " + std::to_string(team.rank) + " of " + std::to_string(team.size));
  body(team);
  MPI_Comm_free(&comm);
}

std::vector<float> ShareOf(const std::vector<double>& rows, int64_t batch_size, const Team& team) {
  const int64_t width = std::ssize(rows) / batch_size;
  std::vector<float> share;
  for (int64_t row = team.rank; row < batch_size; row += team.size)
    share.insert(share.end(), rows.begin() + row * width, rows.begin() + (row + 1) * width);
  return share;
}

}  // namespace weft::testing

int main(int argc, char** argv) {
  int provided = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
  if (weft::testing::WorldRank() != 0) GTEST_FLAG_SET(brief, true);
  testing::InitGoogleMock(&argc, argv);
  const int status = RUN_ALL_TESTS();
  MPI_Finalize();
  return status;
}
