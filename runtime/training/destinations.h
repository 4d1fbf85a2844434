#pragma once

#include <filesystem>
#include <vector>

#include "proto/experiment_parts.h"
#include "weft/error.h"

// Finding out before the work whether its results can be kept. Each function throws `Error`, and creates nothing.
namespace weft::runtime {

struct Destination {
  std::filesystem::path path;  // Empty if there is none.
  SourcePosition position;     // Of the flag or the field that names it.
};

// The folder exists and can be written, or can be made.
void CheckFolder(const Destination& folder);

// A file that the experiment reads, at any depth of the folder; empty if there is none.
std::filesystem::path InputInside(const std::filesystem::path& folder, const proto::Document& document);
// Throws if the folder, whose files the run replaces, holds an input.
void RefuseInputInside(const Destination& folder, const proto::Document& document);

// Each file can be written, and is neither another of them, nor one of `inputs`, nor a file that the experiment reads.
void CheckFiles(const std::vector<Destination>& files, const proto::Document& document,
                std::vector<std::filesystem::path> inputs = {});

}  // namespace weft::runtime
