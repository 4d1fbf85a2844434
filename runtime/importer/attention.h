#pragma once

#include "runtime/importer/value.h"

// The compiler fuses product, scale, one added mask, softmax and product. These bring exporters' other ways of masking
// into that form.
namespace weft::importer {

Value Softmax(const Value& x, int axis);

// PyTorch's `where(isnan(shares), 0, shares)`, by which a query that may see no key gets no shares. Nothing unless
// `shares` are those of attention.
std::optional<Value> WithoutDeadRows(const Value& shares);

struct RowsKept {
  Value shares, is_live;
};

// Takes apart what `WithoutDeadRows` made, so that the factor can follow the product with the values.
std::optional<RowsKept> AsRowsKept(const Value& x);

}  // namespace weft::importer
