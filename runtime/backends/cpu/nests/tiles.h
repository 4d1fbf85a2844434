#pragma once

#include "runtime/backends/cpu/nests/nest_program.h"

namespace weft::runtime {

// Sets the tilings of a program whose nodes are bound, and how the threads share its tiles.
void ChooseTiles(NestProgram& program);

}  // namespace weft::runtime
