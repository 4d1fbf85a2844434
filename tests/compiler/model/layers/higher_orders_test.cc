// The second and third derivatives of every row of the table, in float64, against finite differences of the order
// below.

#include <absl/strings/str_cat.h>

#include "tests/compiler/model/layers/one_layer.h"
#include "tests/support/experiments.h"

namespace weft::testing {
namespace {

enum class Way { kReverse, kForward };

Tensor DirectionOf(const Case& row, size_t input) {
  return {row.inputs[input].dims, RandomValues(input + 7, std::ssize(row.inputs[input].values), 0.5, 1.5)};
}

Case Moved(Case row, double distance) {
  for (size_t i = 0; i < row.inputs.size(); ++i) {
    const Numbers direction = DirectionOf(row, i).values;
    for (size_t j = 0; j < direction.size(); ++j) row.inputs[i].values[j] += distance * direction[j];
  }
  return row;
}

// Returns its name.
std::string AddLayer(Case& row, const std::string& type, const std::vector<std::string>& parents) {
  const std::string name = absl::StrCat("added", row.more_layers.size());
  absl::StrAppend(&row.more_layers, "layer { name: '", name, "' datatype: DOUBLE ", type);
  for (const std::string& parent : parents) absl::StrAppend(&row.more_layers, " parents: '", parent, "'");
  row.more_layers += " }\n";
  return name;
}

// A sine gives a linear layer derivatives of all orders too, and is nowhere flat.
Case WithCurvedObjective(Case row) {
  for (size_t i = 0; i < row.inputs.size(); ++i)
    row.more_layers += LayerLikeInput(absl::StrCat("v", i), row, DirectionOf(row, i));
  row.objective = AddLayer(row, Operator("Sin"), {row.objective});
  return row;
}

// The objective becomes its own slope along the direction.
Case WithSlopeAsObjective(Case row, Way way) {
  std::vector<std::string> slopes;
  for (size_t i = 0; i < row.inputs.size(); ++i) {
    const std::string x = absl::StrCat("x", i), v = absl::StrCat("v", i);
    const std::string terms = way == Way::kForward
                                  ? AddLayer(row, "directional_derivative {}", {row.objective, x, v})
                                  : AddLayer(row, "hadamard {}", {AddLayer(row, "gradient {}", {row.objective, x}), v});
    slopes.push_back(AddLayer(row, "reduction {}", {terms}));
  }
  row.objective = AddLayer(row, "sum {}", slopes);
  return row;
}

Numbers GradientsOf(const Case& row, Device device) {
  Numbers all;
  for (const Numbers& some : OneLayer(row, device, Width::kDouble).Run().gradients)
    all.insert(all.end(), some.begin(), some.end());
  return all;
}

void ExpectNextOrderToMatch(const Case& row, std::initializer_list<Device> devices) {
  constexpr double kStep = 1e-6;
  const auto at = [&](int steps) { return GradientsOf(Moved(row, steps * kStep), Device::kReference); };
  // Of fourth order, since the sine of a reciprocal curves too much for two points.
  const Numbers far_ahead = at(2), ahead = at(1), behind = at(-1), far_behind = at(-2);
  Numbers slopes(ahead.size());
  double largest = 0;
  for (size_t i = 0; i < slopes.size(); ++i) {
    slopes[i] = (8 * (ahead[i] - behind[i]) - (far_ahead[i] - far_behind[i])) / (12 * kStep);
    largest = std::max(largest, std::abs(ahead[i]));
  }
  for (const Device device : devices) {
    for (const Way way : {Way::kReverse, Way::kForward}) {
      // The differences' rounding error grows with what is differenced.
      EXPECT_THAT(GradientsOf(WithSlopeAsObjective(row, way), device), ArrayNearAtScale(slopes, 1e-6, 1e-2 * largest))
          << device << (way == Way::kForward ? ", forward" : ", reverse");
    }
  }
}

TEST(Layers, HaveDerivativesOfHigherOrders) {
  constexpr double kOffTheKinks = 0.0123;
  std::vector<std::string> refused;
  for (Case row : ir::Joined(LayerCases(), OperatorCases())) {
    if (row.inputs.empty() || row.gradients == kFlat) continue;
    SCOPED_TRACE(row.name);
    row = WithCurvedObjective(row.gradients ? Moved(row, kOffTheKinks) : row);
    const std::string error = ErrorOf([&] {
      ExpectNextOrderToMatch(row, {Device::kReference, Device::kCpu});
      ExpectNextOrderToMatch(WithSlopeAsObjective(row, Way::kReverse), {Device::kReference});
    });
    if (error != "no error") refused.push_back(row.name + ": " + error);
  }
  EXPECT_THAT(refused, ::testing::Each(::testing::ContainsRegex("cannot be taken through .*(overlapping|in time)")));
}

}  // namespace
}  // namespace weft::testing
