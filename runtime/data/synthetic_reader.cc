// Random samples with uniform labels or random responses, a pure function of the draw and the index.

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>

#include <cmath>
#include <numbers>
#include <tuple>
#include <utility>
#include <vector>

#include "base/counter_random.h"
#include "base/dims.h"
#include "base/spelling.h"
#include "proto/names.h"
#include "runtime/data/reader.h"
#include "runtime/data/streams.h"

namespace weft::runtime {
namespace {

// Two independent N(0, 1) values from 64 random bits, by the Box-Muller transform.
std::pair<float, float> NormalPair(uint64_t bits) {
  const float uniform = static_cast<float>(static_cast<int64_t>(bits >> 24) + 1) * 0x1p-40F;  // In (0, 1].
  const float angle = static_cast<float>(bits & 0xFFFFFF) * (0x1p-23F * std::numbers::pi_v<float>);
  const float radius = std::sqrt(-2 * std::log(uniform));
  return {radius * std::cos(angle), radius * std::sin(angle)};
}

// With the numbers from `first` on of the stream that the key names.
void FillNormal(uint64_t key, std::span<float> values, int64_t first = 0) {
  if (first % 2 != 0 && !values.empty()) {
    values.front() = NormalPair(Mix(key, first / 2)).second;
    return FillNormal(key, values.subspan(1), first + 1);
  }
  const size_t pairs = values.size() / 2;
  for (size_t i = 0; i < pairs; ++i) std::tie(values[2 * i], values[2 * i + 1]) = NormalPair(Mix(key, first / 2 + i));
  if (values.size() % 2 != 0) values.back() = NormalPair(Mix(key, first / 2 + pairs)).first;
}

void FillNormal(uint64_t key, std::span<float> values, const std::optional<Block>& block) {
  if (!block || values.empty()) return FillNormal(key, values);
  ForEachRun(*block,
             [&](int64_t from, int64_t to, int64_t length) { FillNormal(key, values.subspan(to, length), from); });
}

class SyntheticDataset final : public Dataset {
 public:
  SyntheticDataset(int64_t size, DataDims dims) : Dataset(std::move(dims)), size_(size) { facts.is_finite = true; }

  int64_t size() const override { return size_; }

  void Read(int64_t index, uint64_t draw, const SampleBuffers& into) const override {
    Fill(Mix(draw, index), {}, into);
  }

  std::unique_ptr<SampleStream> StreamBlocks(std::vector<int64_t> indices, uint64_t draw, int64_t /*batch_size*/,
                                             const SampleBlocks& blocks) const override {
    return OneByOne(std::move(indices),
                    [=, this](int64_t index, const SampleBuffers& into) { Fill(Mix(draw, index), blocks, into); });
  }

 private:
  // Each field has its own random stream, so that its values do not depend on which other fields are read.
  void Fill(uint64_t key, const SampleBlocks& blocks, const SampleBuffers& into) const {
    FillNormal(Mix(key, 0), into.samples, blocks.samples);
    FillNormal(Mix(key, 1), into.responses, blocks.responses);
    if (dims_.labels) WriteLabel(Mix(key, 2) % dims_.labels->front(), dims_, into.labels);
  }

  int64_t size_;
};

std::vector<int64_t> ParseDims(const ReaderSpec& spec, const std::string& field, const std::string& text) {
  std::vector<int64_t> dims;
  for (const std::string& word : proto::SplitList(text)) {
    int64_t dim = 0;
    if (!absl::SimpleAtoi(word, &dim) || dim <= 0) {
      throw Error(spec.At(field), absl::StrCat(field, " must be positive whole numbers, but is ", Quoted(text)))
          .Hint("separate them with spaces, as in \"3 32 32\"");
    }
    dims.push_back(dim);
  }
  if (dims.empty()) throw spec.Needs(field);
  if (!CheckedProduct(dims)) throw Error(spec.At(field), absl::StrCat(field, " ", DescribeDims(dims), " is too large"));
  return dims;
}

}  // namespace

std::unique_ptr<Dataset> OpenSynthetic(const ReaderSpec& spec) {
  const lbann_data::Reader& params = spec.params;
  if (params.num_samples() == 0) throw spec.Needs("num_samples");
  if (params.num_samples() < 0 || params.num_samples() > kMostSamples) {
    throw Error(spec.At("num_samples"),
                absl::StrCat("num_samples must be from 1 to ", kMostSamples, ", but is ", params.num_samples()));
  }
  spec.RefuseNegative("num_labels", params.num_labels());

  DataDims dims{.samples = ParseDims(spec, "synth_dimensions", params.synth_dimensions()),
                .integer_labels = params.integer_labels()};
  if (params.num_labels() > 0) {
    dims.labels = std::vector<int64_t>{params.num_labels()};
  } else if (const std::string& text = params.synth_response_dimensions(); !text.empty()) {
    dims.responses = std::vector{*CheckedProduct(ParseDims(spec, "synth_response_dimensions", text))};
  }
  return std::make_unique<SyntheticDataset>(params.num_samples(), std::move(dims));
}

}  // namespace weft::runtime
