#pragma once

#include "runtime/training/output_files.h"

namespace weft::runtime {

// Collective. Writes the job's weights as safetensors, with what a prediction needs to know of its data.
void WriteWeightsFile(Job& job, const OutputFiles& files, const std::string& rest);

}  // namespace weft::runtime
