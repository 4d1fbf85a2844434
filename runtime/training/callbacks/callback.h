#pragma once

#include <functional>
#include <set>

#include "proto/schema/callbacks.pb.h"
#include "runtime/training/job.h"

namespace weft::runtime {

// Every rank calls each hook at the same point, in the order of the file. So a hook may communicate, and it throws
// `SharedError` for what all ranks find.
class Callback {
 public:
  virtual ~Callback() = default;
  virtual void OnPassBegin(Mode) {}
  // `step` counts from 0 within the pass. The device may still be working on it.
  virtual void OnStepEnd(Mode, int64_t /*step*/) {}
  // A training pass is an epoch, and already counts as finished.
  virtual void OnPassEnd(Mode, const PassResult&) {}
  virtual void OnTrainingEnd() {}
};

using Callbacks = std::vector<std::unique_ptr<Callback>>;

// What a callback's settings are checked against. It needs no device.
struct CallbackContext {
  const proto::Document& document;
  const compiler::ModelSummary& summary;
};

// A callback whose settings have been checked, and which only lacks a job to act on.
using CallbackFactory = std::function<std::unique_ptr<Callback>(Job&)>;

// Throws `Error` for a callback that is unsupported or badly set up.
std::vector<CallbackFactory> ReadCallbacks(const CallbackContext& context);

CallbackFactory Read(const lbann_data::Callback::CallbackPrint& settings, const CallbackContext& context);
CallbackFactory Read(const lbann_data::Callback::CallbackTimer& settings, const CallbackContext& context);
CallbackFactory Read(const lbann_data::Callback::CallbackCheckMetric& settings, const CallbackContext& context);
CallbackFactory Read(const lbann_data::Callback::CallbackCheckGradients& settings, const CallbackContext& context);
CallbackFactory Read(const lbann_data::Callback::CallbackStepLearningRate& settings, const CallbackContext& context);

std::unique_ptr<Callback> MakeProgressBar(Job& job, std::ostream& terminal);

// Makes a `Type` from the job and copies of the arguments.
template <class Type>
CallbackFactory FactoryOf(const auto&... arguments) {
  return [=](Job& job) { return std::make_unique<Type>(job, arguments...); };
}

// Reads an `execution_modes` list, where empty means all.
std::set<Mode> ReadModes(const std::string& list, const SourcePosition& position);
// "training", "validation" or "test".
const char* NameOf(Mode mode);

}  // namespace weft::runtime
