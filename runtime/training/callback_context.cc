#include "runtime/training/callback_context.h"

#include <absl/strings/str_cat.h>

#include "base/spelling.h"
#include "proto/document.h"

namespace weft::runtime {

std::string CallbackContext::ModelName() const { return runtime::ModelName(document); }

SourcePosition CallbackContext::At(const proto::Message& settings, const std::string& field) const {
  return document.sources.Of(settings, field);
}

double CallbackContext::InRange(const proto::Message& settings, const std::string& field,
                                const proto::Range& range) const {
  return proto::InRange(settings, field, range, document.sources);
}

std::string CallbackContext::OneOf(const proto::Message& settings, const std::string& field, const std::string& value,
                                   const std::vector<std::string>& choices) const {
  if (value.empty()) return choices[0];
  if (std::ranges::count(choices, value) > 0) return value;
  throw Error(At(settings, field), absl::StrCat("the ", field, " ", Quoted(value), " is not supported"))
      .Hint(SuggestName(value, choices));
}

const compiler::LayerInfo& CallbackContext::Layer(const std::string& name, const SourcePosition& position) const {
  const auto found = std::ranges::find(summary.layers, name, &compiler::LayerInfo::name);
  if (found != summary.layers.end()) return *found;
  throw Error(position, "there is no layer " + Quoted(name)).Hint(SuggestName(name, NamesOf(summary.layers)));
}

const compiler::WeightsInfo& CallbackContext::Weights(const std::string& name, const SourcePosition& position) const {
  return summary.weights[compiler::SelectWeights(summary.weights, {name}, position)[0]];
}

void CallbackContext::RequireMetric(const std::string& name, const SourcePosition& position) const {
  const std::vector<std::string> names = NamesOf(summary.metrics);
  if (std::ranges::count(names, name) == 0)
    throw Error(position, "there is no metric " + Quoted(name)).Hint(SuggestName(name, names));
}

void CallbackContext::Warn(const SourcePosition& position, const std::string& warning) const {
  messages.push_back(absl::StrCat(position.ToString(), ": warning: ", warning));
}

bool CallbackContext::IsKnown(const std::string& name, const std::vector<std::string>& known, const std::string& kind,
                              const SourcePosition& position) const {
  if (std::ranges::count(known, name) > 0) return true;
  const std::string hint = SuggestName(name, known);
  Warn(position, absl::StrCat("there is no ", kind, " ", Quoted(name), "; as in LBANN, the callback goes without it",
                              hint.empty() ? "" : "\n  hint: ", hint));
  return false;
}

std::set<Mode> ReadModes(const std::string& list, const SourcePosition& position) {
  // Two spellings for each mode but the last.
  const std::vector<std::string> names = {"train", "training", "validate",  "validation",
                                          "test",  "testing",  "tournament"};
  const std::vector<std::string> words = proto::SplitList(list);
  if (words.empty()) return {kAllModes.begin(), kAllModes.end()};
  std::set<Mode> modes;
  for (const std::string& word : words) {
    const auto index = static_cast<size_t>(std::ranges::find(names, word) - names.begin());
    if (index == names.size())
      throw Error(position, "there is no execution mode " + Quoted(word)).Hint(SuggestName(word, names));
    modes.insert(kAllModes[index / 2]);
  }
  return modes;
}

}  // namespace weft::runtime
