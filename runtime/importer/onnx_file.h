#pragma once

#include <onnx/onnx_pb.h>

#include <filesystem>
#include <map>

#include "runtime/importer/value.h"
#include "weft/error.h"

namespace weft::importer {

struct StoredTensor {
  std::string name;  // Empty for a mere constant.
  Dims dims;
  Type type;
  std::shared_ptr<const Numbers> numbers;
  Role role = Role::kFixed;
  bool is_transposed = false;  // The graph reads the transpose of this matrix.
};

// By the names under which the graph reads them.
using Initializers = std::map<std::string, StoredTensor>;

class OnnxFile {
 public:
  // Throws `Error` unless the bytes are a model. External data is looked for beside `path`.
  OnnxFile(const std::string& bytes, std::filesystem::path path);

  const std::filesystem::path& path() const { return path_; }
  const onnx::ModelProto& model() const { return model_; }
  onnx::GraphProto& graph() { return *model_.mutable_graph(); }

  // Refuses a tensor that is damaged, or of a type that weft lacks.
  StoredTensor Read(const onnx::TensorProto& tensor) const;
  // Those of the main graph, whose bytes it gives up. Throws `Error`.
  Initializers TakeInitializers();

 private:
  std::string ExternalBytes(const onnx::TensorProto& tensor, int64_t size) const;

  std::filesystem::path path_;
  onnx::ModelProto model_;
};

// The packaged ONNX library is older than many files. These read the fields that it does not know, by their numbers.
std::vector<std::string> NewerField(const proto::Message& message, int number);
std::string Metadata(const onnx::NodeProto& node, const std::string& key);
std::string Metadata(const onnx::GraphProto& graph, const std::string& key);

}  // namespace weft::importer
