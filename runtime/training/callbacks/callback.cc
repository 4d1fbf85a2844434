#include "runtime/training/callbacks/callback.h"

#include <absl/strings/str_cat.h>

#include "proto/document.h"
#include "proto/reflection.h"
#include "proto/spelling.h"

namespace weft::runtime {
namespace {

using Settings = lbann_data::Callback;

Error Unsupported(const Settings& callback, const proto::Document& document, const char* where) {
  const proto::Field* type = proto::ChosenField(callback);
  return Error(document.sources.Of(callback),
               type == nullptr ? "the callback has no type"
                               : absl::StrCat("the callback ", type->name(), " is not supported", where));
}

// Null for a callback that is compiled into the step.
CallbackFactory ReadOne(const Settings& callback, const CallbackContext& context) {
  switch (callback.callback_type_case()) {
    case Settings::kPrint:
      return Read(callback.print(), context);
    case Settings::kTimer:
      return Read(callback.timer(), context);
    case Settings::kCheckMetric:
      return Read(callback.check_metric(), context);
    case Settings::kCheckGradients:
      return Read(callback.check_gradients(), context);
    case Settings::kStepLearningRate:
      return Read(callback.step_learning_rate(), context);
    case Settings::kClipGradientNorm:
      return nullptr;
    default:
      throw Unsupported(callback, context.document, "");
  }
}

}  // namespace

std::vector<CallbackFactory> ReadCallbacks(const CallbackContext& context) {
  const auto& root = context.document.root;
  if (root.trainer().callback_size() > 0)
    throw Unsupported(root.trainer().callback(0), context.document, " on a trainer");
  std::vector<CallbackFactory> factories;
  for (const auto& callback : root.model().callback()) {
    if (CallbackFactory factory = ReadOne(callback, context)) factories.push_back(std::move(factory));
  }
  return factories;
}

std::set<Mode> ReadModes(const std::string& list, const SourcePosition& position) {
  // Two spellings for each mode, then one for a mode that never comes.
  const std::vector<std::string> names = {"train", "training", "validate",  "validation",
                                          "test",  "testing",  "tournament"};
  const std::vector<std::string> words = compiler::SplitNames(list);
  if (words.empty()) return {kAllModes.begin(), kAllModes.end()};
  std::set<Mode> modes;
  for (const std::string& word : words) {
    const auto index = static_cast<size_t>(std::ranges::find(names, word) - names.begin());
    if (index == names.size())
      throw Error(position, "there is no execution mode " + proto::Quoted(word)).Hint(proto::SuggestName(word, names));
    if (index / 2 < kAllModes.size()) modes.insert(kAllModes[index / 2]);
  }
  return modes;
}

const char* NameOf(Mode mode) {
  constexpr std::array kNames = {"training", "validation", "test"};
  return kNames[static_cast<int>(mode)];
}

}  // namespace weft::runtime
