#pragma once

#include <absl/functional/function_ref.h>

#include <filesystem>
#include <functional>
#include <istream>
#include <map>

#include "compiler/ir/type.h"
#include "weft/error.h"
#include "weft/session.h"

// The safetensors format: a header's length in 64 bits, the header as JSON, and the tensors' bytes.
namespace weft::runtime {

// A tensor whose values are fetched when it is written, so that one at a time is in memory.
struct TensorSource {
  std::string name;
  ir::Type type;
  std::function<std::vector<double>()> values;
};

// Hands the file's content to `write`, piece by piece. The order in which it fetches depends on the types and names
// alone. For `preprocessing`, see `WeightsSet`.
void WriteSafetensors(std::vector<TensorSource> tensors, absl::FunctionRef<void(std::string_view)> write,
                      const std::string& preprocessing = "");

class SafetensorsFile {
 public:
  // Reads and checks the header. Throws `Error`, as does `Read`.
  explicit SafetensorsFile(const std::filesystem::path& path);
  // `name` stands for the file in messages.
  SafetensorsFile(std::string content, std::string name);

  // Nothing if there is none of this name.
  std::optional<Tensor> Read(const std::string& name);
  // A tensor of a type that weft cannot read comes without values.
  WeightsSet ReadAll();
  const std::string& preprocessing() const { return preprocessing_; }

 private:
  struct Entry {
    std::string dtype;
    std::vector<int64_t> dims;
    int64_t begin, end;  // Byte offsets in the file.
  };

  void ReadHeader();
  Tensor Read(const std::string& name, const Entry& entry);
  std::string ReadBytes(int64_t begin, int64_t end);
  Error Fault(const std::string& predicate) const;

  std::string name_, preprocessing_;
  std::unique_ptr<std::istream> file_;
  std::map<std::string, Entry> entries_;
};

}  // namespace weft::runtime
