#pragma once

#include <absl/functional/function_ref.h>

#include "proto/document.h"
#include "weft/experiment.h"
#include "weft/tournaments.h"

// Copies parts of one trainer's experiment into another's. Readers, callbacks and trainer settings are never copied.
namespace weft::runtime {

// Learning rates are not compiled in, so a difference in them alone needs no other experiment.
enum class Rates { kIgnore, kCount };

// Each of these returns `own` itself if nothing would differ.

Experiment Edited(const Experiment& own, absl::FunctionRef<void(lbann_data::LbannPB&)> edit,
                  Rates rates = Rates::kIgnore);
// With the other's layers, weights, objective, metrics and optimizers.
Experiment WithModelOf(const Experiment& own, const Experiment& other, Rates rates = Rates::kIgnore);
// With the other's optimizers for these weights, or for all if none is named.
Experiment WithOptimizersOf(const Experiment& own, const Experiment& other, const std::vector<std::string>& weights);

struct Mutant {
  Experiment experiment;
  std::string description;  // Empty if it has no layer that could change.
};

// The choices depend on `key` alone.
Mutant Mutate(const Experiment& experiment, Mutation mutation, uint64_t key);

}  // namespace weft::runtime
