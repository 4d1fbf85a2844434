// Points in a box and on its faces, beside the rows of a table of measurements.

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include <cmath>
#include <numeric>
#include <queue>

#include "base/counter_random.h"
#include "base/dims.h"
#include "base/host_memory.h"
#include "base/spelling.h"
#include "proto/document.h"
#include "proto/reflection.h"
#include "runtime/data/reader.h"

namespace weft::runtime {
namespace {

using Box = lbann_data::PointsInBox;

void RefuseFieldsThatDistort(const ReaderSpec& spec) {
  constexpr const char* kScaleInModel = "derivatives need the true coordinates and values; scale them with layers";
  static const std::map<std::string, const char*> kHints = {
      {"absolute_sample_count", "set the numbers in points { interior faces }"},
      {"validation_fraction", R"(add a points reader with the role "validate")"},
      {"tournament_fraction", R"(add a points reader with the role "tournament")"},
      {"transforms", kScaleInModel},
      {"standardize_features", kScaleInModel},
      {"standardize_responses", kScaleInModel},
      {"feature_axis", kScaleInModel},
      {"response_axis", kScaleInModel}};
  for (const proto::Field* field : proto::SetFields(spec.params)) {
    const auto found = kHints.find(std::string(field->name()));
    if (found == kHints.end()) continue;
    throw Error(spec.At(found->first), "the points reader does not support " + found->first).Hint(found->second);
  }
  if (const double fraction = spec.params.fraction_of_data_to_use(); fraction != 0 && fraction != 1) {
    throw Error(spec.At("fraction_of_data_to_use"), "the points reader uses all its points")
        .Hint(kHints.at("absolute_sample_count"));
  }
  if (const compiler::Preprocessing* first = spec.context.first;
      first != nullptr && spec.context.wants_targets && (first->of_features || first->of_responses)) {
    throw Error(spec.At(),
                absl::StrCat("the points reader cannot standardize its data, as ",
                             spec.FollowsWeights() ? "that of the loaded weights was" : "the first reader does"))
        .Hint(kScaleInModel);
  }
}

void CheckCorners(const ReaderSpec& spec) {
  const Box& box = spec.params.points();
  if (box.lower().empty()) throw spec.Needs("points { lower upper }, the corners of its box");
  if (box.upper_size() != box.lower_size()) {
    throw Error(spec.sources.Of(box, "upper"),
                absl::StrCat("upper has ", Counted(box.upper_size(), "value"), ", but lower has ", box.lower_size()));
  }
  const double largest =
      spec.context.is_float64 ? std::numeric_limits<double>::max() / 2 : std::numeric_limits<float>::max();
  for (int axis = 0; axis < box.lower_size(); ++axis) {
    const double lower = box.lower(axis), upper = box.upper(axis);
    if (-largest <= lower && lower < upper && upper <= largest) continue;
    throw Error(spec.sources.Of(box, "upper"), absl::StrCat("axis ", axis, " of the box goes from ", lower, " to ",
                                                            upper, ", but needs finite ends, with lower below upper"));
  }
}

// Of the interior, and then of each face.
std::vector<int64_t> DrawnCounts(const ReaderSpec& spec) {
  const Box& box = spec.params.points();
  const int faces = 2 * box.lower_size();
  if (box.faces_size() > 1 && box.faces_size() != faces) {
    throw Error(spec.sources.Of(box, "faces"),
                absl::StrCat("faces has ", box.faces_size(), " values, but the box has ", faces, " faces"))
        .Hint("give one value for all, or the lower and the upper face of each axis in turn");
  }
  std::vector<int64_t> counts = {box.interior()};
  for (int face = 0; face < faces; ++face)
    counts.push_back(box.faces().empty() ? 0 : box.faces(face % box.faces_size()));
  for (size_t kind = 0; kind < counts.size(); ++kind) {
    if (counts[kind] >= 0 && counts[kind] <= kMostSamples) continue;
    const char* field = kind == 0 ? "interior" : "faces";
    throw Error(spec.sources.Of(box, field),
                absl::StrCat(field, " must be from 0 to ", kMostSamples, ", but is ", counts[kind]));
  }
  return counts;
}

std::unique_ptr<Dataset> OpenMeasurements(const ReaderSpec& spec) {
  const lbann_data::CsvColumns& columns = spec.params.columns();
  if (!columns.label().empty() || !columns.series().empty() || columns.window() != 0)
    throw Error(spec.At("columns"), "a table of measurements has no label, series or window");
  // Without this copy, column 0 of a table without `columns` would be a label.
  lbann_data::Reader plain = spec.params;
  plain.set_disable_labels(true);
  plain.set_disable_responses(true);
  proto::SourceMap sources;
  sources.SetDefault(spec.At("data_filename"));
  const ReaderSpec without_targets = {plain, sources, spec.context};
  std::unique_ptr<Dataset> table = !spec.context.wants_targets && plain.data_filename().ends_with(".npy")
                                       ? OpenNumpy(without_targets)
                                       : OpenCsv(spec.params.has_columns() ? spec : without_targets);
  if (const int axes = spec.params.points().lower_size(); table->dims().samples != std::vector<int64_t>{axes}) {
    const std::vector<std::string>& names = table->facts.features;
    throw Error(spec.At("data_filename"),
                absl::StrCat("the box has ", axes, axes == 1 ? " axis" : " axes", ", but the coordinates in ",
                             Quoted(spec.DataPath()), names.empty() ? " have the dims " : " are ",
                             names.empty() ? DescribeDims(*table->dims().samples) : absl::StrJoin(names, ", ")))
        .Hint(plain.data_filename().ends_with(".npy")
                  ? "the array needs a row for each point, and a column for each axis"
                  : "name the coordinates in columns { features }, and the measured values in columns { responses }");
  }
  return table;
}

// The experiment's first points reader with a table. All have its fields, so that one model serves them.
const lbann_data::Reader* ReaderWithTable(const ReaderSpec& spec) {
  if (!spec.params.data_filename().empty()) return &spec.params;
  const auto& readers = spec.context.document.root.data_reader().reader();
  const auto found = std::ranges::find_if(readers, [](const lbann_data::Reader& reader) {
    return reader.name() == "points" && !reader.data_filename().empty();
  });
  return found == readers.end() ? nullptr : &*found;
}

// Kind 0 is the interior, kinds 1 + 2 * axis and 2 + 2 * axis are that axis's faces, and the next is a measurement.
class PointsDataset final : public Dataset {
 public:
  PointsDataset(const ReaderSpec& spec, std::vector<int64_t> counts, const Dataset* table)
      : lower_(spec.params.points().lower().begin(), spec.params.points().lower().end()),
        upper_(spec.params.points().upper().begin(), spec.params.points().upper().end()),
        names_points_(!spec.context.wants_targets) {
    if (spec.params.points().fixed() || spec.params.role() != "train" || names_points_)
      fixed_draw_ = MixName(spec.context.key, spec.params.role());
    if (const lbann_data::Reader* with_table = ReaderWithTable(spec)) {
      counts.push_back(table != nullptr ? table->size() : 0);
      facts.responses.assign(with_table->columns().responses().begin(), with_table->columns().responses().end());
    }
    if (table != nullptr) TakeRows(spec, *table);
    dims_ = {.samples = std::vector{std::ssize(lower_)},
             .labels = std::vector{std::ssize(counts)},
             .labels_are_factors = true};
    if (!facts.responses.empty()) dims_.responses = std::vector{std::ssize(facts.responses)};
    facts.is_prepared = facts.has_doubles = facts.has_double_labels = true;
    Interleave(spec, counts);
  }

  int64_t size() const override { return std::ssize(facts.kinds); }

  void Read(int64_t index, uint64_t draw, const SampleBuffers& into) const override { Fill({&index, 1}, draw, into); }

  std::unique_ptr<SampleStream> Stream(std::vector<int64_t> indices, uint64_t draw,
                                       int64_t /*batch_size*/) const override {
    return std::make_unique<Batches>(*this, std::move(indices), draw);
  }

  // A prediction at a drawn point would be of no use without its coordinates.
  std::string NameOf(int64_t index) const override {
    if (!names_points_) return "";
    std::vector<double> point(lower_.size());
    Read(index, 0, {.wide_samples = point});
    return absl::StrJoin(point, " ", [](std::string* text, double x) { absl::StrAppendFormat(text, "%.17g", x); });
  }

 private:
  // A step of a small network is short, so whole mini-batches are drawn in one call.
  class Batches final : public SampleStream {
   public:
    Batches(const PointsDataset& points, std::vector<int64_t> indices, uint64_t draw)
        : points_(points), indices_(std::move(indices)), draw_(draw) {}

    bool Next(const SampleBuffers& into, const std::stop_token& stop) override { return NextBatch(into, 1, stop); }
    bool NextBatch(const SampleBuffers& into, int64_t count, const std::stop_token& /*stop*/) override {
      points_.Fill(std::span(indices_).subspan(std::exchange(taken_, taken_ + count), count), draw_, into);
      return true;
    }

   private:
    const PointsDataset& points_;
    std::vector<int64_t> indices_;
    uint64_t draw_;
    int64_t taken_ = 0;
  };

  bool IsMeasured(size_t kind) const { return kind > 2 * lower_.size(); }

  void TakeRows(const ReaderSpec& spec, const Dataset& table) {
    facts.features = table.facts.features;
    facts.responses = table.facts.responses;
    facts.files = table.facts.files;
    const size_t axes = lower_.size(), width = facts.responses.size();
    coordinates_.resize(table.size() * axes);
    values_.resize(table.size() * width);
    for (int64_t row = 0; row < table.size(); ++row) {
      table.Read(row, 0,
                 {.wide_samples = std::span(coordinates_).subspan(row * axes, axes),
                  .wide_responses = std::span(values_).subspan(row * width, width)});
    }
    // The likeliest cause is a table whose columns are in another order than the axes.
    for (size_t i = 0; i < coordinates_.size(); ++i) {
      const size_t axis = i % axes;
      const double x = coordinates_[i], margin = 1e-6 * (upper_[axis] - lower_[axis]);
      if (x >= lower_[axis] - margin && x <= upper_[axis] + margin) continue;
      return spec.Warn(spec.At("data_filename"),
                       absl::StrCat("measurement ", i / axes + 1, " lies outside the box: ",
                                    facts.features.empty() ? "its coordinate" : Quoted(facts.features[axis]), " is ", x,
                                    ", but axis ", axis, " goes from ", lower_[axis], " to ", upper_[axis],
                                    "\n  hint: columns { features } lists the coordinates in the order of the axes"));
    }
  }

  // Spreads each kind evenly over the indices, so that every run of them, and so every mini-batch, has its share.
  void Interleave(const ReaderSpec& spec, const std::vector<int64_t>& counts) {
    const int64_t total = std::reduce(counts.begin(), counts.end());
    if (total == 0)
      throw spec.Needs("points { interior }, points { faces } or a data_filename, since it has no points");
    if (total > kMostSamples)
      throw Error(spec.At("points"), absl::StrCat("the reader has ", total, " points; the most is ", kMostSamples));
    constexpr int64_t kBytesPerPoint = 32;  // With its places in the orders of a pass.
    if (const auto shortfall = MemoryShortfall(total, kBytesPerPoint))
      throw Error(spec.At("points"), absl::StrCat("the order of ", total, " points ", *shortfall));
    // Point number n of a kind is due when (n + 1/2) / count of the pass is over.
    using Due = std::tuple<double, int32_t /*kind*/, int32_t /*number*/>;
    std::priority_queue<Due, std::vector<Due>, std::greater<>> queue;
    const auto schedule = [&](int32_t kind, int32_t number) {
      if (number < counts[kind]) queue.emplace((number + 0.5) / static_cast<double>(counts[kind]), kind, number);
    };
    for (int32_t kind = 0; kind < std::ssize(counts); ++kind) {
      schedule(kind, 0);
      factors_.push_back(static_cast<double>(total) / static_cast<double>(std::max<int64_t>(1, counts[kind])));
    }
    while (!queue.empty()) {
      const auto [due, kind, number] = queue.top();
      queue.pop();
      facts.kinds.push_back(kind);
      numbers_.push_back(number);
      schedule(kind, number + 1);
    }
  }

  void Fill(std::span<const int64_t> indices, uint64_t draw, const SampleBuffers& into) const {
    const uint64_t key = fixed_draw_.value_or(draw);
    FillCoordinates(indices, key, into.samples), FillCoordinates(indices, key, into.wide_samples);
    FillFactors(indices, into.labels), FillFactors(indices, into.wide_labels);
    FillValues(indices, into.responses), FillValues(indices, into.wide_responses);
  }

  template <class Number>
  void FillCoordinates(std::span<const int64_t> indices, uint64_t key, std::span<Number> into) const {
    const size_t axes = lower_.size();
    for (size_t i = 0; i < into.size() / axes; ++i) {
      const size_t kind = facts.kinds[indices[i]], first = numbers_[indices[i]] * axes;
      const uint64_t stream = Mix(key, kind);
      for (size_t axis = 0; axis < axes; ++axis) {
        into[i * axes + axis] =
            static_cast<Number>(IsMeasured(kind)       ? coordinates_[first + axis]
                                : kind == 1 + 2 * axis ? lower_[axis]
                                : kind == 2 + 2 * axis ? upper_[axis]
                                                       : lower_[axis] + (upper_[axis] - lower_[axis]) *
                                                                            RandomUniform(stream, first + axis));
      }
    }
  }

  template <class Number>
  void FillFactors(std::span<const int64_t> indices, std::span<Number> into) const {
    std::ranges::fill(into, 0);
    for (size_t i = 0; i < into.size() / factors_.size(); ++i) {
      const size_t kind = facts.kinds[indices[i]];
      into[i * factors_.size() + kind] = static_cast<Number>(factors_[kind]);
    }
  }

  template <class Number>
  void FillValues(std::span<const int64_t> indices, std::span<Number> into) const {
    if (into.empty()) return;
    std::ranges::fill(into, 0);
    const size_t width = facts.responses.size();
    for (size_t i = 0; i < indices.size(); ++i) {
      if (IsMeasured(facts.kinds[indices[i]]))
        std::copy_n(&values_[numbers_[indices[i]] * width], width, &into[i * width]);
    }
  }

  std::vector<double> lower_, upper_;
  bool names_points_;
  std::optional<uint64_t> fixed_draw_;        // In place of each pass's own.
  std::vector<double> coordinates_, values_;  // Of the measurements.
  std::vector<double> factors_;               // For each kind, all points divided by those of that kind.
  std::vector<int32_t> numbers_;              // For each point, its number within its kind.
};

}  // namespace

std::unique_ptr<Dataset> OpenPoints(const ReaderSpec& spec) {
  RefuseFieldsThatDistort(spec);
  CheckCorners(spec);
  std::vector<int64_t> counts = DrawnCounts(spec);
  if (spec.params.data_filename().empty()) {
    if (spec.params.has_columns()) throw spec.Needs("data_filename for its columns");
    return std::make_unique<PointsDataset>(spec, std::move(counts), nullptr);
  }
  std::unique_ptr<Dataset> table = OpenMeasurements(spec);
  if (!spec.context.wants_targets) return table;  // A prediction is for the table's rows alone.
  return std::make_unique<PointsDataset>(spec, std::move(counts), table.get());
}

}  // namespace weft::runtime
