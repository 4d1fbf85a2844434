#include "runtime/data/hdf5/schema.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>

#include <cmath>
#include <set>

#include "base/spelling.h"
#include "base/yaml.h"
#include "runtime/data/text_lines.h"

namespace weft::runtime {
namespace {

// Aliases let a small file stand for a tree of any size, or for an endless one.
constexpr int64_t kLargestSchema = 1 << 20, kMostSchemaKeys = 20'000;
constexpr size_t kLongestSchemaPath = 1024, kLongestSchemaList = 1024;

struct DirectiveRule {
  std::vector<std::string> words{};  // None if it takes numbers.
  bool takes_list = false, is_size = false;
};

const std::map<std::string, DirectiveRule>& DirectiveRules() {
  static const std::map<std::string, DirectiveRule> kRules = {
      {"bias", {.takes_list = true}},
      {"channels", {.is_size = true}},
      {"coerce", {{"float", "float32", "double", "float64", "int", "long", "int64"}}},
      {"dims", {.takes_list = true, .is_size = true}},
      {"layout", {{"hwc", "dhwc", "chw", "cdhw"}}},
      {"ordering", {}},
      // The last three are from LBANN's manual.
      {"pack", {{"samples", "labels", "responses", "label_reconstruction", "datum", "label", "response"}}},
      {"scale", {.takes_list = true}},
      {"transpose", {{"chw", "cdhw"}}}};
  return kRules;
}

struct SchemaEntry {
  std::string key;
  YAML::Node value;
  SourcePosition position;

  Error Takes(const std::string& what, const YAML::Node& found) const {
    const std::string shown = found.IsScalar()     ? Excerpt(found.Scalar())
                              : found.IsSequence() ? "a list"
                              : found.IsMap()      ? "keys of its own"
                                                   : "nothing";
    return Error(position, absl::StrCat(key, " takes ", what, ", but has ", shown));
  }
};

double NumberOfDirective(const SchemaEntry& entry, const YAML::Node& node, bool is_size) {
  double number = 0;
  const bool is_number = node.IsScalar() && absl::SimpleAtod(node.Scalar(), &number) && std::isfinite(number);
  if (is_number && (!is_size || (number >= 1 && number <= INT32_MAX && number == std::floor(number)))) return number;
  throw entry.Takes(is_size ? "whole numbers from 1" : "numbers", node);
}

Directive ReadDirective(const SchemaEntry& entry) {
  const auto found = DirectiveRules().find(entry.key);
  if (found == DirectiveRules().end()) {
    std::vector<std::string> keys;
    for (const auto& [key, rule] : DirectiveRules()) keys.push_back(key);
    throw Error(entry.position, "metadata has no key " + Excerpt(entry.key)).Hint(SuggestName(entry.key, keys));
  }
  const DirectiveRule& rule = found->second;
  const YAML::Node& value = entry.value;
  if (!rule.words.empty()) {
    if (value.IsScalar() && std::ranges::count(rule.words, value.Scalar()) > 0) return {entry.position, value.Scalar()};
    throw entry.Takes("one of " + absl::StrJoin(rule.words, ", "), value);
  }
  if (!value.IsSequence()) return {entry.position, "", {NumberOfDirective(entry, value, rule.is_size)}};
  if (!rule.takes_list) throw entry.Takes("one number", value);
  if (value.size() == 0 || value.size() > kLongestSchemaList)
    throw Error(entry.position,
                absl::StrCat(entry.key, " takes from 1 to ", kLongestSchemaList, " numbers, but has ", value.size()));
  Directive directive = {entry.position};
  for (const YAML::Node& item : value) directive.numbers.push_back(NumberOfDirective(entry, item, rule.is_size));
  return directive;
}

class SchemaWalk {
 public:
  void Visit(const SchemaEntry& node, SchemaLeaf here) {
    if (here.path.size() > kLongestSchemaPath)
      throw Error(node.position,
                  absl::StrCat("a path of a schema can have at most ", kLongestSchemaPath, " characters"));
    std::vector<SchemaEntry> members;
    for (const SchemaEntry& entry : EntriesOf(node)) {
      if (entry.key != "metadata") {
        members.push_back(entry);
        continue;
      }
      for (const SchemaEntry& directive : EntriesOf(entry)) {
        // LBANN needs this old key before it scales channels. It says that they are stored last, which is the default.
        if (directive.key != "hwc")
          here.metadata[directive.key] = std::make_shared<Directive>(ReadDirective(directive));
      }
    }
    for (const SchemaEntry& member : members) {
      if (DirectiveRules().contains(member.key) && !member.value.IsMap() && !member.value.IsNull())
        throw Error(member.position, member.key + " must be indented below a line \"metadata:\"");
      Visit(member, {here.path.empty() ? member.key : here.path + "/" + member.key, member.position, here.metadata});
    }
    if (members.empty()) leaves.push_back(std::move(here));
  }

  std::vector<SchemaLeaf> leaves;

 private:
  std::vector<SchemaEntry> EntriesOf(const SchemaEntry& node) {
    if (!node.value.IsMap() && !node.value.IsNull())
      throw node.Takes("only indented lines of the form \"name:\"", node.value);
    std::vector<SchemaEntry> entries;
    std::set<std::string> seen;
    for (const auto& entry : node.value) {
      const SourcePosition at = {node.position.file, entry.first.Mark().line + 1};
      if (++keys_ > kMostSchemaKeys)
        throw Error(at, absl::StrCat("a schema can have at most ", kMostSchemaKeys, " keys"));
      if (!entry.first.IsScalar() || entry.first.Scalar().empty())
        throw Error(at, "this key is no name").Hint("put it in quotes");
      if (!seen.insert(entry.first.Scalar()).second) throw Error(at, Excerpt(entry.first.Scalar()) + " is given twice");
      entries.push_back({entry.first.Scalar(), entry.second, at});
    }
    return entries;
  }

  int64_t keys_ = 0;
};

}  // namespace

std::vector<SchemaLeaf> ReadSchema(const std::filesystem::path& path, const SourcePosition& named_at) {
  const SourcePosition start = {path.string(), 1};
  // Text that is copied from a web page is often indented with no-break spaces.
  const std::string yaml = absl::StrReplaceAll(ReadTextFile(path, named_at, kLargestSchema), {{"\u00A0", " "}});
  SchemaWalk walk;
  walk.Visit({"a schema", LoadYaml(yaml, start.file, "schema"), start}, {"", start, {}});
  return std::move(walk.leaves);
}

std::vector<SchemaLeaf> SelectLeaves(std::vector<SchemaLeaf> data, const std::vector<SchemaLeaf>& experiment) {
  // With a slash at each end, the paths at and below a node are those that start with its own.
  const auto enclosed = [](const std::string& path) { return path.empty() ? "/" : "/" + path + "/"; };
  std::multimap<std::string, size_t> by_path;
  for (size_t i = 0; i < data.size(); ++i) {
    if (!data[i].path.empty()) by_path.emplace(enclosed(data[i].path), i);
  }
  std::map<size_t, SchemaLeaf> selected;
  for (const SchemaLeaf& wanted : experiment) {
    const std::string start = enclosed(wanted.path);
    auto below = by_path.lower_bound(start);
    if (below == by_path.end() || !below->first.starts_with(start)) {
      std::vector<std::string> paths(data.size());
      std::ranges::transform(data, paths.begin(), &SchemaLeaf::path);
      throw Error(wanted.position,
                  absl::StrCat("the data schema ", Quoted(data[0].position.file), " has no ", Quoted(wanted.path)))
          .Hint(SuggestName(wanted.path, paths));
    }
    for (; below != by_path.end() && below->first.starts_with(start); ++below) {
      const auto [entry, is_new] = selected.try_emplace(below->second, data[below->second]);
      if (!is_new) throw Error(wanted.position, Quoted(entry->second.path) + " is selected twice");
      for (const auto& [key, directive] : wanted.metadata) entry->second.metadata[key] = directive;
    }
  }
  data.clear();
  for (auto& [place, leaf] : selected) data.push_back(std::move(leaf));
  return data;
}

}  // namespace weft::runtime
