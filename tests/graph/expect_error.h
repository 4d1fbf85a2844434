#pragma once

#include <gmock/gmock.h>

#include <functional>
#include <source_location>
#include <string>

#include "weft/error.h"

namespace weft::testing {

// "file:line" of the caller, or of a line that many below it.
inline std::string Here(int offset = 0, std::source_location at = std::source_location::current()) {
  return SourcePosition{at.file_name(), static_cast<int>(at.line()) + offset}.ToString();
}

// The text of the `Error` that `action` throws.
inline std::string ErrorOf(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "(no error)";
}

// Expects an `Error` that contains `cause` and points at the line of this call, which must hold all of `action`.
inline void ExpectErrorHere(const std::function<void()>& action, const std::string& cause,
                            std::source_location at = std::source_location::current()) {
  const ::testing::ScopedTrace trace(at.file_name(), static_cast<int>(at.line()), cause);
  const std::string text = ErrorOf(action);
  EXPECT_THAT(text, ::testing::StartsWith(Here(0, at) + ": error: "));
  EXPECT_THAT(text, ::testing::HasSubstr(cause));
}

// The names of layers or weights, with a space between them.
template <typename Handles>
std::string Names(const Handles& handles) {
  std::string names;
  for (const auto& handle : handles) names += (names.empty() ? "" : " ") + handle.name();
  return names;
}

}  // namespace weft::testing
