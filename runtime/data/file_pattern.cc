#include "runtime/data/file_pattern.h"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_replace.h>
#include <glob.h>

#include "base/spelling.h"

namespace weft::runtime {

std::vector<std::string> FilesMatching(const ReaderSpec& spec) {
  if (spec.params.data_file_pattern().empty()) throw spec.Needs("data_file_pattern");
  const auto in = [&](const std::string& folder) {
    return std::filesystem::path(folder) / spec.params.data_file_pattern();
  };
  const std::string& folder = spec.params.data_filedir();
  const std::string pattern =
      in(absl::StrReplaceAll(folder, {{"\\", "\\\\"}, {"[", "\\["}, {"*", "\\*"}, {"?", "\\?"}}));
  glob_t found{};
  const absl::Cleanup release = [&] { globfree(&found); };
  if (glob(pattern.c_str(), GLOB_NOSORT, nullptr, &found) != 0)
    throw Error(spec.At("data_file_pattern"), "no file matches " + Quoted(in(folder)));
  std::vector<std::string> paths(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  std::ranges::sort(paths);
  return paths;
}

}  // namespace weft::runtime
