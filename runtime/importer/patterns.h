#pragma once

#include "runtime/importer/network.h"

// Exporters spell out what weft has one layer for. These find it again.
namespace weft::importer {

// If `x` ends a normalization or a dropout's mask, or adds the scale or bias that the layer before it lacks, that
// layer. Otherwise `x`.
const Node* Recognize(const Node* x);

// What a tessellate layer broadcasts, with as many axes as `x`; otherwise `x`.
const Node* Unstretched(const Node* x);

}  // namespace weft::importer
