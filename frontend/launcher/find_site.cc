#include "frontend/launcher/find_site.h"

#include <absl/strings/match.h>
#include <absl/strings/str_split.h>
#include <fnmatch.h>
#include <netdb.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/files.h"
#include "base/spelling.h"
#include "frontend/launcher/system.h"
#include "proto/limits.h"

namespace weft::launcher {
namespace {

namespace fs = std::filesystem;

struct Profile {
  fs::path file;
  const char* built_in_text = nullptr;

  Site Parse() const {
    return ParseSite(built_in_text != nullptr ? built_in_text : ReadFile(file, proto::kLargestSiteProfile), file);
  }
};

bool HasYamlExtension(const fs::path& file) { return file.extension() == ".yaml" || file.extension() == ".yml"; }

Words Folders() {
  Words folders = absl::StrSplit(Variable("WEFT_SITE_PATH"), ':', absl::SkipEmpty());
  if (const std::string config = Variable("XDG_CONFIG_HOME"); !config.empty()) {
    folders.push_back(config + "/weft/sites");
  } else if (const std::string home = Variable("HOME"); !home.empty()) {
    folders.push_back(home + "/.config/weft/sites");
  }
  folders.emplace_back("/etc/weft/sites");
  return folders;
}

// In order of precedence. A profile shadows later ones of the same name.
std::vector<Profile> Profiles() {
  std::vector<Profile> profiles;
  const auto add = [&](const Profile& profile) {
    const auto name_of = [](const Profile& other) { return other.file.stem(); };
    if (std::ranges::count(profiles, name_of(profile), name_of) == 0) profiles.push_back(profile);
  };
  for (const std::string& folder : Folders()) {
    std::error_code absent;
    std::vector<fs::path> files(fs::directory_iterator(folder, absent), fs::directory_iterator{});
    std::ranges::sort(files);
    for (const fs::path& file : files) {
      if (HasYamlExtension(file) && !file.filename().string().starts_with('.')) add({file});
    }
  }
  const std::vector<Profile> built_in = {
#include "frontend/generated/sites.inc"
  };
  std::ranges::for_each(built_in, add);
  return profiles;
}

// Many login nodes are named "login01", so the fully qualified name is needed to identify the machine.
Words HostNames() {
  std::array<char, 256> name{};
  if (gethostname(name.data(), name.size() - 1) != 0) return {};
  Words names = {name.data()};
  addrinfo hints{};
  hints.ai_flags = AI_CANONNAME;
  if (addrinfo* found = nullptr; getaddrinfo(name.data(), nullptr, &hints, &found) == 0) {
    if (found->ai_canonname != nullptr) names.emplace_back(found->ai_canonname);
    freeaddrinfo(found);
  }
  return names;
}

}  // namespace

Site SiteOfHost(const Words& names) {
  for (const Profile& profile : Profiles()) {
    Site site = profile.Parse();
    for (const std::string& pattern : site.hosts) {
      for (const std::string& name : names) {
        if (fnmatch(pattern.c_str(), name.c_str(), FNM_CASEFOLD) == 0) return site;
      }
    }
  }
  return {};
}

Site FindSite(const std::string& choice, const SourcePosition& at) {
  const std::string wanted = choice.empty() ? Variable("WEFT_SITE") : choice;
  if (wanted.empty()) return SiteOfHost(HostNames());
  if (wanted == "none") return {};
  if (absl::StrContains(wanted, '/') || HasYamlExtension(wanted)) return Profile{wanted}.Parse();
  Words names;
  for (const Profile& profile : Profiles()) {
    if (profile.file.stem() == wanted) return profile.Parse();
    names.push_back(profile.file.stem());
  }
  throw Error(choice.empty() ? SourcePosition{"WEFT_SITE"} : at, "there is no site " + Quoted(wanted))
      .Hint(SuggestName(wanted, names))
      .Hint("a profile of your own is NAME.yaml in ~/.config/weft/sites, or in a folder on WEFT_SITE_PATH");
}

}  // namespace weft::launcher
