#pragma once

#include <google/protobuf/descriptor.h>

#include <filesystem>
#include <map>
#include <string>
#include <utility>
#include <vector>

namespace weft::generator {

using Descriptor = google::protobuf::Descriptor;
using EnumDescriptor = google::protobuf::EnumDescriptor;
using Field = google::protobuf::FieldDescriptor;

// "max_pool" and "MAX_POOL" give "MaxPool".
std::string CamelCase(const std::string& name);

// Turns messages of the schema into C++. Public declarations go to the current header, preceded by any type that they
// need and that has not been emitted yet. Their definitions gather in one source file.
class Emitter {
 public:
  // Files are written below `root`, which is to be on the include path.
  explicit Emitter(std::filesystem::path root) : root_(std::move(root)) {}

  // Both return the C++ name, and emit a type only once.
  std::string Enum(const EnumDescriptor& type);
  std::string Struct(const Descriptor& type, const std::string& name);
  // For a message that is one `oneof`: a struct per member, named after it with `suffix`, and a class that converts
  // from each. If `may_be_empty`, the class also has a default constructor.
  void Choice(const Descriptor& type, const std::string& suffix, bool may_be_empty);
  // The builder `name` of a layer or operator with this many inputs, and its options.
  void Builder(const Descriptor& type, const std::string& name, int inputs);

  // Writes what was emitted since the last call as weft/generated/`name`.h.
  void FinishHeader(const std::string& name, const std::vector<std::string>& includes);
  // Writes graph/generated/writers.h and graph/generated/builders.cc.
  void FinishSources();
  void WriteFile(const std::string& path, const std::string& content) const;

 private:
  std::string TypeOf(const Field& field);
  std::string Members(const Descriptor& type);

  std::filesystem::path root_;
  std::map<const void*, std::string> names_;  // Of the types emitted so far, by descriptor.
  std::string header_, header_includes_, writer_declarations_, writers_, definitions_;
};

}  // namespace weft::generator
