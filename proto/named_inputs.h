#pragma once

#include <vector>

#include "proto/document.h"
#include "weft/data.h"

namespace weft::proto {

// The parts of the model's input layer; none if it declares none. Throws `Error` if they cannot describe samples.
std::vector<NamedInput> NamedInputsOf(const Document& document);

void AddPart(const NamedInput& input, lbann_data::Layer::Input& layer);

// Those of a single input, or else one axis with the entries of all.
std::vector<int64_t> SampleDimsOf(const std::vector<NamedInput>& inputs);

// Whether the dims are those, but for axes of size 1.
bool FitsDims(const std::vector<int64_t>& dims, const std::vector<int64_t>& wanted);

// As in `"ids" [128], "mask" [128]`.
std::string DescribeInputs(const std::vector<NamedInput>& inputs);

}  // namespace weft::proto
