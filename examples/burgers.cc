// A physics-informed network for Burgers' equation, u_t + u u_x = nu u_xx, with u = -sin(pi x) at t = 0 and u = 0 at
// x = -1 and 1. It learns from the equation alone, and is then compared with the exact solution.
//
//   build/bin/burgers [ITERATIONS [FILE.csv]]

#include <weft/weft.h>

#include <array>
#include <cmath>
#include <fstream>
#include <iostream>
#include <numbers>

using namespace weft;

namespace {

using std::numbers::pi;
constexpr double kViscosity = 0.01 / pi;

Experiment Pinn(int64_t iterations) {
  const Graph graph;
  // A steep front will form at x = 0. The reader draws (s, t) evenly, and x = s |s| gathers the points near it.
  const std::vector<Layer> drawn = Slice(Input(graph, DataField::kSamples, {.dims = {2}}), {.slice_points = {0, 1, 2}});
  const Layer x = drawn[0] * Abs(drawn[0]), point = Concatenation({x, drawn[1]});

  Layer u = point;
  for (int depth = 0; depth < 6; ++depth) u = Tanh(FullyConnected(u, {.num_neurons = 16}));
  u = FullyConnected(u, {.num_neurons = 1, .name = "u"});
  const std::vector<Layer> slopes = Slice(Gradient(u, point), {.slice_points = {0, 1, 2}});
  const Layer residual = slopes[1] + u * slopes[0] - kViscosity * Laplacian(u, point, {.entries = {0}});

  // The labels tell where a point lies: inside, at x = -1, at x = 1 or at t = 0.
  const std::vector<Layer> at = Slice(Input(graph, DataField::kLabels), {.slice_points = {0, 1, 2, 3, 4}});
  const Layer loss = at[0] * Abs(x) * Square(residual) + (at[1] + at[2]) * Square(u) + at[3] * Square(u + Sin(pi * x));
  const PointsInBox box = {.lower = {-1, 0}, .upper = {1, 1}, .interior = 3584, .faces = {128, 128, 256, 0}};

  return Export({.objective = {loss},
                 .callbacks = {PrintCallback{.epoch_interval = 10}},
                 .num_epochs = 500,
                 .datatype = DataType::kDouble},
                {.mini_batch_size = 4096, .lbfgs = Lbfgs{.max_iterations = iterations}}, Adam{.learn_rate = 0.003},
                {PointsReader(Mode::kTraining, box)});
}

// The Cole-Hopf transform gives u as a ratio of two integrals, here by the trapezoidal rule.
double Exact(double x, double t) {
  constexpr int kNodes = 600;
  constexpr double kReach = 12;
  double weighted = 0, total = 0;
  for (int node = -kNodes; node <= kNodes; ++node) {
    const double z = kReach * node / kNodes, y = x - std::sqrt(4 * kViscosity * t) * z;
    const double weight = std::exp(-std::cos(pi * y) / (2 * pi * kViscosity) - z * z);
    weighted -= std::sin(pi * y) * weight;
    total += weight;
  }
  return weighted / total;
}

}  // namespace

int main(int argc, char** argv) try {
  constexpr int64_t kPlaces = 256, kTimes = 101;
  const Experiment experiment = Pinn(argc > 1 ? std::stoll(argv[1]) : 8000);
  const TrainingResult trained = Train(experiment);

  Predictor predictor(experiment, trained.weights_set(), {.prediction = {.layers = {"u"}, .in_double = true}});
  std::ofstream table;
  if (argc > 2) table.open(argv[2]);
  table << "x,t,predicted,exact\n";
  double errors = 0, squares = 0;
  for (int64_t time = 0; time < kTimes; ++time) {
    const double t = static_cast<double>(time) / (kTimes - 1);
    for (int64_t place = 0; place < kPlaces; ++place) {
      const double x = std::lerp(-1.0, 1.0, static_cast<double>(place) / (kPlaces - 1)), exact = Exact(x, t);
      const std::array sample = {std::copysign(std::sqrt(std::abs(x)), x), t};
      double predicted = 0;
      predictor.PredictInDouble({1, sample}, {{&predicted, 1}});
      errors += std::pow(predicted - exact, 2);
      squares += exact * exact;
      table << x << "," << t << "," << predicted << "," << exact << "\n";
    }
  }
  std::cout << "relative L2 error " << std::sqrt(errors / squares) << "\n";
  if (argc > 2 && !table.flush()) throw Error({argv[2]}, "cannot write the file");
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
