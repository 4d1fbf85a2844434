#pragma once

#include <absl/functional/function_ref.h>

#include "tests/support/backends.h"

// For test programs that run on four ranks, and link this file's `main`.
namespace weft::testing {

// A device, and how its ranks communicate. On a machine with one GPU, `kCuda` goes through host memory.
enum class Fabric { kReference, kCpu, kCuda, kCudaWithNccl };
inline constexpr std::array kAllFabrics = {Fabric::kReference, Fabric::kCpu, Fabric::kCuda, Fabric::kCudaWithNccl};

std::ostream& operator<<(std::ostream& out, Fabric fabric);

int WorldRank();

// Some ranks that work together.
struct Team {
  int size, rank;
  RunOptions options;
};

// A missing GPU is a reported skip.
class TeamTest : public ::testing::TestWithParam<Fabric> {
 protected:
  void SetUp() override;

  // Divides the four ranks into teams of this size, and one of those that are left over.
  static void InTeamsOf(int size, absl::FunctionRef<void(const Team&)> body);
  // Of 1, 2, 3 and 4 ranks.
  static void InTeamsOfEverySize(absl::FunctionRef<void(const Team&)> body) {
    for (const int size : {2, 3, 4}) InTeamsOf(size, body);
  }
};

// The rows of a mini-batch that a rank holds.
std::vector<float> ShareOf(const std::vector<double>& rows, int64_t batch_size, const Team& team);

}  // namespace weft::testing
