#pragma once

#include <absl/functional/function_ref.h>

#include <fstream>

#include "base/dims.h"
#include "runtime/data/data.h"
#include "weft/predictor.h"

namespace weft::runtime {

// Writes predictions as they come: one output as .npy, or any as CSV. A file appears only when it is complete.
class PredictionsFile {
 public:
  // An empty path is standard output.
  PredictionsFile(std::string path, const std::vector<Predictor::Output>& outputs, const Dataset& dataset,
                  bool has_doubles);
  PredictionsFile(const PredictionsFile&) = delete;
  PredictionsFile& operator=(const PredictionsFile&) = delete;
  ~PredictionsFile();

  // Has `fill` put the next samples' values into a buffer for each output.
  template <class Number>
  void Write(int64_t count, absl::FunctionRef<void(const std::vector<std::span<Number>>&)> fill) {
    std::vector<std::vector<Number>> buffers;
    buffers.reserve(outputs_.size());
    for (const Predictor::Output& output : outputs_) buffers.emplace_back(count * *CheckedProduct(output.dims));
    fill({buffers.begin(), buffers.end()});
    std::vector<std::vector<double>> values;
    values.reserve(buffers.size());
    for (const std::vector<Number>& buffer : buffers) values.emplace_back(buffer.begin(), buffer.end());
    WriteValues(count, values);
  }
  void Finish();

 private:
  void WriteCsvHeader();
  void WriteValues(int64_t count, const std::vector<std::vector<double>>& values);

  std::string path_, temporary_;
  const std::vector<Predictor::Output>& outputs_;
  const Dataset& dataset_;
  bool is_npy_, has_names_, has_doubles_;
  std::ofstream file_;
  std::ostream& out_;
  int64_t written_ = 0;
};

}  // namespace weft::runtime
