#include "runtime/cli/sweep.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <utility>

#include "base/files.h"
#include "base/spelling.h"
#include "frontend/launcher/words.h"
#include "runtime/cli/process.h"
#include "runtime/cli/text_table.h"
#include "weft/error.h"

namespace weft::runtime {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

// The version of both sweep.json and results.json.
constexpr int kFormatVersion = 1;
constexpr size_t kMostRuns = 10000;
constexpr std::array kModes = {"validation", "test", "training"};

// The last pass of one mode.
struct PassFigures {
  TableRow names, values;
};

struct Results {
  size_t epochs = 0;
  std::array<PassFigures, kModes.size()> passes;
};

template <typename Read>
auto ReadJson(const fs::path& file, const Read& read) {
  try {
    const Json json = Json::parse(ReadFile(file));
    if (const int version = json.at("format_version"); version > kFormatVersion) {
      throw Error({file}, absl::StrCat("the file has format_version ", version, ", but this weft reads up to ",
                                       kFormatVersion));
    }
    return read(json);
  } catch (const Json::exception& exception) {
    throw Error({file}, absl::StrCat("the file is damaged: ", exception.what()));
  }
}

Sweep ReadSweep(const Json& json) {
  Sweep sweep = {json.at("paths"), {}};
  for (const Json& run : json.at("runs")) sweep.runs.push_back({run.at("directory"), run.at("values")});
  return sweep;
}

PassFigures ReadPass(const Json& json) {
  PassFigures pass;
  const auto add = [&](std::string name, const Json& value, const std::string& unit) {
    while (std::ranges::count(pass.names, name) > 0) name += "'";  // Metrics may share a name.
    pass.names.push_back(name);
    pass.values.push_back(value.is_null() ? "nan" : absl::StrFormat("%g%s", value.get<double>(), unit));
  };
  add("objective", json.at("objective"), "");
  for (const Json& metric : json.at("metrics")) add(metric.at("name"), metric.at("value"), metric.at("unit"));
  return pass;
}

Results ReadResults(const Json& json) {
  Results results = {json.at("training").size(), {}};
  for (size_t mode = 0; mode < kModes.size(); ++mode) {
    const Json& passes = json.at(kModes[mode]);
    if (!passes.empty()) results.passes[mode] = ReadPass(passes.is_array() ? passes.back() : passes);
  }
  return results;
}

}  // namespace

SweepAxis ParseSweepAxis(const std::string& text) {
  const size_t equals = text.find('=');
  if (equals == std::string::npos) throw UsageError("expected path=a,b,c, not " + Quoted(text));
  SweepAxis axis = {text.substr(0, equals), {""}};
  int depth = 0;
  bool is_quoted = false, is_escaped = false;
  for (const char c : text.substr(equals + 1)) {
    if (c == ',' && depth == 0 && !is_quoted) {
      axis.values.emplace_back();
      continue;
    }
    axis.values.back() += c;
    if (std::exchange(is_escaped, !is_escaped && is_quoted && c == '\\')) continue;
    if (c == '"') is_quoted = !is_quoted;
    if (!is_quoted && (c == '[' || c == '{')) ++depth;
    if (!is_quoted && (c == ']' || c == '}')) --depth;
  }
  if (depth != 0 || is_quoted) throw UsageError(Quoted(text) + " has a bracket or a quote without its partner");
  for (std::string& value : axis.values) {
    absl::StripAsciiWhitespace(&value);
    if (value.empty()) throw UsageError(Quoted(text) + " has an empty value");
  }
  return axis;
}

std::vector<std::string> Sweep::OverridesOf(size_t run) const {
  std::vector<std::string> overrides;
  overrides.reserve(paths.size());
  for (size_t i = 0; i < paths.size(); ++i) overrides.push_back(absl::StrCat(paths[i], "=", runs[run].values[i]));
  return overrides;
}

Sweep PlanSweep(const std::vector<SweepAxis>& axes) {
  Sweep sweep = {{}, {{}}};
  for (const SweepAxis& axis : axes) {
    if (std::ranges::count(sweep.paths, axis.path) > 0) throw Error({}, axis.path + " is swept twice");
    if (sweep.runs.size() * axis.values.size() > kMostRuns) {
      throw Error({}, absl::StrCat("the sweep has more than ", kMostRuns, " runs"));
    }
    sweep.paths.push_back(axis.path);
    for (const Sweep::Run& run : std::exchange(sweep.runs, {})) {
      for (const std::string& value : axis.values) sweep.runs.emplace_back(run).values.push_back(value);
    }
  }
  const size_t digits = absl::StrCat(sweep.runs.size()).size();
  for (size_t i = 0; i < sweep.runs.size(); ++i) {
    Sweep::Run& run = sweep.runs[i];
    run.directory = absl::StrFormat("%0*d_%s", digits, i + 1, launcher::ForFileName(absl::StrJoin(run.values, "_")));
  }
  return sweep;
}

std::string ToJson(const Sweep& sweep) {
  Json json = {{"format_version", kFormatVersion}, {"paths", sweep.paths}};
  for (const Sweep::Run& run : sweep.runs)
    json["runs"].push_back({{"directory", run.directory}, {"values", run.values}});
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

std::string TabulateSweep(const fs::path& directory) {
  const Sweep sweep = ReadJson(directory / kSweepFile, ReadSweep);
  std::vector<Results> all;
  for (const Sweep::Run& run : sweep.runs) {
    const fs::path file = directory / run.directory / kResultsFile;
    std::error_code absent;
    all.push_back(fs::is_empty(file, absent) || absent ? Results{} : ReadJson(file, ReadResults));
  }

  size_t mode = 0;
  const auto lacks_mode = [&](const Results& results) { return results.passes[mode].names.empty(); };
  while (mode + 1 < kModes.size() && std::ranges::all_of(all, lacks_mode)) ++mode;
  TableRow names;
  for (const Results& results : all) {
    for (const std::string& name : results.passes[mode].names) {
      if (std::ranges::count(names, name) == 0) names.push_back(name);
    }
  }

  std::vector<TableRow> rows = {{"run"}};
  rows[0].insert(rows[0].end(), sweep.paths.begin(), sweep.paths.end());
  rows[0].emplace_back("epochs");
  for (const std::string& name : names) rows[0].push_back(absl::StrCat(kModes[mode], " ", name));
  for (size_t i = 0; i < all.size(); ++i) {
    const PassFigures& pass = all[i].passes[mode];
    TableRow& row = rows.emplace_back(sweep.runs[i].values);
    row.insert(row.begin(), absl::StrCat(i + 1));
    row.push_back(all[i].epochs > 0 ? absl::StrCat(all[i].epochs) : "-");
    for (const std::string& name : names) {
      const auto found = std::ranges::find(pass.names, name);
      row.push_back(found == pass.names.end() ? "-" : pass.values[found - pass.names.begin()]);
    }
  }
  return FormatTable(rows);
}

}  // namespace weft::runtime
