#include "runtime/backends/rejections.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <map>
#include <utility>

#include "base/spelling.h"

namespace weft::runtime {
namespace {

// Each field is prefixed with its length, since a layer's name may hold any character.
std::string Encoded(const std::vector<Rejection>& rejections) {
  std::string text;
  for (const auto& [candidate, layers, reason, detail, is_fault, is_for_all_layers] : rejections) {
    for (const std::string& field : {candidate, layers, reason, detail, absl::StrCat(is_fault, is_for_all_layers)})
      absl::StrAppend(&text, field.size(), " ", field);
  }
  return text;
}

std::vector<Rejection> Decoded(const std::string& text) {
  size_t position = 0;
  const auto next = [&] {
    const size_t begin = text.find(' ', position) + 1, length = std::stoul(text.substr(position, begin - position));
    position = begin + length;
    return text.substr(begin, length);
  };
  std::vector<Rejection> rejections;
  while (position < text.size()) {
    Rejection& rejection = rejections.emplace_back(Rejection{next(), next(), next(), next()});
    const std::string flags = next();
    rejection.is_fault = flags[0] == '1';
    rejection.is_for_all_layers = flags[1] == '1';
  }
  return rejections;
}

}  // namespace

std::string WarningsFor(const std::vector<Rejection>& rejections) {
  constexpr size_t kMostSteps = 3;
  std::map<std::pair<std::string, std::string>, std::vector<const Rejection*>> groups;
  for (const Rejection& rejection : rejections) groups[{rejection.candidate, rejection.reason}].push_back(&rejection);
  std::string text, consequences;
  for (const auto& [subject, group] : groups) {
    std::vector<std::string> steps;
    for (size_t i = 0; i < std::min(group.size(), kMostSteps); ++i) steps.push_back("[" + group[i]->layers + "]");
    if (group.size() > kMostSteps) steps.push_back("and " + Counted(group.size() - kMostSteps, "other step"));
    const std::string& detail = group[0]->detail;
    absl::StrAppend(subject.first == kWholeGpu ? &consequences : &text, "warning: ", subject.first, " is left out for ",
                    absl::StrJoin(steps, ", "), ": ", subject.second, detail.empty() ? "" : " (" + detail + ")", "\n");
  }
  text += consequences;
  if (std::ranges::any_of(rejections, &Rejection::is_fault))
    text += "  hint: this costs only speed. Please report it, with the output of `weft selftest`\n";
  return text;
}

void Rejections::Add(const Rejection& rejection) {
  if (rejection.is_for_all_layers) for_all_layers_.insert(rejection.candidate);
  if (own_.emplace(rejection.candidate, rejection.layers).second) unshared_.push_back(rejection);
}

bool Rejections::Bans(const std::string& candidate, const std::string& layers) const {
  // Shared rejections matter only with several ranks: a lone rank verifies each of its kernels itself.
  return BansForAllLayers(candidate) || (revision_ > 0 && shared_.contains({candidate, layers}));
}

std::vector<Rejection> Rejections::Share(const Communicator& communicator) {
  std::vector<Rejection> news;
  for (const std::string& of_rank :
       communicator.AllGather(Encoded(std::exchange(unshared_, {})), "the allgather of rejected GPU kernels")) {
    for (Rejection& rejection : Decoded(of_rank)) {
      if (rejection.is_for_all_layers) for_all_layers_.insert(rejection.candidate);
      if (shared_.emplace(rejection.candidate, rejection.layers).second) news.push_back(std::move(rejection));
    }
  }
  if (!news.empty() && communicator.size() > 1) ++revision_;
  return news;
}

}  // namespace weft::runtime
