#pragma once

#include "compiler/ir/preprocessing.h"

// The stored form of `Preprocessing`, which has a version of its own.
namespace weft::runtime {

std::string ToJson(const compiler::Preprocessing& preprocessing);

// Nothing for an empty text. Throws `Error` for one that is damaged or too new.
std::optional<compiler::Preprocessing> ParsePreprocessing(const std::string& text);

}  // namespace weft::runtime
