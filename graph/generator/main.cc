// Generates the option structs and layer builders of the C++ API, and the layer reference of the docs.
//
//   generate_builders DESCRIPTOR_SET OUTPUT_DIRECTORY
//
// It reads protoc's descriptor set because the descriptors compiled into a program have lost their comments.

#include <absl/strings/str_cat.h>
#include <google/protobuf/descriptor.pb.h>

#include <fstream>
#include <iostream>
#include <stdexcept>

#include "graph/generator/emitter.h"
#include "graph/generator/reference.h"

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

void Generate(const char* descriptor_set, const char* directory) {
  Pool pool;
  LoadSchema(descriptor_set, pool);
  Emitter emitter(directory);

  const auto& common = *pool.FindFileByName("proto/schema/common.proto");
  for (int i = 0; i < common.enum_type_count(); ++i) emitter.Enum(*common.enum_type(i));
  emitter.Enum(*pool.FindEnumTypeByName("lbann_data.ShardingStrategy"));
  emitter.Struct(Find(pool, "ParallelStrategy"), "ParallelStrategy");
  emitter.Struct(Find(pool, "Mixing"), "Mixing");
  emitter.FinishHeader("common", {});

  const std::vector<std::string> choice_includes = {"weft/choice.h", "weft/generated/common.h"};
  emitter.Choice(Find(pool, "Initializer"), "", /*may_be_empty=*/true);
  emitter.FinishHeader("initializers", choice_includes);
  emitter.Choice(Find(pool, "Optimizer"), "", /*may_be_empty=*/true);
  emitter.Struct(Find(pool, "WeightsGroup"), "WeightsGroup");
  emitter.FinishHeader("optimizers", choice_includes);
  emitter.Choice(Find(pool, "Callback"), "Callback", /*may_be_empty=*/false);
  emitter.FinishHeader("callbacks", choice_includes);
  emitter.Choice(Find(pool, "Transform"), "Transform", /*may_be_empty=*/false);
  emitter.Struct(Find(pool, "Reader"), "ReaderOptions");
  emitter.Struct(Find(pool, "DataSetMetaData.Schema"), "JagSchema");
  emitter.Struct(Find(pool, "DataSetMetaData.Normalization"), "JagNormalization");
  emitter.Struct(Find(pool, "DataSetMetaData"), "DataSetMetaData");
  emitter.FinishHeader("readers", choice_includes);
  emitter.Struct(Find(pool, "NeighborAveraging"), "NeighborAveraging");
  emitter.Struct(Find(pool, "PeriodicAveraging"), "PeriodicAveraging");
  emitter.FinishHeader("averaging", {"weft/generated/common.h"});
  emitter.Struct(Find(pool, "LBFGS"), "Lbfgs");
  emitter.FinishHeader("lbfgs", {});
  emitter.Struct(Find(pool, "RankMesh"), "RankMesh");
  emitter.FinishHeader("mesh", {});

  const std::vector<LayerType> types = ListLayerTypes(Find(pool, "Layer"), Find(pool, "Operator"));
  for (const LayerType& type : types) {
    if (type.is_generated) emitter.Builder(*type.message, type.builder, type.inputs);
  }
  emitter.FinishHeader("layers", {"weft/layer.h"});
  emitter.FinishSources();
  emitter.WriteFile("docs/layers.md", LayerReference(types));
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
