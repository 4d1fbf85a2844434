#include "runtime/backends/cuda/device/records.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include <vector>

namespace weft::runtime {
namespace {

// A record's lines have three fields, between tabs: this letter or a verdict's, a name, and its value.
constexpr char kFastestLine = '*';

std::string RecordLine(char letter, const std::string& name, const std::string& value) {
  return absl::StrCat(std::string(1, letter), "\t", name, "\t", absl::StrReplaceAll(value, {{"\n", " "}}), "\n");
}

}  // namespace

Record& Records::Of(const std::string& key) {
  const auto [entry, is_new] = records_.try_emplace(key);
  Record& record = entry->second;
  if (!is_new) return record;
  const std::string text = cache_.Find(key).value_or("");
  for (const auto line : absl::StrSplit(text, '\n', absl::SkipEmpty())) {
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits('\t', 2));
    const auto kind = static_cast<Verdict::Kind>(line[0]);
    if (!trusts_cache_ && kind != Verdict::Kind::kCrashes) continue;
    if (line[0] == kFastestLine) {
      record.fastest[fields.at(1)] = fields.at(2);
    } else {
      record.verdicts.emplace(fields.at(1), Verdict{kind, fields.at(2)});
    }
  }
  return record;
}

bool Records::Save(const std::string& key) const {
  const Record& record = records_.at(key);
  std::string text;
  for (const auto& [name, verdict] : record.verdicts) {
    if (verdict.kind != Verdict::Kind::kFails)
      text += RecordLine(static_cast<char>(verdict.kind), name, verdict.detail);
  }
  for (const auto& [field, winner] : record.fastest) text += RecordLine(kFastestLine, field, winner);
  return cache_.Keep(key, text);
}

}  // namespace weft::runtime
