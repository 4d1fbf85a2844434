#pragma once

#include "runtime/backends/backend.h"
#include "weft/data.h"

// Between a variable as a whole and what one rank stores of it. A variable that is not sharded is its own part.
namespace weft::runtime {

// The entries that this rank holds.
Block OwnBlock(const Variable& variable, const compiler::Mesh& mesh);
std::vector<double> TakeOwn(const Block& own, std::span<const double> whole);
// This rank's shard of the variable, as the backend stores it.
Variable PartOf(const Variable& variable, const compiler::Mesh& mesh);

// Collective. The whole of a sharded variable, from each rank's part.
std::vector<double> GatherParts(const Variable& variable, std::span<const double> part, const compiler::Mesh& mesh,
                                const Communicator& ranks);

}  // namespace weft::runtime
