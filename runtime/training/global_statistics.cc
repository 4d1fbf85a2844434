#include "runtime/training/global_statistics.h"

#include <absl/strings/str_cat.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <utility>

namespace weft::runtime {
namespace {

using nlohmann::json;

struct Line {
  std::string model, subject, unit;
  bool is_metric;
};

void PrintLine(const Line& line, const std::vector<double>& values, std::ostream& log) {
  const auto count = static_cast<double>(values.size());
  const double mean = std::reduce(values.begin(), values.end()) / count;
  if (!line.is_metric) {
    log << absl::StrCat(line.model, " global average ", line.subject, " : ", mean, "\n");
    return;
  }
  double squares = 0;
  for (const double value : values) squares += (value - mean) * (value - mean);
  for (const auto& [name, value] : {std::pair{"average", mean},
                                    {"min", std::ranges::min(values)},
                                    {"max", std::ranges::max(values)},
                                    {"stdev", std::sqrt(squares / (count - 1))}})
    log << absl::StrCat(line.model, " (global ", name, ") ", line.subject, " : ", value, line.unit, "\n");
}

}  // namespace

void GlobalStatistics::Add(const std::string& model, const std::string& phase, const PassResult& result) {
  // Send each value as its bits, since JSON has no NaN.
  const auto add = [&](const std::string& subject, const std::string& unit, bool is_metric, double value) {
    const json entry = {json::array({model, absl::StrCat(phase, " ", subject), unit, is_metric}),
                        std::bit_cast<uint64_t>(value)};
    absl::StrAppend(&news_, news_.empty() ? "" : ",", entry.dump(-1, ' ', false, json::error_handler_t::replace));
  };
  add("objective function", "", false, result.objective);
  for (const auto& [name, unit, value] : result.metrics) add(name, unit, true, value);
}

void GlobalStatistics::Publish(std::ostream& log) {
  const std::vector<std::string> all =
      trainers_.peers().AllGather(std::exchange(news_, ""), "the allgather of the trainers' results");
  for (size_t trainer = 0; trainer < all.size() && trainers_.index() == 0; ++trainer) {
    for (const json& entry : json::parse(absl::StrCat("[", all[trainer], "]"))) {
      const json& line = entry[0];
      std::vector<std::deque<double>>& queues = waiting_.try_emplace(line.dump(), all.size()).first->second;
      queues[trainer].push_back(std::bit_cast<double>(entry[1].get<uint64_t>()));
      if (std::ranges::any_of(queues, [](const auto& queue) { return queue.empty(); })) continue;
      std::vector<double> values;
      for (std::deque<double>& queue : queues) {
        values.push_back(queue.front());
        queue.pop_front();
      }
      PrintLine({line[0], line[1], line[2], line[3]}, values, log);
    }
  }
  log.flush();
}

}  // namespace weft::runtime
