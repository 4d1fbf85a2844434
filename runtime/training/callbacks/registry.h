#pragma once

#include "runtime/training/callback_context.h"

// All the callbacks that there are.
namespace weft::runtime {

struct CheckedCallbacks {
  std::vector<std::pair<std::string, CallbackFactory>> factories;  // Each with its name in a checkpoint.
  std::vector<std::string> messages;                               // Warnings and notices.
  bool has_progress_bar = false, has_summaries = false, has_tournaments = false;
};

// Needs no device. Throws `Error` for a callback that is unsupported or badly set up.
CheckedCallbacks ReadCallbacks(const proto::Document& document, const compiler::ModelSummary& summary,
                               const Workload& workload, const std::string& trainer_name = "trainer0", int trainer = 0);

// Logs the loss of all ranks whenever periodic averaging has brought them together.
std::unique_ptr<Callback> MakeAveragingLog(Job& job);

// Logs the residuals of the layers that are parallel in time after each pass, and warns of a missed tolerance.
std::unique_ptr<Callback> MakeConvergenceLog(Job& job);

// Prints K-FAC's factors, or their norms, whenever a step has updated them.
std::unique_ptr<Callback> MakeKfacLog(Job& job);

// Calls the model's Python metrics after each step; null if it has none.
std::unique_ptr<Callback> MakePythonMetrics(Job& job);
// Throws `Error` unless their modules load, and have their functions.
void CheckPythonMetrics(const Experiment& experiment);

// Writes the result of each pass to the model's summary directory.
std::unique_ptr<Callback> MakePassSummaries(Job& job);

// What a terminal shows if the experiment has no progress_bar.
std::unique_ptr<Callback> MakeTerminalBar(Job& job, std::ostream& terminal);

using CallbackReader = CallbackFactory (*)(const proto::Message& settings, const CallbackContext& context);
bool RegisterCallback(const char* message_name, CallbackReader reader) noexcept;

}  // namespace weft::runtime

// Defines the function that checks the `settings`, a message Callback<Type>, against the `context`, and returns a
// factory. A null one is for a callback that has nothing to do outside the compiled step: WEFT_CALLBACK(Timer) { ... }
#define WEFT_CALLBACK(Type)                                                                                   \
  static CallbackFactory Read##Type##Settings(const Settings::Callback##Type& settings,                       \
                                              const CallbackContext& context);                                \
  [[maybe_unused]] const bool k##Type##IsRegistered =                                                         \
      RegisterCallback("Callback" #Type, [](const proto::Message& settings, const CallbackContext& context) { \
        return Read##Type##Settings(static_cast<const Settings::Callback##Type&>(settings), context);         \
      });                                                                                                     \
  CallbackFactory Read##Type##Settings([[maybe_unused]] const Settings::Callback##Type& settings,             \
                                       [[maybe_unused]] const CallbackContext& context)
