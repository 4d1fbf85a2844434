#include "runtime/data/csv/columns.h"

#include <absl/strings/str_cat.h>

#include "base/spelling.h"

namespace weft::runtime {
namespace {

class ColumnAssigner {
 public:
  ColumnAssigner(const ReaderSpec& spec, const CsvTable& table)
      : spec_(spec),
        params_(spec.params),
        first_(spec.context.first != nullptr ? *spec.context.first : compiler::Preprocessing()),
        table_(table),
        is_taken_(table.width()) {
    spec.RefuseNegative("skip_cols", params_.skip_cols());
    std::fill_n(is_taken_.begin(), std::min<size_t>(params_.skip_cols(), table.width()), true);
    // pandas and R give no name to the column that numbers the rows.
    if (params_.has_columns() && table.names()[0].empty()) is_taken_[0] = true;
    for (size_t column = 0; column < table.names().size(); ++column) places_[table.names()[column]].push_back(column);
  }

  ColumnRoles Assign() {
    params_.has_columns() ? ByName() : ByNumber();
    const auto& listed = params_.columns().features();
    if (!table_.names().empty() && Follows(first_.features, listed)) {
      const char* role = "a feature of the training data";
      for (const std::string& name : first_.features)
        roles_.features.push_back(spec_.context.wants_targets ? Take(name, role) : Find(name, role));
      if (listed.empty() && spec_.FollowsWeights() && params_.role() == "train") RefuseNewFeatures();
    } else if (!listed.empty()) {
      for (const std::string& name : listed) roles_.features.push_back(Take(name, "a feature"));
    } else {
      TakeTheRest();
    }
    if (spec_.context.wants_targets) return roles_;
    return {roles_.features, {}, {}, roles_.series};
  }

 private:
  // Whether to use the first reader's column order: a later file or reader may list the same columns differently.
  static bool Follows(const std::vector<std::string>& first, const auto& listed) {
    return !first.empty() && (listed.empty() || std::ranges::is_permutation(first, listed));
  }

  size_t Find(const std::string& name, const char* role) const {
    const auto found = places_.find(name);
    if (found == places_.end()) {
      throw table_.Fault(absl::StrCat("has no column ", Quoted(name), ", which is ", role))
          .Hint(SuggestName(name, table_.names()));
    }
    if (found->second.size() == 1) return found->second[0];
    throw table_.Fault(
        absl::StrCat("has two columns ", Quoted(name), ": ", found->second[0] + 1, " and ", found->second[1] + 1));
  }

  size_t Take(const std::string& name, const char* role) {
    const size_t column = Find(name, role);
    if (is_taken_[column])
      throw Error(spec_.At("columns"),
                  absl::StrCat("the column ", Quoted(name), " is ", role, ", but is skipped or has another use"));
    is_taken_[column] = true;
    return column;
  }

  void ByName() {
    const lbann_data::CsvColumns& columns = params_.columns();
    if (params_.label_col() != 0 || params_.response_col() != 0)
      throw Error(spec_.At("columns"), "the reader has columns, so it takes no label_col or response_col");
    const auto is_there = [&](const std::string& name) {
      return spec_.context.wants_targets || places_.contains(name);
    };
    if (!columns.series().empty()) roles_.series = Take(columns.series(), "the series");
    if (!columns.label().empty() && is_there(columns.label())) roles_.label = Take(columns.label(), "the label");
    std::vector<std::string> responses(columns.responses().begin(), columns.responses().end());
    if (!responses.empty() && Follows(first_.responses, responses)) responses = first_.responses;
    for (const std::string& name : responses) {
      if (is_there(name)) roles_.responses.push_back(Take(name, "a response"));
    }
    for (const std::string& name : columns.ignored()) {
      if (first_.features.empty() && is_there(name)) Take(name, "ignored");
    }
    if (params_.disable_labels()) roles_.label.reset();
    if (params_.disable_responses()) roles_.responses.clear();
  }

  void ByNumber() {
    const DataDims* fixed = spec_.fixed_dims();
    const int64_t columns = std::ranges::count(is_taken_, false);
    if (!spec_.context.wants_targets && fixed != nullptr &&
        (first_.columns.empty() ? fixed->samples == std::vector{columns} : std::ssize(first_.columns) == columns))
      return;  // The file has only the features.
    const auto take = [&](const char* field, int number) {
      const size_t column = number < 0 ? table_.width() - 1 : number;
      if (column >= table_.width())
        throw Error(spec_.At(field), absl::StrCat(field, " is ", number, ", counted from 0, but ",
                                                  table_.Fault("has ").message(), Counted(table_.width(), "column")));
      is_taken_[column] = true;
      return column;
    };
    if (!params_.disable_labels()) roles_.label = take("label_col", params_.label_col());
    if (!params_.disable_responses()) roles_.responses = {take("response_col", params_.response_col())};
    if (roles_.label && roles_.responses == std::vector{*roles_.label}) {
      throw Error(spec_.At(), absl::StrCat("column ", *roles_.label + 1, " cannot be both the label and the response"))
          .Hint("set disable_labels or disable_responses, or name them in columns { label, responses }");
    }
  }

  // Rejects a column that the loaded weights were not trained on, rather than silently ignoring a feature.
  void RefuseNewFeatures() const {
    for (size_t column = 0; column < table_.width() && spec_.context.wants_targets; ++column) {
      const std::string& name = table_.names()[column];
      if (is_taken_[column] || std::ranges::count(params_.columns().ignored(), name) > 0) continue;
      throw table_.Fault(absl::StrCat("has the column ", Quoted(name), ", which the weights were not trained on"))
          .Hint("list it in columns { ignored }")
          .Hint(kHintOnNewInputs);
    }
  }

  void TakeTheRest() {
    for (size_t column = 0; column < table_.width(); ++column) {
      if (is_taken_[column]) continue;
      if (!table_.names().empty() && table_.names()[column].empty())
        throw table_.Fault("has no name for its first column").Hint("if that only numbers the rows, set skip_cols: 1");
      roles_.features.push_back(column);
    }
    if (roles_.features.empty())
      throw table_.Fault(absl::StrCat("has ", Counted(table_.width(), "column"), ", which leaves none for features"));
  }

  const ReaderSpec& spec_;
  const lbann_data::Reader& params_;
  compiler::Preprocessing first_;
  const CsvTable& table_;
  std::map<std::string, std::vector<size_t>> places_;
  std::vector<bool> is_taken_;
  ColumnRoles roles_;
};

}  // namespace

ColumnRoles AssignColumns(const ReaderSpec& spec, const CsvTable& table) {
  return ColumnAssigner(spec, table).Assign();
}

}  // namespace weft::runtime
