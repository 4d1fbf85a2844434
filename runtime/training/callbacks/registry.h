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

// Writes the result of each pass to the model's summary directory.
std::unique_ptr<Callback> MakePassSummaries(Job& job);

// What a terminal shows if the experiment has no progress_bar.
std::unique_ptr<Callback> MakeTerminalBar(Job& job, std::ostream& terminal);

// Each checks the settings. A null factory is a callback that has nothing to do outside the compiled step.
CallbackFactory Read(const Settings::CallbackCheckNaN&, const CallbackContext&);
CallbackFactory Read(const Settings::CallbackCheckMetric&, const CallbackContext&);
CallbackFactory Read(const Settings::CallbackCheckGradients&, const CallbackContext&);

CallbackFactory Read(const Settings::CallbackPrint&, const CallbackContext&);
CallbackFactory Read(const Settings::CallbackTimer&, const CallbackContext&);
CallbackFactory Read(const Settings::CallbackGPUMemoryUsage&, const CallbackContext&);
CallbackFactory Read(const Settings::CallbackPrintModelDescription&, const CallbackContext&);
CallbackFactory Read(const Settings::CallbackProgressBar&, const CallbackContext&);

CallbackFactory Read(const Settings::CallbackDumpOutputs&, const CallbackContext&);
CallbackFactory Read(const Settings::CallbackDumpWeights&, const CallbackContext&);
CallbackFactory Read(const Settings::CallbackDumpGradients&, const CallbackContext&);
CallbackFactory Read(const Settings::CallbackSaveImages&, const CallbackContext&);

CallbackFactory Read(const Settings::CallbackSummary&, const CallbackContext&);
CallbackFactory Read(const Settings::CallbackSummarizeImages&, const CallbackContext&);
CallbackFactory Read(const Settings::CallbackExportOnnx&, const CallbackContext&);
CallbackFactory Read(const Settings::CallbackDumpModelGraph&, const CallbackContext&);

CallbackFactory Read(const Settings::CallbackSaveModel&, const CallbackContext&);
CallbackFactory Read(const Settings::CallbackLoadModel&, const CallbackContext&);
CallbackFactory Read(const Settings::CallbackSaveTopKModels&, const CallbackContext&);

CallbackFactory Read(const Settings::CallbackConfusionMatrix&, const CallbackContext&);
CallbackFactory Read(const Settings::CallbackEarlyStopping&, const CallbackContext&);
CallbackFactory Read(const Settings::CallbackEvaluateProgress&, const CallbackContext&);

CallbackFactory Read(const Settings::CallbackStepLearningRate&, const CallbackContext&);
CallbackFactory Read(const Settings::CallbackSetLearningRate&, const CallbackContext&);
CallbackFactory Read(const Settings::CallbackDropFixedLearningRate&, const CallbackContext&);
CallbackFactory Read(const Settings::CallbackLinearGrowthLearningRate&, const CallbackContext&);
CallbackFactory Read(const Settings::CallbackAdaptiveLearningRate&, const CallbackContext&);
CallbackFactory Read(const Settings::CallbackPolyLearningRate&, const CallbackContext&);
CallbackFactory Read(const Settings::CallbackCosineDecayLearningRate&, const CallbackContext&);
CallbackFactory Read(const Settings::CallbackOptimizerwiseAdaptiveLearningRate&, const CallbackContext&);
CallbackFactory Read(const Settings::CallbackStepMinibatch&, const CallbackContext&);
CallbackFactory Read(const Settings::CallbackMinibatchSchedule&, const CallbackContext&);

CallbackFactory Read(const Settings::CallbackSetWeightsValue&, const CallbackContext&);
CallbackFactory Read(const Settings::CallbackReplaceWeights&, const CallbackContext&);
CallbackFactory Read(const Settings::CallbackComputeModelSize&, const CallbackContext&);

CallbackFactory Read(const Settings::CallbackPerturbLearningRate&, const CallbackContext&);
CallbackFactory Read(const Settings::CallbackPerturbAdam&, const CallbackContext&);
CallbackFactory Read(const Settings::CallbackPerturbDropout&, const CallbackContext&);
CallbackFactory Read(const Settings::CallbackPerturbWeights&, const CallbackContext&);
CallbackFactory Read(const Settings::CallbackMixup&, const CallbackContext&);

}  // namespace weft::runtime
