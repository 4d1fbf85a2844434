#include "frontend/launcher/words.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>

#include <algorithm>
#include <array>

namespace weft::launcher {
namespace {

// Flags that may be repeated, so that a later use adds to an earlier one instead of replacing it.
constexpr std::array kRepeatable = {"--setopt", "--setattr", "--env", "--mca", "-mca", "-x", "-R"};

bool IsAlphanumericOr(char c, std::string_view others) {
  return absl::ascii_isalnum(c) || others.find(c) != std::string_view::npos;
}

std::string NameOf(const Words& flag) { return flag[0].substr(0, flag[0].find('=')); }

}  // namespace

bool IsPlain(std::string_view word) {
  return !word.empty() && std::ranges::all_of(word, [](char c) { return IsAlphanumericOr(c, "_-+=.,:/@%"); });
}

bool HasControlCharacter(std::string_view text) { return std::ranges::any_of(text, absl::ascii_iscntrl); }

bool IsVariableName(std::string_view name) {
  return !name.empty() && !absl::ascii_isdigit(name[0]) &&
         std::ranges::all_of(name, [](char c) { return IsAlphanumericOr(c, "_"); });
}

std::string ShellWord(std::string_view word) {
  std::string text(word);
  if (IsPlain(word)) return text;
  if (HasControlCharacter(word)) return absl::StrCat("$'", absl::CEscape(text), "'");
  return absl::StrCat("\"", absl::StrReplaceAll(text, {{"\\", "\\\\"}, {"\"", "\\\""}, {"$", "\\$"}, {"`", "\\`"}}),
                      "\"");
}

std::string ShellWords(const Words& words) {
  return absl::StrJoin(words, " ", [](std::string* out, const std::string& word) { *out += ShellWord(word); });
}

Flags Overridden(Flags flags, const Words& words) {
  Flags added;
  for (const std::string& word : words) {
    if (added.empty() || word.starts_with('-')) added.emplace_back();
    added.back().push_back(word);
  }
  std::erase_if(flags, [&](const Words& flag) {
    const std::string name = NameOf(flag);
    return std::ranges::count(kRepeatable, name) == 0 && std::ranges::count(added, name, NameOf) > 0;
  });
  flags.insert(flags.end(), added.begin(), added.end());
  return flags;
}

Words Flattened(const Flags& flags) {
  Words words;
  for (const Words& flag : flags) words.insert(words.end(), flag.begin(), flag.end());
  return words;
}

std::string ForFileName(std::string_view text) {
  constexpr size_t kLongest = 60;
  std::string name;
  for (const char c : text) {
    if (IsAlphanumericOr(c, "-+=.")) {
      name += c;
    } else if (!name.ends_with('_')) {
      name += '_';
    }
  }
  return name.substr(0, kLongest);
}

}  // namespace weft::launcher
