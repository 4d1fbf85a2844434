#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "proto/document.h"

namespace weft::runtime::python {

class Interpreter;

// The functions of a model's Python metrics. Those of one module_dir share a process, and so their modules' state.
class MetricFunctions {
 public:
  // Imports the modules, and throws `Error` if that fails. `path` and `rank` are the arguments of every call.
  MetricFunctions(const proto::Document& document, const std::string& path, int rank, uint64_t seed);

  // Calls each function once, with Python's random generators seeded by `seed`. The values are keyed by the metric's
  // place among all of the model's.
  std::map<int, double> Call(uint64_t seed) const;

 private:
  struct Function {
    int place;
    std::shared_ptr<Interpreter> interpreter;
    uint64_t source;  // The interpreter's number for it.
    SourcePosition position;
  };

  std::vector<Function> functions_;
};

}  // namespace weft::runtime::python
