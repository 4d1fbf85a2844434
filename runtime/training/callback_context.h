#pragma once

#include "proto/experiment_parts.h"
#include "proto/ranges.h"
#include "proto/schema/callbacks.pb.h"
#include "runtime/training/callback.h"

// What a callback has at hand while it checks its settings.
namespace weft::runtime {

using Settings = lbann_data::Callback;

// What a callback's settings are checked against.
struct CallbackContext {
  const proto::Document& document;
  const compiler::ModelSummary& summary;
  const Workload& workload;
  const std::string& trainer_name;
  int trainer;
  uint64_t key;  // Of its random numbers. Adding a callback of another type does not change it.
  int index;     // See `compiler::CallbackList`.
  std::vector<std::string>& messages;

  std::string ModelName() const;

  SourcePosition At(const proto::Message& settings, const std::string& field) const;
  double InRange(const proto::Message& settings, const std::string& field, const proto::Range& range) const;
  // The value, or the first choice for an empty one. Throws `Error` for any other.
  std::string OneOf(const proto::Message& settings, const std::string& field, const std::string& value,
                    const std::vector<std::string>& choices) const;
  // These throw `Error` for an unknown name. An empty list of weights means all.
  const compiler::LayerInfo& Layer(const std::string& name, const SourcePosition& position) const;
  const compiler::WeightsInfo& Weights(const std::string& name, const SourcePosition& position) const;
  void RequireMetric(const std::string& name, const SourcePosition& position) const;
  std::vector<size_t> SelectedWeights(const auto& settings) const {
    return compiler::SelectWeights(summary.weights, proto::SplitList(settings.weights()), At(settings, "weights"));
  }

  void Warn(const SourcePosition& position, const std::string& warning) const;
  // Warns unless `name` is among the `known` ones of its kind. For names that LBANN silently ignores.
  bool IsKnown(const std::string& name, const std::vector<std::string>& known, const std::string& kind,
               const SourcePosition& position) const;
};

inline constexpr proto::Range kAtLeastOne = {1, proto::kLargest, "1 or more"};

// Makes a `Type` from the job and copies of the arguments.
template <class Type>
CallbackFactory FactoryOf(const auto&... arguments) {
  return [=](Job& job) { return std::make_unique<Type>(job, arguments...); };
}

std::vector<std::string> NamesOf(const auto& things) {
  std::vector<std::string> names;
  names.reserve(things.size());
  for (const auto& thing : things) names.push_back(thing.name);
  return names;
}

// Reads an `execution_modes` list, where empty means all.
std::set<Mode> ReadModes(const std::string& list, const SourcePosition& position);
// As `NameOf`, but "testing", as LBANN has it in file names and some messages.
inline const char* LongNameOf(Mode mode) { return mode == Mode::kTest ? "testing" : NameOf(mode); }

}  // namespace weft::runtime
