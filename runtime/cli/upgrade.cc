#include <absl/strings/str_cat.h>

#include "base/files.h"
#include "proto/experiment_parts.h"
#include "proto/io/load.h"
#include "runtime/cli/commands.h"
#include "runtime/training/destinations.h"

namespace weft::runtime {
namespace {

namespace fs = std::filesystem;

proto::UpgradedFile Upgrade(const fs::path& path) {
  proto::UpgradedFile upgraded = proto::UpgradeFile(path);
  if (upgraded.document->root.ByteSizeLong() == 0) throw Error({path.string()}, "the file holds no experiment");
  for (const std::string& notice : upgraded.document->notices) std::cerr << notice << "\n";
  return upgraded;
}

std::string TextOf(const proto::UpgradedFile& upgraded) {
  return upgraded.text ? *upgraded.text : MakeExperiment(upgraded.document).ToText();
}

// Copies the file to the first free name among FILE.orig, FILE.orig2, ...
fs::path KeepCopy(const fs::path& path) {
  std::error_code error;
  for (int number = 1;; ++number) {
    fs::path copy = absl::StrCat(path.string(), ".orig", number == 1 ? "" : absl::StrCat(number));
    if (fs::exists(fs::symlink_status(copy, error))) continue;
    if (fs::copy_file(path, copy, error)) return copy;
    throw Error({copy.string()}, "cannot keep a copy of the original: " + error.message());
  }
}

void UpgradeInPlace(const std::vector<fs::path>& files) {
  std::vector<proto::UpgradedFile> upgraded;  // Parse all first, so that an error changes no file.
  std::ranges::transform(files, std::back_inserter(upgraded), Upgrade);
  for (size_t i = 0; i < files.size(); ++i) {
    if (!upgraded[i].has_changed) {
      std::cerr << files[i].string() << ": already in the current dialect\n";
      continue;
    }
    const fs::path copy = KeepCopy(files[i]);
    ReplaceFile(files[i], TextOf(upgraded[i]));
    fs::permissions(files[i], fs::status(copy).permissions());
    std::cerr << files[i].string() << ": upgraded; the original is " << copy.string() << "\n";
  }
}

}  // namespace

void UpgradeCommand(const std::vector<fs::path>& files, const UpgradeOptions& options) {
  if (options.in_place) return UpgradeInPlace(files);
  if (std::error_code ignored; fs::equivalent(files[0], options.output, ignored)) {
    throw Error({options.output}, "the output would replace the original").Hint("--in-place keeps a copy of it");
  }
  const proto::UpgradedFile upgraded = Upgrade(files[0]);
  CheckFiles({{options.output, {"-o"}}}, *upgraded.document);
  if (options.output.empty()) {
    std::cout << TextOf(upgraded);
  } else if (proto::NamesBinaryFile(options.output)) {
    MakeExperiment(upgraded.document).Save(options.output);
  } else {
    ReplaceFile(options.output, TextOf(upgraded));
  }
}

}  // namespace weft::runtime
