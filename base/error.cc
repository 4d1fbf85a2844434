#include "weft/error.h"

#include <absl/strings/str_cat.h>

#include <filesystem>
#include <utility>

#include "base/check.h"

namespace weft {
namespace {

std::string Prefix(const SourcePosition& position) {
  return position.file.empty() ? "" : absl::StrCat(position.ToString(), ": ");
}

}  // namespace

std::string SourcePosition::ToString() const { return line > 0 ? absl::StrCat(file, ":", line) : file; }

Error::Error(SourcePosition position, std::string message)
    : position_(std::move(position)),
      message_(std::move(message)),
      text_(absl::StrCat(Prefix(position_), "error: ", message_)) {}

Error Error::Note(const SourcePosition& position, const std::string& note) && {
  AddDetail(absl::StrCat(Prefix(position), "note: ", note));
  return std::move(*this);
}

Error Error::Hint(const std::string& hint) && {
  if (!hint.empty()) AddDetail(absl::StrCat("hint: ", hint));
  return std::move(*this);
}

void Error::AddDetail(std::string detail) {
  absl::StrAppend(&text_, "\n  ", detail);
  details_.push_back(std::move(detail));
}

InternalError::InternalError(std::string_view message, std::source_location at)
    : std::logic_error(absl::StrCat("internal error at ", std::filesystem::path(at.file_name()).filename().string(),
                                    ":", at.line(), ": ", std::string(message))) {}

}  // namespace weft
