#include "runtime/data/prepared.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include <algorithm>
#include <cmath>

#include "base/spelling.h"

namespace weft::runtime {
namespace {

// False if one is a NaN. Has no early exit, so that the loop vectorizes.
template <class Number>
bool AreWithin(std::span<Number> values, double largest) {
  const auto limit = static_cast<Number>(std::min<double>(largest, std::numeric_limits<Number>::max()));
  int fit = 1;
  for (const Number value : values) fit &= std::abs(value) <= limit ? 1 : 0;
  return fit != 0;
}

class PreparedDataset final : public Dataset {
 public:
  PreparedDataset(std::shared_ptr<const Dataset> source, const ReaderSpec& spec, compiler::Preprocessing steps,
                  IndexEntries indices)
      : Dataset(source->dims()),
        source_(std::move(source)),
        whole_{std::move(steps)},
        indices_(std::move(indices)),
        position_(spec.At()),
        subject_(absl::StrCat("the ", spec.params.role(), " reader ", Quoted(spec.params.name()))),
        demands_finite_(!spec.params.keep_non_finite() && !source_->facts.is_finite),
        is_float64_(spec.context.is_float64) {
    facts = source_->facts;
    whole_.steps.dims = source_->dims();
  }

  int64_t size() const override { return source_->size(); }
  bool HasWorkers() const override { return source_->HasWorkers(); }
  std::string NameOf(int64_t index) const override { return source_->NameOf(index); }

  void Read(int64_t index, uint64_t draw, const SampleBuffers& into) const override {
    Prepare(index, whole_, into, [&](const SampleBuffers& raw) { return source_->Read(index, draw, raw), true; });
  }

  std::unique_ptr<SampleStream> Stream(std::vector<int64_t> indices, uint64_t draw, int64_t batch_size) const override {
    if (facts.is_prepared) return source_->Stream(std::move(indices), draw, batch_size);
    auto raw = source_->Stream(indices, draw, batch_size);
    return std::make_unique<PreparedStream>(*this, std::move(raw), std::move(indices), whole_);
  }

  std::unique_ptr<SampleStream> StreamBlocks(std::vector<int64_t> indices, uint64_t draw, int64_t batch_size,
                                             const SampleBlocks& blocks) const override {
    const std::optional<compiler::Preprocessing> steps = whole_.steps.ForBlocks(blocks);
    const bool checks_indices =
        (blocks.samples && !indices_.of_samples.empty()) || (blocks.responses && !indices_.of_responses.empty());
    if (facts.is_prepared || !steps || checks_indices)
      return Dataset::StreamBlocks(std::move(indices), draw, batch_size, blocks);
    auto raw = source_->StreamBlocks(indices, draw, batch_size, blocks);
    return std::make_unique<PreparedStream>(*this, std::move(raw), std::move(indices), Treatment{*steps, blocks});
  }

 private:
  struct Treatment {
    compiler::Preprocessing steps;
    SampleBlocks blocks{};  // Of which the samples consist.
  };

  class PreparedStream final : public SampleStream {
   public:
    PreparedStream(const PreparedDataset& dataset, std::unique_ptr<SampleStream> raw, std::vector<int64_t> indices,
                   Treatment treatment)
        : dataset_(dataset), raw_(std::move(raw)), indices_(std::move(indices)), treatment_(std::move(treatment)) {}

    bool Next(const SampleBuffers& into, const std::stop_token& stop) override {
      return dataset_.Prepare(indices_.at(position_++), treatment_, into,
                              [&](const SampleBuffers& raw) { return raw_->Next(raw, stop); });
    }

   private:
    const PreparedDataset& dataset_;
    std::unique_ptr<SampleStream> raw_;
    std::vector<int64_t> indices_;
    Treatment treatment_;
    size_t position_ = 0;
  };

  bool Prepare(int64_t index, const Treatment& treatment, const SampleBuffers& into,
               absl::FunctionRef<bool(const SampleBuffers&)> read) const {
    float own_length = 0;
    SampleBuffers raw = into;
    if (dims().has_lengths && raw.lengths.empty()) raw.lengths = {&own_length, 1};
    const bool is_wide = !into.wide_samples.empty() || !into.wide_responses.empty();
    if (is_wide && !facts.has_doubles) Substitute(raw.wide_samples, raw.wide_responses, raw.samples, raw.responses);
    if (!is_wide && facts.has_doubles) Substitute(raw.samples, raw.responses, raw.wide_samples, raw.wide_responses);
    if (facts.has_double_labels && !raw.labels.empty()) SubstituteLabels(raw.labels, raw.wide_labels);
    if (!facts.has_double_labels && !raw.wide_labels.empty()) SubstituteLabels(raw.wide_labels, raw.labels);
    if (!read(raw)) return false;
    const auto narrow = [](double value) { return static_cast<float>(value); };
    if (into.labels.size() != raw.labels.size()) {
      std::ranges::copy(raw.labels, into.wide_labels.begin());
      std::ranges::transform(raw.wide_labels, into.labels.begin(), narrow);
    }
    const float length = raw.lengths.empty() ? 0 : raw.lengths[0];
    if (!is_wide && !facts.has_doubles) return Finish(index, treatment, into.samples, into.responses, length), true;
    if (!facts.has_doubles) {
      std::ranges::copy(raw.samples, into.wide_samples.begin());
      std::ranges::copy(raw.responses, into.wide_responses.begin());
    }
    const SampleBuffers& wide = is_wide ? into : raw;
    Finish(index, treatment, wide.wide_samples, wide.wide_responses, length);
    if (is_wide) return true;
    std::ranges::transform(raw.wide_samples, into.samples.begin(), narrow);
    std::ranges::transform(raw.wide_responses, into.responses.begin(), narrow);
    return true;
  }

  // Redirects the read into thread-local buffers of the source's own precision.
  template <class Wanted, class Own>
  static void Substitute(std::span<Wanted>& samples, std::span<Wanted>& responses, std::span<Own>& own_samples,
                         std::span<Own>& own_responses) {
    thread_local std::vector<Own> room;
    room.resize(samples.size() + responses.size());
    own_samples = std::span(room).first(std::exchange(samples, {}).size());
    own_responses = std::span(room).last(std::exchange(responses, {}).size());
  }

  template <class Wanted, class Own>
  static void SubstituteLabels(std::span<Wanted>& labels, std::span<Own>& own) {
    thread_local std::vector<Own> room;
    room.resize(std::exchange(labels, {}).size());
    own = room;
  }

  template <class Number>
  void Finish(int64_t index, const Treatment& treatment, std::span<Number> samples, std::span<Number> responses,
              float length) const {
    CheckFinite(index, samples, treatment.blocks.samples, /*in_responses=*/false);
    CheckFinite(index, responses, treatment.blocks.responses, /*in_responses=*/true);
    Preprocess(treatment.steps, samples, responses, length);
    CheckIndices(index, samples, /*in_responses=*/false);
    CheckIndices(index, responses, /*in_responses=*/true);
  }

  template <class Number>
  void CheckFinite(int64_t index, std::span<Number> values, const std::optional<Block>& block,
                   bool in_responses) const {
    const double largest = is_float64_ ? std::numeric_limits<double>::max() : std::numeric_limits<float>::max();
    if (!demands_finite_ || AreWithin(values, largest)) return;
    const auto odd = std::ranges::find_if(values, [&](Number value) { return !(std::abs(value) <= largest); });
    const int64_t entry = odd - values.begin();
    throw Fault(index, block ? PlaceInWhole(*block, entry) : entry, in_responses,
                std::isnan(*odd) ? "a NaN"
                : is_float64_    ? "an infinity"
                                 : "an infinity, or a number too large for float32,")
        .Hint("mend the data; or if the model masks such entries, set keep_non_finite");
  }

  template <class Number>
  void CheckIndices(int64_t index, std::span<Number> values, bool in_responses) const {
    if (values.empty()) return;
    for (const int64_t entry : in_responses ? indices_.of_responses : indices_.of_samples) {
      const double value = values[entry];
      if (!(std::abs(value) > kMostIntegerLabels) || static_cast<float>(value) == value) continue;
      throw Fault(index, entry, in_responses, absl::StrFormat("the index %.17g, which float32 would round,", value))
          .Hint(absl::StrCat("number them from 0, up to ", kMostIntegerLabels));
    }
  }

  Error Fault(int64_t index, int64_t entry, bool in_responses, const std::string& what) const {
    const std::string predicate = absl::StrCat("has ", what, " in entry ", entry, " of ",
                                               in_responses ? "the responses of " : "", "sample ", index);
    if (std::optional<Error> own = source_->FaultInFile(index, in_responses, predicate)) return std::move(*own);
    const auto file = facts.files.find("data_filename");
    return Error(position_, absl::StrCat(file == facts.files.end() ? subject_ : "the data file " + Quoted(file->second),
                                         " ", predicate));
  }

  std::shared_ptr<const Dataset> source_;
  Treatment whole_;
  IndexEntries indices_;
  SourcePosition position_;
  std::string subject_;
  bool demands_finite_, is_float64_;
};

}  // namespace

std::shared_ptr<const Dataset> Prepared(std::shared_ptr<const Dataset> source, const ReaderSpec& spec,
                                        compiler::Preprocessing steps, IndexEntries indices) {
  return std::make_shared<PreparedDataset>(std::move(source), spec, std::move(steps), std::move(indices));
}

}  // namespace weft::runtime
