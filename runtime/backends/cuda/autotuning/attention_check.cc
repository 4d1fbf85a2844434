#include "runtime/backends/cuda/autotuning/attention_check.h"

#include <absl/strings/str_format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "compiler/ir/elements.h"
#include "runtime/backends/cuda/autotuning/seeded_inputs.h"

namespace weft::runtime {
namespace {

using compiler::Call;
using compiler::View;
// For each result of a call, the entries of the rows that are checked.
using Excerpts = std::vector<std::vector<double>>;

// Picks up to `most` indices below `count`: the first, the last, and others evenly spaced between them.
std::set<int64_t> SomeOf(int64_t count, int64_t most) {
  std::set<int64_t> some;
  for (int64_t i = 0; i < most; ++i) some.insert(i * (count - 1) / (most - 1));
  return some;
}

// One head's part of a tensor [samples, heads, rows, columns], in host memory.
struct HeadMatrix {
  View view;
  const std::byte* first;

  int64_t rows() const { return view.dims[2]; }
  int64_t columns() const { return view.dims[3]; }
  std::set<int64_t> CheckedRows() const { return SomeOf(rows(), 32); }

  double operator()(int64_t row, int64_t column) const {
    const int64_t at = row * view.strides[2] + column * view.strides[3];
    return view.dtype == ir::DType::kBF16 ? static_cast<float>(reinterpret_cast<const ir::BFloat16*>(first)[at])
                                          : reinterpret_cast<const float*>(first)[at];
  }
  double Dot(int64_t row, const HeadMatrix& other, int64_t other_row) const {
    double sum = 0;
    for (int64_t column = 0; column < columns(); ++column) sum += (*this)(row, column) * other(other_row, column);
    return sum;
  }
  // Appends the sum of all rows, each times its weight.
  void AppendCombination(absl::FunctionRef<double(int64_t row)> weight, std::vector<double>& out) const {
    const size_t begin = out.size();
    out.resize(begin + columns());
    for (int64_t row = 0; row < rows(); ++row) {
      const double factor = weight(row);
      for (int64_t column = 0; column < columns(); ++column) out[begin + column] += factor * (*this)(row, column);
    }
  }
};

class AttentionCheck {
 public:
  explicit AttentionCheck(Sandbox& sandbox)
      : sandbox_(sandbox),
        context_(sandbox.bench().context),
        call_(std::get<Call>(sandbox.step().work)),
        attr_(call_.attributes.As<ir::AttentionAttr>()),
        heads_(SomeOf(call_.operands[0].dims[0] * call_.operands[0].dims[1], 3)),
        images_(SeededImages(sandbox.regions(), sandbox.step(), {}, context_.threads)) {
    sandbox.Upload(images_);
  }

  // The expected results, without dropout.
  Excerpts Wanted() {
    Excerpts wanted(call_.results.size());
    for (const int64_t head : heads_)
      call_.opcode == ir::Opcode::kAttention ? Attend(head, wanted) : Differentiate(head, wanted);
    return wanted;
  }

  // Averages `runs` runs, each with a different dropout seed.
  Excerpts MeanOf(int64_t runs, const Trial& trial) {
    Excerpts mean(call_.results.size());
    for (int64_t run = 0; run < runs; ++run) {
      if (attr_.keep < 1)
        CopyAndWait(OnDevice(call_.operands[attr_.OperandCount() - 2]), &run, sizeof run, context_.stream());
      trial();
      for (size_t i = 0; i < mean.size(); ++i) {
        const std::vector<double> entries = Fetch(call_.results[i]);
        mean[i].resize(entries.size());
        for (size_t j = 0; j < entries.size(); ++j) mean[i][j] += entries[j] / static_cast<double>(runs);
      }
    }
    return mean;
  }

 private:
  std::byte* OnDevice(const View& view) const { return sandbox_.bench().addresses(view, 0); }

  std::byte* OnHost(const View& view) {
    const std::vector<Region>& regions = sandbox_.regions();
    const auto region = std::ranges::find_if(regions, [&](const Region& own) { return own.Holds(view.buffer); });
    return region->BaseOf(images_[region - regions.begin()].data()) + view.ByteOffsetAt(0);
  }

  // A bias may have size 1 along the samples or the heads.
  HeadMatrix Of(const View& tensor, int64_t head) {
    const int64_t heads = call_.operands[0].dims[1];
    const View view = tensor.Slice(0, head / heads % tensor.dims[0], 1).Slice(1, head % tensor.dims[1], 1);
    return {view, OnHost(view)};
  }

  std::vector<double> Fetch(const View& result) {
    std::vector<double> entries;
    for (const int64_t head : heads_) {
      const HeadMatrix matrix = Of(result, head);
      CopyAndWait(OnHost(matrix.view), OnDevice(matrix.view), Region::Of(matrix.view).bytes(), context_.stream());
      for (const int64_t row : matrix.CheckedRows()) {
        for (int64_t column = 0; column < matrix.columns(); ++column) entries.push_back(matrix(row, column));
      }
    }
    return entries;
  }

  auto ScoresOf(int64_t head) {
    const HeadMatrix q = Of(call_.operands[0], head), k = Of(call_.operands[1], head);
    const std::optional<HeadMatrix> bias = attr_.has_bias ? std::optional(Of(call_.operands[3], head)) : std::nullopt;
    return [this, q, k, bias](int64_t query, int64_t key) {
      if (attr_.is_causal && key > query) return -HUGE_VAL;
      return attr_.scale * q.Dot(query, k, key) + (bias ? (*bias)(query, key) : 0);
    };
  }

  void Attend(int64_t head, Excerpts& wanted) {
    const auto score = ScoresOf(head);
    const HeadMatrix v = Of(call_.operands[2], head);
    for (const int64_t query : Of(call_.operands[0], head).CheckedRows()) {
      double total = 0;
      for (int64_t key = 0; key < v.rows(); ++key) total += std::exp(score(query, key));
      v.AppendCombination([&](int64_t key) { return std::exp(score(query, key)) / total; }, wanted[0]);
      wanted[1].push_back(std::log(total));
    }
  }

  // Like cuDNN, it takes the softmax's shares from the statistics, and their weighted sums from y.
  void Differentiate(int64_t head, Excerpts& wanted) {
    const auto score = ScoresOf(head);
    const auto last = call_.operands.end();
    const HeadMatrix q = Of(call_.operands[0], head), k = Of(call_.operands[1], head), v = Of(call_.operands[2], head),
                     y = Of(last[-3], head), statistics = Of(last[-2], head), dy = Of(last[-1], head);
    const auto share = [&](int64_t query, int64_t key) { return std::exp(score(query, key) - statistics(query, 0)); };
    const auto signal = [&](int64_t query, int64_t key) {
      return attr_.scale * share(query, key) * (dy.Dot(query, v, key) - dy.Dot(query, y, query));
    };
    for (const int64_t query : q.CheckedRows())
      k.AppendCombination([&](int64_t key) { return signal(query, key); }, wanted[0]);
    for (const int64_t key : k.CheckedRows()) {
      q.AppendCombination([&](int64_t query) { return signal(query, key); }, wanted[1]);
      dy.AppendCombination([&](int64_t query) { return share(query, key); }, wanted[2]);
    }
  }

  Sandbox& sandbox_;
  CudaContext& context_;
  const Call& call_;
  const ir::AttentionAttr& attr_;
  std::set<int64_t> heads_;  // Numbered across all samples.
  Images images_;
};

}  // namespace

// The host cannot reproduce cuDNN's dropout mask. But dropout preserves the mean, so the check averages enough runs to
// shrink the noise to a twentieth.
std::string FindErrorInAttention(Sandbox& sandbox, const Trial& trial) {
  constexpr double kTolerance = 0.03, kWantedNoise = 0.05, kMostRuns = 256, kDeviations = 2;
  const double keep = std::get<Call>(sandbox.step().work).attributes.As<ir::AttentionAttr>().keep;
  const double variance = (1 - keep) / keep;
  const double runs = std::clamp(std::ceil(variance / (kWantedNoise * kWantedNoise)), 1.0, kMostRuns);
  AttentionCheck check(sandbox);
  const Excerpts want = check.Wanted(), got = check.MeanOf(static_cast<int64_t>(runs), trial);
  for (size_t result = 0; result < want.size(); ++result) {
    double error = 0, length = 0;
    for (size_t i = 0; i < want[result].size(); ++i) {
      error += std::pow(got[result][i] - want[result][i], 2);
      length += std::pow(want[result][i], 2);
    }
    const double share = std::sqrt(error / length);
    if (std::isnan(share)) return absl::StrFormat("result %d has NaN", result);
    if (share > kTolerance + kDeviations * std::sqrt(variance / runs))
      return absl::StrFormat("result %d is off by %.0f%%", result, 100 * share);
  }
  return "";
}

}  // namespace weft::runtime
