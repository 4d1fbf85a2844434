#pragma once

#include "weft/import.h"

namespace weft::importer {

// `ImportOnnx` for the content of a file.
ImportedModel ImportBytes(std::string bytes, const std::filesystem::path& path, const ImportOptions& options);

}  // namespace weft::importer
