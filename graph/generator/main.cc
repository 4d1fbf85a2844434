// Generates the option structs and layer builders of the C++ API.
//
//   generate_builders DESCRIPTOR_SET OUTPUT_DIRECTORY
//
// It reads protoc's descriptor set because the descriptors compiled into a program have lost their comments.

#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>

#include <fstream>
#include <iostream>
#include <stdexcept>

#include "graph/generator/emitter.h"
#include "proto/schema/annotations.pb.h"

namespace weft::generator {
namespace {

using Pool = google::protobuf::DescriptorPool;

void LoadSchema(const char* path, Pool& pool) {
  google::protobuf::FileDescriptorSet files;
  std::ifstream stream(path, std::ios::binary);
  if (!files.ParseFromIstream(&stream)) throw std::runtime_error(absl::StrCat("cannot read ", path));
  for (const auto& file : files.file()) {
    if (pool.BuildFile(file) == nullptr) throw std::runtime_error(absl::StrCat("cannot load ", file.name()));
  }
}

const Descriptor& Find(const Pool& pool, const std::string& name) {
  const Descriptor* type = pool.FindMessageTypeByName("lbann_data." + name);
  if (type == nullptr) throw std::runtime_error("the schema has no message " + name);
  return *type;
}

void EmitBuilders(const Pool& pool, Emitter& emitter) {
  // Only the types that weft lowers say how many inputs they take.
  const auto emit = [&](const Descriptor& type, const std::string& name) {
    if (!type.options().HasExtension(lbann_data::inputs)) return;
    emitter.Builder(type, name, type.options().GetExtension(lbann_data::inputs));
  };
  const auto& layers = *Find(pool, "Layer").oneof_decl(0);
  for (int i = 0; i < layers.field_count(); ++i) {
    const std::string name = CamelCase(std::string(layers.field(i)->name()));
    if (name != "Input" && name != "Slice") emit(*layers.field(i)->message_type(), name);  // See weft/layers.h.
  }
  const auto& operators = *Find(pool, "Operator").file();
  for (int i = 0; i < operators.message_type_count(); ++i) {
    const Descriptor& type = *operators.message_type(i);
    const std::string name(absl::StripSuffix(type.name(), "Operator"));
    const bool is_also_a_layer = Find(pool, "Layer").FindNestedTypeByName(name) != nullptr;
    emit(type, is_also_a_layer ? std::string(type.name()) : name);
  }
}

void Generate(const char* descriptor_set, const char* directory) {
  Pool pool;
  LoadSchema(descriptor_set, pool);
  Emitter emitter(directory);

  const auto& common = *pool.FindFileByName("proto/schema/common.proto");
  for (int i = 0; i < common.enum_type_count(); ++i) emitter.Enum(*common.enum_type(i));
  emitter.Struct(Find(pool, "ParallelStrategy"), "ParallelStrategy");
  emitter.FinishHeader("common", {});

  const std::vector<std::string> choice_includes = {"weft/choice.h", "weft/generated/common.h"};
  emitter.Choice(Find(pool, "Initializer"), "", /*may_be_empty=*/true);
  emitter.FinishHeader("initializers", choice_includes);
  emitter.Choice(Find(pool, "Optimizer"), "", /*may_be_empty=*/true);
  emitter.FinishHeader("optimizers", choice_includes);
  emitter.Choice(Find(pool, "Callback"), "Callback", /*may_be_empty=*/false);
  emitter.FinishHeader("callbacks", choice_includes);
  emitter.Choice(Find(pool, "Transform"), "Transform", /*may_be_empty=*/false);
  emitter.Struct(Find(pool, "Reader"), "ReaderOptions");
  emitter.FinishHeader("readers", choice_includes);

  EmitBuilders(pool, emitter);
  emitter.FinishHeader("layers", {"weft/layer.h"});
  emitter.FinishSources();
}

}  // namespace
}  // namespace weft::generator

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "usage: generate_builders DESCRIPTOR_SET OUTPUT_DIRECTORY\n";
    return 2;
  }
  try {
    weft::generator::Generate(argv[1], argv[2]);
  } catch (const std::exception& error) {
    std::cerr << "generate_builders: " << error.what() << "\n";
    return 1;
  }
}
