#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "weft/error.h"

// The YAML files of hdf5_data_reader, which mirror the inside of a sample's group. See docs/sample-lists.md.
namespace weft::runtime {

// The value of a key of `metadata`, which has been checked for that key.
struct Directive {
  SourcePosition position;
  std::string word{};
  std::vector<double> numbers{};
};

struct SchemaLeaf {
  std::string path;
  SourcePosition position;
  std::map<std::string, std::shared_ptr<const Directive>> metadata;  // With what it inherits.

  // Null if it has none.
  const Directive* Find(const std::string& key) const {
    return metadata.contains(key) ? metadata.at(key).get() : nullptr;
  }
};

// In the order of the file.
std::vector<SchemaLeaf> ReadSchema(const std::filesystem::path& path, const SourcePosition& named_at);

// The leaves of `data` that are, or lie below, those of `experiment`, whose metadata overrides theirs.
std::vector<SchemaLeaf> SelectLeaves(std::vector<SchemaLeaf> data, const std::vector<SchemaLeaf>& experiment);

}  // namespace weft::runtime
