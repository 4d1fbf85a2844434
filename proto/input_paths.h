#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "proto/reflection.h"
#include "proto/schema/experiment.pb.h"

namespace weft::proto {

// The files or folders that a load_model names. `dirs` is split at blanks, unless all of it is one path that exists.
std::vector<std::string> PathsOf(const lbann_data::Callback::CallbackLoadModel& settings);

// A field of an experiment that says where an input lies.
struct InputPath {
  const Message* message;
  std::string field;
  std::vector<std::filesystem::path> files{};  // What is read through it. Empty for a pattern or a folder to search.
  bool is_in_filedir = false;                  // It is relative to its reader's data_filedir.
};

std::vector<InputPath> InputPaths(const lbann_data::LbannPB& root);

}  // namespace weft::proto
