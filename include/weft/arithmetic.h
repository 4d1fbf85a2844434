#pragma once

#include <source_location>
#include <utility>

#include "weft/layer.h"

namespace weft {

/// A layer in an expression. An operator can have no default argument, so this conversion records the caller's line.
struct Operand {
  Operand(Layer layer, std::source_location at = std::source_location::current()) : layer(std::move(layer)), at(at) {}

  Layer layer;
  std::source_location at;
};

/// Entry-wise arithmetic. Two layers must have the same dims: nothing broadcasts.
Layer operator+(Operand a, Operand b);
Layer operator-(Operand a, Operand b);
Layer operator*(Operand a, Operand b);
Layer operator/(Operand a, Operand b);
Layer operator-(Operand x);

Layer operator+(Operand x, double constant);
Layer operator-(Operand x, double constant);
Layer operator*(Operand x, double constant);
Layer operator/(Operand x, double constant);

Layer operator+(double constant, Operand x);
Layer operator-(double constant, Operand x);
Layer operator*(double constant, Operand x);
Layer operator/(double constant, Operand x);

}  // namespace weft
