// The fuzzers' first inputs, and those with which they once found a bug. Each file's name starts with its verdict.

#include <gmock/gmock.h>

#include <filesystem>

#include "base/files.h"
#include "tests/fuzz/targets.h"

namespace weft::testing {
namespace {

TEST(FuzzCorpus, EachInputIsAcceptedOrRefusedAsItsNameSays) {
  for (const auto& [name, target] : FuzzTargets()) {
    int accepted = 0;
    for (const auto& file : std::filesystem::directory_iterator(std::filesystem::path(WEFT_CORPUS) / name)) {
      SCOPED_TRACE(file.path().string());
      const bool is_good = file.path().filename().string().starts_with("good_");
      EXPECT_EQ(target(ReadFile(file.path())), is_good);
      accepted += is_good ? 1 : 0;
    }
    EXPECT_GT(accepted, 0) << name;
  }
}

}  // namespace
}  // namespace weft::testing
