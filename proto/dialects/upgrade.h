#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "proto/document.h"
#include "proto/text/editor.h"

namespace weft::proto {

struct Upgrade {
  // The text in the current dialect; none if it already was.
  std::optional<EditedText> edited;
  std::vector<std::string> notices;
  // Set if the text mixes several dialects. `edited` is valid even then.
  std::optional<Error> mixture;
  std::optional<TrainerSize> trainer_size;
};

// Rewrites what LBANN v0.100 to v0.103 wrote otherwise. Throws `Error` for an old field that cannot be rewritten;
// mistakes that do not depend on the dialect stay in the text, for the parser to report.
Upgrade UpgradeText(std::string_view text, const std::string& file);

}  // namespace weft::proto
