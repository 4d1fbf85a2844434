#pragma once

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

  // The next samples' values of each output.
  void Write(int64_t count, const std::vector<std::vector<double>>& values);
  void Finish();

 private:
  void WriteCsvHeader();

  std::string path_, temporary_;
  const std::vector<Predictor::Output>& outputs_;
  const Dataset& dataset_;
  bool is_npy_, has_names_, has_doubles_;
  std::ofstream file_;
  std::ostream& out_;
  int64_t written_ = 0;
};

}  // namespace weft::runtime
