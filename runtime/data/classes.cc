#include "runtime/data/classes.h"

#include <absl/container/flat_hash_map.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>

#include "base/spelling.h"
#include "base/unicode.h"

namespace weft::runtime {
namespace {

std::optional<int64_t> WholeNumber(const std::string& name) {
  int64_t number = 0;
  return absl::SimpleAtoi(name, &number) ? std::optional(number) : std::nullopt;
}

using Describe = absl::FunctionRef<std::string(size_t)>;
using Fail = absl::FunctionRef<Error(const std::string&)>;

// Rejects class names that differ only in case, which may be a typo or two classes.
void RefuseOtherCase(const std::vector<std::string>& names, Describe describe, Fail fail) {
  absl::flat_hash_map<std::string, size_t> first_of;
  for (size_t i = 0; i < names.size(); ++i) {
    const size_t first = first_of.try_emplace(Folded(names[i]), i).first->second;
    if (names[first] == names[i]) continue;
    throw fail(absl::StrCat("has ", describe(first), ", and ", describe(i), ", which differ only in case"))
        .Hint("spell them alike if they are one class, and otherwise tell them apart by more");
  }
}

}  // namespace

Classes NumberClasses(const ReaderSpec& spec, const std::vector<std::string>& found, Describe describe, Fail fail) {
  spec.RefuseNegative("num_labels", spec.params.num_labels());
  const compiler::Preprocessing* first = spec.context.first;
  std::vector<std::string> names(found.size());
  std::ranges::transform(found, names.begin(), Normalized);
  const bool are_numbers =
      std::ranges::all_of(names, [](const std::string& name) { return WholeNumber(name).has_value(); });
  Classes classes = {spec.params.num_labels(), {}, {}};
  if (first != nullptr && first->dims.labels) {
    classes = {first->dims.labels->front(), first->classes, {}};
  } else if (!are_numbers || classes.count == 0) {
    RefuseOtherCase(names, describe, fail);
    classes.names = names;
    std::ranges::sort(classes.names, {},
                      [&](const std::string& name) { return std::pair(are_numbers ? *WholeNumber(name) : 0, name); });
    classes.names.erase(std::ranges::unique(classes.names).begin(), classes.names.end());
    if (classes.count == 0) classes.count = std::ssize(classes.names);
  }

  absl::flat_hash_map<std::string, int64_t> number_of;
  for (int64_t i = 0; i < std::ssize(classes.names); ++i) number_of.try_emplace(Normalized(classes.names[i]), i);
  for (size_t i = 0; i < names.size(); ++i) {
    const int64_t number =
        classes.names.empty() ? WholeNumber(names[i]).value_or(-1) : number_of.try_emplace(names[i], -1).first->second;
    if (number < 0 && !classes.names.empty()) {
      const char* owner =
          spec.FollowsWeights() ? "the weights were not trained on" : "the first reader's data does not have";
      throw fail(absl::StrCat("has ", describe(i), ", which ", owner))
          .Hint(SuggestName(names[i], classes.names))
          .Hint(spec.HintOnNewTargets());
    }
    if (number < 0 || number >= classes.count) {
      throw fail(absl::StrCat("has ", describe(i), ", but there are only the ", classes.count, " classes from 0 to ",
                              classes.count - 1))
          .Hint(spec.HintOnNewTargets());
    }
    classes.numbers.push_back(number);
  }
  return classes;
}

}  // namespace weft::runtime
