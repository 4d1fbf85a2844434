#pragma once

namespace weft::runtime {

// Starts the program anew with a short spin count, unless the user has chosen how OpenMP's threads wait. By default
// GCC's runtime spins for milliseconds, which is ruinous where cores are shared, and it reads its settings before
// `main`.
void RestartWithShortSpinning(char* const* arguments);

}  // namespace weft::runtime
