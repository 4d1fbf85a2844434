#pragma once

#include "compiler/preprocessing.h"
#include "weft/experiment.h"

namespace weft::compiler {

// What a model's layers reveal about a field of the data.
struct FieldUse {
  std::vector<int64_t> indices{};  // The entries that pick something, such as an embedding's vector.
  // Where the layers that read it, or that predict it, expect channels or features. Nothing if they disagree.
  std::optional<FloatStep::Along> feature_axis{};
};

struct DataUse {
  FieldUse samples{}, responses{};
};

// Far quicker than finding them.
bool TakesIndices(const Experiment& experiment);

DataUse FindDataUse(const Experiment& experiment, const DataDims& data);

}  // namespace weft::compiler
