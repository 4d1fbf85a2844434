#pragma once

#include <numbers>
#include <optional>
#include <string>
#include <vector>

#include "tests/support/backends.h"
#include "weft/session.h"

// The table of layers and operators. A new type needs a row here, or a test fails.
namespace weft::testing {

using Numbers = std::vector<double>;

// Expected values are worked out by hand, or come from NumPy, SciPy or PyTorch. A tensor has the dims of one sample,
// and the values of one or more. Weights are in `value_initializer`'s order.
struct Case {
  std::string name, layer;
  std::vector<Tensor> inputs;
  Tensor want;
  // By default the gradients are checked against finite differences. At a kink, or where a layer stops them, these are
  // the gradients of the output's sum: for each input, then for each weights object. Those left out are zero.
  std::optional<Arrays> gradients{};
  Arrays weights{};
  Mode mode = Mode::kTest;
  std::string more_layers{};
  bool depends_on_type = false;  // Otherwise it also runs as DOUBLE.
  std::string objective = "weighted";
};

inline const std::optional<Arrays> kByDifferences = std::nullopt, kFlat = Arrays{};

inline Tensor Vec(Numbers values) { return {{std::ssize(values)}, std::move(values)}; }

inline constexpr double kLn2 = std::numbers::ln2, kLn3 = 1.0986122886681098;
inline const Tensor kA = Vec({1, -2}), kB = Vec({4, 8});

std::vector<Case> LayerCases();
std::vector<Case> OperatorCases();

}  // namespace weft::testing
