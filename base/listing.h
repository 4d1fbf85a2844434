#pragma once

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <string>
#include <vector>

#include "base/spelling.h"

namespace weft {

// As in `"a", "b", and 3 more`.
inline std::string FirstFew(const std::vector<std::string>& names, size_t most) {
  std::vector<std::string> shown;
  for (size_t i = 0; i < std::min(most, names.size()); ++i) shown.push_back(Quoted(names[i]));
  if (names.size() > most) shown.push_back(absl::StrCat("and ", names.size() - most, " more"));
  return absl::StrJoin(shown, ", ");
}

}  // namespace weft
