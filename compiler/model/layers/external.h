#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "compiler/model/layers/infer_dims.h"
#include "proto/document.h"

// What a C++ program puts in the place of `external` layers.
namespace weft::compiler {

struct ExternalUse {
  const lbann_data::Layer& message;
  std::string name;
  std::vector<KnownTensor> inputs;
  std::vector<std::string> weights;
};

// The layers that stand for one external layer, as a model of their own.
struct ExternalBody {
  proto::Document document;
  // The layers and weights of that model which stand for the external layer's own.
  std::vector<std::string> inputs, weights;
  std::string output;
};

class ExternalDefinition {
 public:
  using Build = std::function<std::unique_ptr<ExternalBody>(const ExternalUse&)>;

  explicit ExternalDefinition(Build build) : build_(std::move(build)) {}

  // Each body is built once and kept: all plans must agree on it, and summaries point into it.
  const ExternalBody& BodyFor(const ExternalUse& use);

 private:
  using Key = std::pair<std::string, std::vector<std::vector<int64_t>>>;  // The layer's name, and its inputs' dims.

  Build build_;
  std::mutex mutex_;
  std::map<Key, std::unique_ptr<ExternalBody>> bodies_;
};

struct ExternalDefinitions {
  std::map<std::string, std::shared_ptr<ExternalDefinition>> by_layer_name;
};

}  // namespace weft::compiler
