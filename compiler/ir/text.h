#pragma once

#include <string>

#include "compiler/ir/function.h"

// The text form, for dumps and tests:
//
//   %0 = parameter : f32[B,4]
//   %1 %2 = split %0 axis=1 sizes=[1,3] : f32[B,1] f32[B,3]
//   %3 = tanh %2 : f32[B,3]@sharded
//   return %3
namespace weft::ir {

std::string ToText(const Function& function);
// The attributes alone, each after a space.
std::string ToText(const Attributes& attributes);
// Throws `InternalError` on malformed text: users never write it.
Function ParseFunction(const std::string& text);

std::string_view NameOf(Reduction kind);
// The shortest text that reads back as `number`.
std::string NumberText(double number);

}  // namespace weft::ir
