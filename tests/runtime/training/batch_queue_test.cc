#include "runtime/training/batch_queue.h"

#include <gmock/gmock.h>

#include <numeric>

#include "tests/support/experiments.h"

namespace weft::testing {
namespace {

// Sample i is the number i.
class Counting final : public runtime::Dataset {
 public:
  explicit Counting(int64_t broken) : Dataset({.samples = {{1}}}), broken_(broken) {}

  int64_t size() const override { return 100; }
  void Read(int64_t index, uint64_t, const SampleBuffers& into) const override {
    if (index == broken_) throw Error({}, "a broken sample");
    into.samples[0] = static_cast<float>(index);
  }

 private:
  int64_t broken_;
};

class BatchQueue : public ::testing::TestWithParam<int> {
 protected:
  runtime::BatchQueue& Open(bool shuffle, int64_t broken = -1) {
    split_ = {std::make_shared<Counting>(broken), std::vector<int64_t>(100), shuffle, 1, {}};
    std::iota(split_.indices.begin(), split_.indices.end(), 0);
    return queue_.emplace(split_, runtime::Batching(split_, 7), runtime::BatchShare(), *backend_,
                          /*readers=*/GetParam());
  }
  const runtime::Split& split() const { return split_; }

 private:
  runtime::Communicator alone_{std::nullopt};
  std::unique_ptr<runtime::Backend> backend_ = runtime::MakeBackend({.device = Device::kReference}, alone_);
  runtime::Split split_;
  std::optional<runtime::BatchQueue> queue_;
};

TEST_P(BatchQueue, KeepsTheOrderOfEachPass) {
  runtime::BatchQueue& queue = Open(/*shuffle=*/true);
  queue.Start(5);
  queue.Next();  // This pass is abandoned.
  for (const int64_t pass : {0, 1}) {
    queue.Start(pass);
    std::vector<int64_t> seen;
    while (seen.size() < 100) {
      for (const Batch batch = queue.Next(); const float sample : batch.samples)
        seen.push_back(static_cast<int64_t>(sample));
    }
    EXPECT_EQ(seen, split().Order(pass));
  }
}

TEST_P(BatchQueue, GoesBackToAnyStep) {
  runtime::BatchQueue& queue = Open(/*shuffle=*/true);
  const std::vector<std::pair<int64_t, int64_t>> places = {{0, 14}, {0, 14}, {1, 0},  {1, 0},
                                                           {1, 1},  {1, 0},  {0, 14}, {3, 2}};
  for (const auto& [pass, step] : places) {
    queue.Start(pass, step);
    const Batch batch = queue.Next();
    EXPECT_EQ(batch.size, step == 14 ? 2 : 7);
    EXPECT_EQ(batch.samples[1], split().Order(pass)[7 * step + 1]) << "pass " << pass << ", step " << step;
  }
}

TEST_P(BatchQueue, FailsAtTheStepOfABrokenSample) {
  runtime::BatchQueue& queue = Open(/*shuffle=*/false, /*broken=*/3 * 7 + 2);
  queue.Start(0);
  for (int step = 0; step < 3; ++step) EXPECT_EQ(queue.Next().samples[0], 7 * step);
  EXPECT_THAT(ErrorOf([&] { queue.Next(); }), ::testing::HasSubstr("a broken sample"));
}

INSTANTIATE_TEST_SUITE_P(Readers, BatchQueue, ::testing::Values(1, 4, 40));

}  // namespace
}  // namespace weft::testing
