#pragma once

#include <source_location>
#include <stdexcept>
#include <string_view>

namespace weft {

// A bug in weft, as opposed to a mistake in the user's input, which is an `Error`.
class InternalError : public std::logic_error {
 public:
  explicit InternalError(std::string_view message, std::source_location at = std::source_location::current());
};

inline void Check(bool holds, std::string_view broken_rule, std::source_location at = std::source_location::current()) {
  if (!holds) throw InternalError(broken_rule, at);
}

}  // namespace weft
