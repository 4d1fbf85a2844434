#pragma once

#include <fstream>
#include <optional>

#include "runtime/formats/image.h"
#include "runtime/training/job.h"

namespace weft::runtime {

// What a trainer writes to the model's summary directory: events for TensorBoard, and metrics.jsonl. All ranks make the
// same calls, and only the first one's have an effect. A failure is a warning: a full disk should not end the training.
class SummaryFiles {
 public:
  // Those of the job, which the first call opens. Throws `Error` if it cannot.
  static SummaryFiles& Of(Job& job);
  explicit SummaryFiles(Job& job);

  // Sets aside what earlier runs wrote after this step (everything, if there is no step), so that each step appears
  // once.
  void GoOnFrom(std::optional<int64_t> step);

  void AddScalar(const std::string& tag, int64_t step, double value);
  void AddHistogram(const std::string& tag, int64_t step, std::span<const double> values);
  void AddImage(const std::string& tag, int64_t step, const Image& image);
  // Writes a pass's scalars for TensorBoard, and its line of metrics.jsonl.
  void AddPass(Mode mode, int64_t epochs, int64_t step, const PassResult& result);

 private:
  void Append(std::ofstream& file, const std::string& content);

  Job& job_;
  std::filesystem::path directory_;
  std::ofstream events_, lines_;
  std::vector<std::string> passes_of_first_step_;  // Lines that a restart may repeat; see `Essence`.
};

}  // namespace weft::runtime
