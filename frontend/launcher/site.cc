#include "frontend/launcher/site.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <functional>
#include <set>

#include "base/spelling.h"
#include "base/yaml.h"
#include "frontend/launcher/dialect.h"
#include "weft/error.h"

namespace weft::launcher {
namespace {

// A key's value, or an item of it.
struct Value {
  YAML::Node node;
  std::string key;
  SourcePosition position;

  Error Expected(const std::string& what) const {
    const std::string found = node.IsScalar()     ? Quoted(node.Scalar())
                              : node.IsSequence() ? "a list"
                              : node.IsMap()      ? "a mapping"
                                                  : "nothing";
    return Error(position, absl::StrCat(key, " takes ", what, ", but has ", found));
  }

  std::string Text() const {
    if (!node.IsScalar()) throw Expected("text").Hint(node.IsNull() ? "write \"\" for empty text" : "");
    if (absl::StrContains(node.Scalar(), '\0')) throw Expected("text without a null character");
    return node.Scalar();
  }

  std::string Line() const {
    if (HasControlCharacter(Text())) throw Expected("one line of text");
    return Text();
  }

  int Count(int least) const {
    constexpr int kMost = 1 << 16;
    int count = 0;
    if (node.IsScalar() && absl::SimpleAtoi(node.Scalar(), &count) && count >= least && count <= kMost) return count;
    throw Expected(absl::StrCat("a whole number from ", least, " to ", kMost));
  }

  template <typename T>
  T Choice(const std::map<std::string, T>& choices) const {
    const auto found = choices.find(Text());
    if (found != choices.end()) return found->second;
    Words names;
    for (const auto& [name, choice] : choices) names.push_back(name);
    throw Error(position, absl::StrCat("there is no ", key, " ", Quoted(Text()))).Hint(SuggestName(Text(), names));
  }

  Words List(const std::function<std::string(const Value&)>& read = &Value::Line) const {
    if (!node.IsSequence()) throw Expected("a list").Hint("write it as [a, b]");
    Words words;
    for (const YAML::Node& item : node) {
      words.push_back(read({item, "an item of " + key, item.IsNull() ? position : PositionOf(item)}));
    }
    return words;
  }

  // Rejects duplicate keys, which yaml-cpp would accept, silently using the first.
  std::vector<Value> Entries() const {
    if (!node.IsMap()) throw Expected("lines of the form \"key: value\"");
    std::vector<Value> entries;
    std::set<std::string> seen;
    for (const auto& entry : node) {
      const SourcePosition at = PositionOf(entry.first);
      const std::string name = Value{entry.first, "a key", at}.Text();
      if (!seen.insert(name).second) throw Error(at, absl::StrCat(Quoted(name), " is given twice"));
      entries.push_back({entry.second, name, at});
    }
    return entries;
  }

  SourcePosition PositionOf(const YAML::Node& part) const { return {position.file, part.Mark().line + 1}; }
};

std::string ReadMask(const Value& value) {
  std::string mask = absl::AsciiStrToLower(value.Text());
  if (mask.starts_with("0x") && mask.find_first_not_of("0123456789abcdef", 2) == std::string::npos &&
      mask.find_first_not_of('0', 2) != std::string::npos) {
    return mask;
  }
  throw value.Expected("a mask of some cores, such as 0xff00");
}

std::string ReadArchitecture(const Value& value) {
  std::string name = absl::AsciiStrToLower(value.Line());
  if (ComputeCapabilityOf(name) || name.starts_with("gfx") || name == "other") return name;
  throw value.Expected("a name such as sm_80 or gfx90a, or else \"other\"");
}

Words ReadFlags(const Value& value) {
  Words words = value.List();
  if (words.empty() || words[0].starts_with('-')) return words;
  throw Error(value.position, absl::StrCat(value.key, " begins with ", Quoted(words[0]), ", which is no flag"));
}

std::map<std::string, std::string> ReadEnvironment(const Value& value) {
  std::map<std::string, std::string> environment;
  for (const Value& entry : value.Entries()) {
    if (!IsVariableName(entry.key)) throw Error(entry.position, Quoted(entry.key) + " cannot name a variable");
    environment[entry.key] = entry.Text();
  }
  return environment;
}

const std::map<std::string, CpuBinding> kBindings = {
    {"none", CpuBinding::kNone}, {"cores", CpuBinding::kCores}, {"masks", CpuBinding::kMasks}};

const std::map<std::string, void (*)(const Value&, Site&)> kKeys = {
    {"format_version", [](const Value&, Site&) {}},
    {"hosts", [](const Value& v, Site& site) { site.hosts = v.List(); }},
    {"notice", [](const Value& v, Site& site) { site.notice = std::string(absl::StripAsciiWhitespace(v.Text())); }},
    {"scheduler", [](const Value& v, Site& site) { site.scheduler = v.Choice(SchedulersByName()); }},
    {"cores_per_node", [](const Value& v, Site& site) { site.cores_per_node = v.Count(1); }},
    {"gpus_per_node", [](const Value& v, Site& site) { site.gpus_per_node = v.Count(0); }},
    {"gpu_architecture", [](const Value& v, Site& site) { site.gpu_architecture = ReadArchitecture(v); }},
    {"procs_per_node", [](const Value& v, Site& site) { site.procs_per_node = v.Count(1); }},
    {"threads_per_proc", [](const Value& v, Site& site) { site.threads_per_proc = v.Count(1); }},
    {"numa_domains_per_node", [](const Value& v, Site& site) { site.numa_domains_per_node = v.Count(1); }},
    {"hardware_threads_per_core", [](const Value& v, Site& site) { site.hardware_threads_per_core = v.Count(1); }},
    {"spare_cores_per_proc", [](const Value& v, Site& site) { site.spare_cores_per_proc = v.Count(0); }},
    {"cpu_binding", [](const Value& v, Site& site) { site.cpu_binding = v.Choice(kBindings); }},
    {"cpu_masks", [](const Value& v, Site& site) { site.cpu_masks = v.List(ReadMask); }},
    {"partition", [](const Value& v, Site& site) { site.partition = v.Line(); }},
    {"account", [](const Value& v, Site& site) { site.account = v.Line(); }},
    {"scheduler_args", [](const Value& v, Site& site) { site.scheduler_args = ReadFlags(v); }},
    {"launcher_args", [](const Value& v, Site& site) { site.launcher_args = ReadFlags(v); }},
    {"environment", [](const Value& v, Site& site) { site.environment = ReadEnvironment(v); }},
};

// Runs before the other keys are read, since a newer format may have keys that this version lacks.
void CheckVersion(const std::vector<Value>& entries, const std::string& file) {
  const auto version = std::ranges::find(entries, "format_version", &Value::key);
  if (version == entries.end()) {
    throw Error({file, 1}, "the profile has no format_version")
        .Hint(absl::StrCat("add the line \"format_version: ", kSiteFormatVersion, "\""));
  }
  if (version->Count(1) <= kSiteFormatVersion) return;
  throw Error(version->position, absl::StrCat("the profile has format_version ", version->Count(1),
                                              ", but this weft reads up to ", kSiteFormatVersion))
      .Hint("use a newer weft");
}

void CheckAgreement(const Site& site, const std::vector<Value>& entries) {
  const auto require = [&](const std::string& key, bool holds, const std::string& need) {
    const auto entry = std::ranges::find(entries, key, &Value::key);
    if (entry != entries.end() && !holds) throw Error(entry->position, absl::StrCat(key, " ", need));
  };
  const bool has_masks = site.cpu_binding == CpuBinding::kMasks;
  require("numa_domains_per_node", site.cores_per_node.value_or(0) % site.numa_domains_per_node == 0,
          "must divide cores_per_node");
  require("cpu_binding", site.cpu_binding == CpuBinding::kNone || site.cores_per_node, "needs cores_per_node");
  require("cpu_binding", !has_masks || (site.scheduler != Scheduler::kLsf && site.scheduler != Scheduler::kMpiexec),
          "can be masks only with slurm or flux");
  require("cpu_masks", has_masks, "needs \"cpu_binding: masks\"");
  require("spare_cores_per_proc", site.cores_per_node.has_value(), "needs cores_per_node");
  for (const char* key : {"scheduler_args", "launcher_args"}) {
    require(key, site.scheduler != Scheduler::kAuto, "needs the scheduler that they are for");
  }
}

}  // namespace

std::optional<int> ComputeCapabilityOf(const std::string& architecture) {
  int number = 0;
  const bool is_nvidias = architecture.starts_with("sm_") && absl::SimpleAtoi(architecture.substr(3), &number);
  return is_nvidias && number > 0 ? std::optional(number) : std::nullopt;
}

Site ParseSite(const std::string& yaml, const std::string& file) {
  const std::vector<Value> entries = Value{LoadYaml(yaml, file, "profile"), "a profile", {file, 1}}.Entries();
  CheckVersion(entries, file);
  Site site = {.name = std::filesystem::path(file).stem()};
  for (const Value& entry : entries) {
    Value{YAML::Node(entry.key), "key", entry.position}.Choice(kKeys)(entry, site);
  }
  CheckAgreement(site, entries);
  return site;
}

}  // namespace weft::launcher
