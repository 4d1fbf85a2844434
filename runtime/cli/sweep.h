#pragma once

#include <filesystem>
#include <string>
#include <vector>

// The runs of `weft launch --sweep`, and the table of their results.
namespace weft::runtime {

// The first lies in the sweep's directory, the second in each run's.
inline constexpr const char* kSweepFile = "sweep.json";
inline constexpr const char* kResultsFile = "results.json";

struct SweepAxis {
  std::string path;
  std::vector<std::string> values;
};

// Reads "path=a,b,c". A comma inside brackets, braces or quotes belongs to its value. Throws `UsageError`.
SweepAxis ParseSweepAxis(const std::string& text);

struct Sweep {
  struct Run {
    std::string directory;
    std::vector<std::string> values;  // One for each path.
  };

  std::vector<std::string> paths;
  std::vector<Run> runs;

  std::vector<std::string> OverridesOf(size_t run) const;
};

// Every combination, with the last axis changing fastest.
Sweep PlanSweep(const std::vector<SweepAxis>& axes);
std::string ToJson(const Sweep& sweep);

// A row for each run, with the results of its last validation; without any, those of its test or its training.
std::string TabulateSweep(const std::filesystem::path& directory);

}  // namespace weft::runtime
