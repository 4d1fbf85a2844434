#include "runtime/comm/errors.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include <new>
#include <vector>

#include "base/check.h"

namespace weft::runtime {
namespace {

std::string WithDetails(const Error& error) {
  std::string message = error.message();
  for (const std::string& detail : error.details()) absl::StrAppend(&message, "\n  ", detail);
  return message;
}

}  // namespace

Error Retold(const Error& error, const SourcePosition& position, const std::string& preface) {
  return Error(position, preface + WithDetails(error));
}

Error AsError(const std::exception& exception) {
  if (const auto* error = dynamic_cast<const Error*>(&exception)) return *error;
  if (dynamic_cast<const std::bad_alloc*>(&exception) != nullptr) {
    return Error({}, "out of memory")
        .Hint("the data or the model is too large for this machine; a smaller mini-batch needs less");
  }
  const bool is_bug = dynamic_cast<const InternalError*>(&exception) != nullptr;
  return Error({}, exception.what()).Hint(is_bug ? "this is a bug in weft; please report it with the experiment" : "");
}

std::string SerializeError(const Error& error) {
  const std::string separator(1, '\0');
  return absl::StrCat(error.position().file, separator, error.position().line, separator, WithDetails(error));
}

Error DeserializeError(const std::string& text) {
  const std::vector<std::string> parts = absl::StrSplit(text, absl::MaxSplits('\0', 2));
  return Error({parts[0], std::stoi(parts[1])}, parts[2]);
}

}  // namespace weft::runtime
