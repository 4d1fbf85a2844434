// The rows of a CSV file: each a sample, or a step of a series.

#include <absl/container/flat_hash_map.h>
#include <absl/strings/str_cat.h>

#include <cmath>
#include <numeric>
#include <set>

#include "base/dims.h"
#include "base/spelling.h"
#include "base/unicode.h"
#include "proto/document.h"
#include "runtime/data/classes.h"
#include "runtime/data/csv/columns.h"
#include "runtime/data/csv/features.h"

namespace weft::runtime {
namespace {

// Numbers the distinct texts of a column in the order in which they appear.
struct Distinct {
  absl::flat_hash_map<std::string, int32_t> numbers;
  std::vector<std::string> texts, places;

  int32_t NumberOf(const std::string& text, const CsvTable& table, size_t column) {
    if (const auto known = numbers.find(text); known != numbers.end()) return known->second;
    const auto [entry, is_new] = numbers.try_emplace(Normalized(text), texts.size());
    if (is_new) texts.push_back(entry->first), places.push_back(table.Place(column));
    const int32_t number = entry->second;
    return numbers[text] = number;
  }
};

// Normalizes a numeric label, so that 1.0 is class 1. Codes such as 007, 1E1 and 1,000 stay as they are.
std::string LabelText(const CsvTable& table, size_t column) {
  std::string text(table.Text(column));
  if (text.find_first_of(".,") == std::string::npos || text.ends_with(",000")) return text;
  const std::optional<double> number = ParseCsvNumber(text);
  if (!number || std::abs(*number) > kMostIntegerLabels) return text;
  if (*number == std::floor(*number)) return absl::StrCat(static_cast<int64_t>(*number));
  throw table
      .Fault(absl::StrCat("has the label ", Quoted(text), " in ", table.Place(column),
                          ", but a class is a whole number or a name"))
      .Hint("if that column is a quantity, make it a response");
}

class CsvDataset final : public Dataset {
 public:
  explicit CsvDataset(const ReaderSpec& spec) : columns_(spec.params.columns()) {
    CheckSettings(spec);
    CsvTable table(spec);
    const ColumnRoles roles = AssignColumns(spec, table);
    features_.emplace(spec, table, roles.features);
    response_count_ = roles.responses.size();
    for (const size_t column : table.names().empty() ? std::vector<size_t>() : roles.features)
      facts.features.push_back(table.names()[column]);
    for (const size_t column : table.names().empty() ? std::vector<size_t>() : roles.responses)
      facts.responses.push_back(table.names()[column]);
    // Duplicate names cannot identify columns in another file, so match these features by position.
    if (std::set(facts.features.begin(), facts.features.end()).size() < facts.features.size()) facts.features.clear();
    facts.files["data_filename"] = spec.DataPath();
    facts.has_doubles = facts.has_features_last = true;

    Distinct labels, series;
    std::vector<int32_t> series_of_row;
    while (table.NextRow()) {
      features_->AddRow(table);
      for (const size_t column : roles.responses) responses_.push_back(table.Number(column));
      if (roles.label) labels_.push_back(labels.NumberOf(LabelText(table, *roles.label), table, *roles.label));
      if (roles.series)
        series_of_row.push_back(series.NumberOf(std::string(table.Text(*roles.series)), table, *roles.series));
    }
    features_->Finish(spec, table);
    facts.columns = features_->columns();
    table.CheckDecimalMarks();
    dims_.samples = std::vector{static_cast<int64_t>(features_->count())};
    if (response_count_ > 0) dims_.responses = std::vector{static_cast<int64_t>(response_count_)};
    if (roles.label) SettleClasses(spec, table, labels);
    series_names_ = std::move(series.texts);
    series_of_row.resize(row_count());
    if (roles.series || columns_.window() > 0) FormSequences(spec, table, series_of_row);
  }

  int64_t size() const override { return sequences_.empty() ? row_count() : std::ssize(sequences_); }
  std::string NameOf(int64_t index) const override {
    std::string series = series_names_.empty() ? "" : series_names_[facts.series[index]];
    if (columns_.window() == 0) return series;
    const int64_t first = sequences_[index].data() - rows_of_series_[facts.series[index]].data();
    return absl::StrCat(series, "[", first, ":", first + columns_.window(), "]");
  }

  void FitTo(const std::vector<int64_t>& own) override {
    std::vector<bool> is_own(row_count());
    for (const int64_t& index : own) {
      for (const int64_t row : RowsOf(index)) is_own[row] = true;
    }
    std::vector<int64_t> rows;
    for (int64_t row = 0; row < row_count(); ++row) {
      if (is_own[row]) rows.push_back(row);
    }
    features_->FitTo(rows);
    facts.columns = features_->columns();
  }

  void Read(int64_t index, uint64_t /*draw*/, const SampleBuffers& into) const override {
    const std::span<const int64_t> rows = RowsOf(index);
    if (std::span<double> rest = into.wide_samples; !rest.empty()) {
      for (const int64_t row : rows) rest = features_->Write(row, rest);
      std::ranges::fill(rest, 0);
    }
    CopyResponses(columns_.responses_at_every_step() ? rows : rows.last(1), into.wide_responses);
    if (dims_.labels) WriteLabel(labels_[rows.back()], dims_, into.labels);
    if (!into.lengths.empty()) into.lengths[0] = static_cast<float>(rows.size());
  }

 private:
  // It may refer to `index`.
  std::span<const int64_t> RowsOf(const int64_t& index) const {
    return sequences_.empty() ? std::span(&index, 1) : sequences_[index];
  }

  void CopyResponses(std::span<const int64_t> rows, std::span<double> into) const {
    if (into.empty()) return;
    auto end = into.begin();
    for (const int64_t row : rows) end = std::copy_n(responses_.data() + row * response_count_, response_count_, end);
    std::fill(end, into.end(), 0.0);
  }

  int64_t row_count() const { return features_->row_count(); }

  void CheckSettings(const ReaderSpec& spec) const {
    const auto refuse_if = [&](bool is_wrong, const char* field, const char* complaint) {
      if (is_wrong) throw Error(spec.sources.Of(spec.params.columns(), field), absl::StrCat(field, " ", complaint));
    };
    const bool pads = !columns_.series().empty() && columns_.window() == 0;
    refuse_if(columns_.window() < 0, "window", "must not be negative");
    refuse_if(columns_.stride() < 0 || (columns_.stride() > 0 && columns_.window() == 0), "stride",
              "must be positive, and needs a window");
    refuse_if(columns_.max_steps() < 0 || (columns_.max_steps() > 0 && !pads), "max_steps",
              "must be positive, and needs a series and no window");
    refuse_if(columns_.responses_at_every_step() && !pads && columns_.window() == 0, "responses_at_every_step",
              "needs a series or a window");
  }

  void SettleClasses(const ReaderSpec& spec, const CsvTable& table, const Distinct& labels) {
    const auto describe = [&](size_t name) {
      return absl::StrCat("the label ", Quoted(labels.texts[name]), " in ", labels.places[name]);
    };
    Classes classes = NumberClasses(spec, labels.texts, describe,
                                    [&](const std::string& predicate) { return table.Fault(predicate); });
    for (int32_t& label : labels_) label = static_cast<int32_t>(classes.numbers[label]);
    dims_.labels = std::vector{classes.count};
    dims_.integer_labels = spec.params.integer_labels();
    facts.classes = std::move(classes.names);
  }

  void FormSequences(const ReaderSpec& spec, const CsvTable& table, const std::vector<int32_t>& series_of_row) {
    rows_of_series_.resize(std::max<size_t>(1, series_names_.size()));
    for (int64_t row = 0; row < row_count(); ++row) rows_of_series_[series_of_row[row]].push_back(row);
    const int64_t steps = columns_.window() > 0 ? CutWindows(spec, table) : PadSeries(spec, table);
    dims_.samples->insert(dims_.samples->begin(), steps);
    if (dims_.responses && columns_.responses_at_every_step()) dims_.responses->insert(dims_.responses->begin(), steps);
    if (!CheckedProduct(*dims_.samples)) throw Error(spec.At("columns"), "max_steps is too large");
  }

  int64_t PadSeries(const ReaderSpec& spec, const CsvTable& table) {
    dims_.has_lengths = true;
    sequences_.assign(rows_of_series_.begin(), rows_of_series_.end());
    facts.series.resize(sequences_.size());
    std::iota(facts.series.begin(), facts.series.end(), 0);
    const auto longest = std::ranges::max_element(sequences_, {}, &std::span<const int64_t>::size);
    int64_t steps = columns_.max_steps() > 0 ? columns_.max_steps() : std::ssize(*longest);
    if (const DataDims* fixed = spec.fixed_dims(); fixed != nullptr && fixed->has_lengths) {
      // Trained weights may take longer series, but the readers of one run must agree.
      const int64_t trained = fixed->samples->front(), needed = std::max(trained, std::ssize(*longest));
      steps = !spec.context.wants_targets ? needed
              : !spec.FollowsWeights()    ? trained
              : columns_.max_steps() > 0  ? steps
                                          : needed;
      if (steps > trained) WarnOfLongerPadding(spec, steps, trained);
    }
    if (std::ssize(*longest) <= steps) return steps;
    throw table
        .Fault(absl::StrCat("has ", longest->size(), " rows in the series ",
                            Quoted(series_names_[longest - sequences_.begin()]), ", but a sample has ",
                            Counted(steps, "step")))
        .Hint("raise max_steps in the columns of the reader that the model is trained with");
  }

  void WarnOfLongerPadding(const ReaderSpec& spec, int64_t steps, int64_t trained) const {
    const auto reads_lengths = [](const lbann_data::Layer& layer) { return layer.input().data_field() == "lengths"; };
    if (std::ranges::any_of(spec.context.document.root.model().layer(), reads_lengths) ||
        std::ranges::all_of(sequences_, [&](const auto& rows) { return std::ssize(rows) == steps; }))
      return;
    spec.Warn(spec.At("columns"), absl::StrCat("shorter series are padded to ", steps, " steps, not to ", trained,
                                               " as in training, and the model does not read their lengths"));
  }

  int64_t CutWindows(const ReaderSpec& spec, const CsvTable& table) {
    const int64_t window = columns_.window(), stride = std::clamp<int64_t>(columns_.stride(), 1, row_count());
    facts.overlap = (window - 1) / stride;
    int64_t too_short = 0;
    for (int64_t series = 0; series < std::ssize(rows_of_series_); ++series) {
      const std::span<const int64_t> rows = rows_of_series_[series];
      too_short += std::ssize(rows) < window ? 1 : 0;
      for (int64_t first = 0; first <= std::ssize(rows) - window; first += stride) {
        sequences_.push_back(rows.subspan(first, window));
        facts.series.push_back(series);
      }
    }
    if (sequences_.empty()) throw table.Fault(absl::StrCat("has no series with the ", window, " rows of a window"));
    if (too_short > 0) {
      spec.context.notices.push_back(absl::StrCat(spec.At("columns").ToString(), ": warning: ", too_short,
                                                  " of the series are shorter than the window, and are not used"));
    }
    return window;
  }

  lbann_data::CsvColumns columns_;
  std::optional<TableFeatures> features_;
  size_t response_count_ = 0;
  std::vector<double> responses_;
  std::vector<int32_t> labels_;
  std::vector<std::string> series_names_;
  std::vector<std::vector<int64_t>> rows_of_series_;
  std::vector<std::span<const int64_t>> sequences_;  // Each sample's rows; none if each row is a sample.
};

}  // namespace

std::unique_ptr<Dataset> OpenCsv(const ReaderSpec& spec) { return std::make_unique<CsvDataset>(spec); }

}  // namespace weft::runtime
