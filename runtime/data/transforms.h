#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "runtime/data/reader.h"

namespace weft::runtime {

// Changes one sample in place. Labels and responses are never transformed.
using Transform = std::function<void(std::span<float> sample)>;

std::vector<Transform> MakeTransforms(const ReaderSpec& spec);

// `source`, with `transforms` applied in order to each sample as it is read.
std::unique_ptr<Dataset> WithTransforms(std::unique_ptr<Dataset> source, std::vector<Transform> transforms);

}  // namespace weft::runtime
