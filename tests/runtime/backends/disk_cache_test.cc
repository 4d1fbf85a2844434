#include "runtime/backends/disk_cache.h"

#include <gmock/gmock.h>

#include <atomic>
#include <thread>

#include "base/files.h"
#include "runtime/backends/cuda/device/nvrtc.h"
#include "tests/support/experiments.h"

namespace weft::testing {
namespace {

using runtime::DiskCache;

std::vector<std::filesystem::path> FilesIn(const std::filesystem::path& folder) {
  return {std::filesystem::directory_iterator(folder), {}};
}

TEST(DiskCache, GivesBackWhatAnEarlierRunKept) {
  const ScratchFolder folder;
  const std::string bytes("a\0\n\xff", 4);
  DiskCache(folder / "new/cache").Keep("key", bytes);
  EXPECT_EQ(DiskCache(folder / "new/cache").Find("key"), bytes);
  EXPECT_EQ(DiskCache(folder / "new/cache").Find("ke"), std::nullopt);
}

TEST(DiskCache, TakesAnyCutOrChangedEntryForAMiss) {
  const ScratchFolder folder;
  const DiskCache cache(folder / "cache");
  cache.Keep("key", "value");
  const std::filesystem::path file = FilesIn(folder / "cache").at(0);
  const std::string whole = ReadFile(file);
  for (size_t i = 0; i < whole.size(); ++i) {
    std::string changed = whole;
    changed[i] ^= 1;
    for (const std::string& damaged : {whole.substr(0, i), changed}) {
      ReplaceFile(file, damaged);
      EXPECT_EQ(cache.Find("key"), std::nullopt) << i;
    }
  }
  cache.Keep("key", "again");
  EXPECT_EQ(cache.Find("key"), "again");
}

TEST(DiskCache, KeepsNothingWhereItCannotWrite) {
  const ScratchFolder folder;
  for (const std::string& place : {folder.Write("file", "") + "/cache", std::string()}) {
    DiskCache(place).Keep("key", "value");
    EXPECT_EQ(DiskCache(place).Find("key"), std::nullopt);
  }
}

TEST(DiskCache, ShowsOnlyWholeEntriesWhileManyWrite) {
  const ScratchFolder folder;
  const DiskCache cache(folder / "cache");
  constexpr size_t kSize = 1 << 16;
  cache.Keep("key", std::string(kSize, '0'));
  std::atomic<int> broken = 0;
  std::vector<std::jthread> ranks;
  for (char rank = '1'; rank <= '4'; ++rank) {
    ranks.emplace_back([&, rank] {
      for (int round = 0; round < 50; ++round) {
        cache.Keep("key", std::string(kSize, rank));
        const std::string found = cache.Find("key").value_or("missing");
        broken += found == std::string(kSize, found[0]) ? 0 : 1;
      }
    });
  }
  ranks.clear();
  EXPECT_EQ(broken, 0);
  EXPECT_EQ(FilesIn(folder / "cache").size(), 1);
}

TEST(DiskCache, HoldsAKernelForEachArchitecture) {
  if (!runtime::HasNvrtc()) GTEST_SKIP() << "this weft was built without CUDA";
  const ScratchFolder folder;
  const auto compile = [&](int architecture) {
    return runtime::CompileKernels({"extern \"C\" __global__ void k(int* p) { *p = 1; }"}, architecture, 1,
                                   DiskCache(folder / "cache"))
        .at(0)
        .cubin;
  };
  const std::string cold = compile(90);
  const std::filesystem::path file = FilesIn(folder / "cache").at(0);
  std::filesystem::create_hard_link(file, folder / "first");
  EXPECT_EQ(compile(90), cold);
  EXPECT_TRUE(std::filesystem::equivalent(file, folder / "first")) << "it has been written again";
  EXPECT_NE(compile(80), cold);
}

TEST(DiskCachePruning, KeepsWhatWasUsedLastAndOtherPeoplesFiles) {
  const ScratchFolder folder;
  const runtime::DiskCache cache(folder / "");
  for (const char* key : {"a", "b", "c"}) cache.Keep(key, std::string(1000, 'x'));
  folder.Write("0123456789abcdef", std::string(5000, 'x'));
  for (const auto& file : std::filesystem::directory_iterator(folder / ""))
    std::filesystem::last_write_time(file, file.last_write_time() - std::chrono::hours(1));
  ASSERT_TRUE(cache.Find("b"));
  cache.Prune(1500);
  EXPECT_EQ((std::vector{cache.Find("a").has_value(), cache.Find("b").has_value(), cache.Find("c").has_value()}),
            (std::vector{false, true, false}));
  EXPECT_TRUE(std::filesystem::exists(folder / "0123456789abcdef"));
}

}  // namespace
}  // namespace weft::testing
