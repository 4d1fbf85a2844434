#include "base/file_names.h"

#include <absl/strings/str_replace.h>

namespace weft {

std::string AsDirectory(const std::string& directory) {
  return directory.empty() || directory.ends_with('/') ? directory : directory + "/";
}

std::string InFileName(const std::string& name) {
  if (name == ".") return "%2E";
  if (name == "..") return "%2E%2E";
  // A percent sign is escaped only where it would read as an escape, so that "top5%" has the file that LBANN gives it.
  return absl::StrReplaceAll(name, {{"/", "%2F"},
                                    {absl::string_view("\0", 1), "%00"},
                                    {"%2F", "%252F"},
                                    {"%00", "%2500"},
                                    {"%2E", "%252E"},
                                    {"%25", "%2525"}});
}

}  // namespace weft
