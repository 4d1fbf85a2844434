#pragma once

#include "compiler/plan/task.h"

// From one rank's function to a plan, in the order in which they run.
namespace weft::compiler {

// Gives each value of the program a place in `buffers`. Producers write straight into their slice of a concatenation
// or a stack, and operands are copied only where a library cannot take their strides.
std::vector<Task> Bufferize(const Program& program, const Target& target, std::vector<Buffer>& buffers);

// Fuses tasks, packs neighbouring independent nests into one launch, and links the steps by their dependences.
// Collectives are chained in program order, which is the same on every rank.
std::vector<Step> Schedule(std::vector<Task> tasks, const Target& target, std::vector<Buffer>& buffers);

void SortAndDeduplicate(std::vector<int>& list);

// Drops temporaries between their uses, and repeats the steps that wrote them, until about `arena_bytes` are enough or
// nothing more can be dropped.
void Rematerialize(Plan& plan, int64_t arena_bytes);

// Gives a GPU's step a second implementation: a nest with products gets cuBLASLt and a plain nest, and a convolution
// with few channels gets a direct kernel.
void AddAlternatives(std::vector<Step>& steps, std::vector<Buffer>& buffers);

// Makes a `Chain` of each library call outside loops that can do some of a neighbouring kernel's work as an epilogue.
void AddEpilogues(std::vector<Step>& steps, const Target& target, std::vector<Buffer>& buffers);

// Places the arena's buffers. A buffer takes over the bytes of dead ones, or of one that its nest reads last, and its
// writers then wait for their users.
// Until the arena reaches `slack_bytes` it grows instead, which keeps independent steps free to overlap.
void AllocateArena(Plan& plan, int64_t slack_bytes);

}  // namespace weft::compiler
