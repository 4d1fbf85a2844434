#pragma once

#include <array>

#include "runtime/data/reader.h"

namespace weft::runtime {

// The ids of a molecule's characters, and of the marks around them.
struct Vocabulary {
  std::array<std::optional<float>, 256> of_character{};
  float begin = 0, end = 0, padding = 0, unknown = 0;
};

// From the reader's vocab_filename, which has pairs of a token and its id.
Vocabulary ReadVocabulary(const ReaderSpec& spec);

}  // namespace weft::runtime
