#include "runtime/data/streams.h"

namespace weft::runtime {
namespace {

class CroppedStream final : public SampleStream {
 public:
  CroppedStream(std::unique_ptr<SampleStream> whole, SampleBlocks blocks)
      : whole_(std::move(whole)), blocks_(std::move(blocks)) {}

  bool Next(const SampleBuffers& into, const std::stop_token& stop) override {
    SampleBuffers whole = into;
    ForEachCutField([&](const Block& block, auto field, auto& room) {
      room.resize((into.*field).empty() ? 0 : EntryCount(WholeBlock(block.whole)));
      whole.*field = room;
    });
    if (!whole_->Next(whole, stop)) return false;
    ForEachCutField([&](const Block& block, auto field, const auto& room) {
      if (!room.empty()) TakeBlock(block, room.data(), (into.*field).data());
    });
    return true;
  }

 private:
  void ForEachCutField(const auto& visit) {
    if (blocks_.samples) {
      visit(*blocks_.samples, &SampleBuffers::samples, samples_);
      visit(*blocks_.samples, &SampleBuffers::wide_samples, wide_samples_);
    }
    if (blocks_.responses) {
      visit(*blocks_.responses, &SampleBuffers::responses, responses_);
      visit(*blocks_.responses, &SampleBuffers::wide_responses, wide_responses_);
    }
  }

  std::unique_ptr<SampleStream> whole_;
  SampleBlocks blocks_;
  std::vector<float> samples_, responses_;
  std::vector<double> wide_samples_, wide_responses_;
};

class CallingStream final : public SampleStream {
 public:
  CallingStream(std::vector<int64_t> indices, std::function<void(int64_t, const SampleBuffers&)> read)
      : indices_(std::move(indices)), read_(std::move(read)) {}

  bool Next(const SampleBuffers& into, const std::stop_token& /*stop*/) override {
    read_(indices_.at(position_++), into);
    return true;
  }

 private:
  std::vector<int64_t> indices_;
  std::function<void(int64_t, const SampleBuffers&)> read_;
  size_t position_ = 0;
};

}  // namespace

std::unique_ptr<SampleStream> Cropped(std::unique_ptr<SampleStream> whole, const SampleBlocks& blocks) {
  return blocks.AreWhole() ? std::move(whole) : std::make_unique<CroppedStream>(std::move(whole), blocks);
}

std::unique_ptr<SampleStream> OneByOne(std::vector<int64_t> indices,
                                       std::function<void(int64_t, const SampleBuffers&)> read) {
  return std::make_unique<CallingStream>(std::move(indices), std::move(read));
}

}  // namespace weft::runtime
