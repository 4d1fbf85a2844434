#include "runtime/data/selection.h"

#include <absl/strings/str_cat.h>

#include <numeric>
#include <string>
#include <utility>

#include "base/counter_random.h"
#include "base/host_memory.h"
#include "base/spelling.h"

namespace weft::runtime {
namespace {

// floor(fraction * count), for the fraction that `field` gives.
int64_t Share(const ReaderSpec& spec, const std::string& field, double fraction, int64_t count,
              const std::string& counted) {
  const bool is_fraction = fraction >= 0 && fraction <= 1;
  if (!is_fraction) throw Error(spec.At(field), absl::StrCat(field, " must be from 0 to 1, but is ", fraction));
  // Treat 1 separately: converting a large count to double may round it up, even beyond int64.
  const int64_t share = fraction == 1 ? count : static_cast<int64_t>(fraction * static_cast<double>(count));
  if (fraction > 0 && share == 0) {
    throw Error(spec.At(field), absl::StrCat(field, " ", fraction, " of ", counted, " rounds down to none"));
  }
  return share;
}

int64_t KeptCount(const ReaderSpec& spec, int64_t size) {
  const double fraction = spec.params.fraction_of_data_to_use();
  const int64_t count = spec.params.absolute_sample_count();
  if (fraction == 0 && count == 0) {
    throw spec.Needs("fraction_of_data_to_use or absolute_sample_count")
        .Hint("fraction_of_data_to_use: 1 uses every sample");
  }
  if (count == 0) return Share(spec, "fraction_of_data_to_use", fraction, size, Counted(size, "sample"));
  const SourcePosition at = spec.At("absolute_sample_count");
  if (fraction != 0) {
    throw Error(at, "absolute_sample_count and fraction_of_data_to_use are both set").Hint("keep one of them");
  }
  if (count < 0 || count > size) {
    throw Error(at, absl::StrCat("absolute_sample_count is ", count, ", but the reader has ", Counted(size, "sample")));
  }
  return count;
}

Selection ShareOut(const ReaderSpec& spec, const std::vector<int64_t>& items, const std::string& counted) {
  const int64_t count = std::ssize(items);
  const int64_t validation = Share(spec, "validation_fraction", spec.params.validation_fraction(), count, counted);
  const int64_t tournament = Share(spec, "tournament_fraction", spec.params.tournament_fraction(), count, counted);
  if (validation + tournament >= count) {
    throw Error(spec.At(validation > 0 ? "validation_fraction" : "tournament_fraction"),
                absl::StrCat("nothing is left to train on: of ", counted, ", validation takes ", validation,
                             " and tournaments take ", tournament));
  }
  const auto second_cut = items.end() - validation, first_cut = second_cut - tournament;
  return {{items.begin(), first_cut}, {second_cut, items.end()}, {first_cut, second_cut}};
}

// Validation gets the end of the series. Each part drops its last windows if they overlap the next part.
Selection ShareOutOneSeries(const ReaderSpec& spec, std::vector<int64_t> windows, int64_t overlap) {
  std::ranges::sort(windows);
  const std::string counted = Counted(windows.size(), "window");
  Selection selection = ShareOut(spec, windows, counted);
  const auto stop_before = [&](std::vector<int64_t>& share, const std::vector<int64_t>& later) {
    if (share.empty() || later.empty()) return;
    std::erase_if(share, [&](int64_t window) { return window + overlap >= later.front(); });
    if (share.empty()) throw Error(spec.At("validation_fraction"), counted + " overlap too much to be split");
  };
  stop_before(selection.own, selection.tournament.empty() ? selection.validation : selection.tournament);
  stop_before(selection.tournament, selection.validation);
  return selection;
}

Selection ShareOutSeries(const ReaderSpec& spec, const std::vector<int64_t>& indices,
                         const std::vector<int64_t>& series_of, uint64_t key) {
  std::map<int64_t, std::vector<int64_t>> members;
  for (const int64_t index : indices) members[series_of[index]].push_back(index);
  std::vector<int64_t> series;
  series.reserve(members.size());
  for (const auto& [number, samples] : members) series.push_back(number);
  if (spec.params.shuffle()) Shuffle(series, key);
  Selection selection = ShareOut(spec, series, absl::StrCat(series.size(), " series"));
  for (std::vector<int64_t>* share : {&selection.own, &selection.validation, &selection.tournament}) {
    for (const int64_t number : std::exchange(*share, {}))
      std::ranges::copy(members[number], std::back_inserter(*share));
  }
  return selection;
}

}  // namespace

void Shuffle(std::span<int64_t> indices, uint64_t key) {
  // Fisher-Yates. The remainder of 64 bits is biased by at most size / 2^64.
  for (size_t left = indices.size(); left > 1; --left) {
    std::swap(indices[left - 1], indices[Mix(key, left) % left]);
  }
}

void ShuffleWithinKinds(std::span<int64_t> indices, std::span<const int32_t> kinds, uint64_t key) {
  if (kinds.empty()) return Shuffle(indices, key);
  std::vector<std::vector<int64_t>> of_kind(std::ranges::max(kinds) + 1);
  for (const int64_t index : indices) of_kind[kinds[index]].push_back(index);
  for (size_t kind = 0; kind < of_kind.size(); ++kind) Shuffle(of_kind[kind], Mix(key, kind));
  for (int64_t& index : indices) {
    std::vector<int64_t>& left = of_kind[kinds[index]];
    index = left.back();
    left.pop_back();
  }
}

std::vector<int64_t> FirstIndices(const ReaderSpec& spec, int64_t count, int64_t visited) {
  constexpr int64_t kCopies = 3;  // The split, a pass's order, and a rank's part of that.
  const int64_t entries = std::max(count, kCopies * std::min(visited, INT64_MAX / kCopies));
  if (const auto shortfall = MemoryShortfall(entries, sizeof(int64_t)))
    throw Error(spec.At(), absl::StrCat("the order of ", count, " samples ", *shortfall));
  std::vector<int64_t> indices(count);
  std::iota(indices.begin(), indices.end(), 0);
  return indices;
}

Selection SelectSamples(const ReaderSpec& spec, const Dataset& dataset, uint64_t key) {
  if (!dataset.facts.kinds.empty()) return {FirstIndices(spec, dataset.size(), dataset.size()), {}, {}};
  const int64_t kept = KeptCount(spec, dataset.size());
  const int64_t listed = spec.params.shuffle() ? dataset.size() : kept;
  std::vector<int64_t> indices = FirstIndices(spec, listed, kept);
  if (spec.params.shuffle()) Shuffle(indices, key);
  indices.resize(kept);
  if (spec.params.role() != "train") return {std::move(indices), {}, {}};
  if (dataset.facts.series.size() > 1 && dataset.facts.series.front() == dataset.facts.series.back())
    return ShareOutOneSeries(spec, std::move(indices), dataset.facts.overlap);
  if (!dataset.facts.series.empty()) return ShareOutSeries(spec, indices, dataset.facts.series, Mix(key, 0));
  return ShareOut(spec, indices, Counted(kept, "sample"));
}

}  // namespace weft::runtime
