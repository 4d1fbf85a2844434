#pragma once

#include "runtime/data/reader.h"

namespace weft::runtime {

// The matches of the reader's data_file_pattern in its data_filedir, sorted. Throws `Error` if there are none.
std::vector<std::string> FilesMatching(const ReaderSpec& spec);

}  // namespace weft::runtime
