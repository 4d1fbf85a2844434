// A Fourier neural operator learns where Burgers' equation takes any initial state, on a grid of 64 points, and then
// predicts on one of 128. Given a file name, it also writes a few solutions there, for bench/plot_examples.py.
//
//   build/bin/fno [solutions.csv]

#include <weft/weft.h>

#include <cmath>
#include <exception>
#include <fstream>
#include <iostream>
#include <numbers>
#include <random>

using namespace weft;

namespace {

constexpr int64_t kCoarse = 64, kFine = 128, kBatch = 16, kTrainingSamples = 512, kTestSamples = 64;
constexpr double kPi = std::numbers::pi;

// Samples of u(x, 0) and u(x, kTime), for u_t + u u_x = kViscosity u_xx on a circle of length 1.
struct Solutions {
  static constexpr double kViscosity = 0.01, kTime = 0.5;

  int64_t points;
  std::vector<float> initial{}, final{};

  DataDims dims() const { return {.samples = {{1, points}}, .responses = {{1, points}}}; }
};

// The Cole-Hopf transform turns the equation into the heat equation, which this kernel solves.
struct HeatKernel {
  std::vector<double> values = std::vector<double>(kFine), slopes = values;

  HeatKernel() {
    for (int64_t offset = -2 * kFine; offset < 2 * kFine; ++offset) {
      const double distance = static_cast<double>(offset) / kFine;
      const double value = std::exp(-distance * distance / (4 * Solutions::kViscosity * Solutions::kTime));
      values[(offset + 2 * kFine) % kFine] += value;
      slopes[(offset + 2 * kFine) % kFine] += value * distance / Solutions::kTime;
    }
  }
};

// Each initial state is a sum of random waves. One seed gives the same states on both grids.
Solutions Solve(int64_t count, int64_t points, unsigned seed) {
  constexpr int kWaves = 6;
  const HeatKernel kernel;
  std::mt19937 generator(seed);
  std::uniform_real_distribution<double> uniform(0, 1);
  Solutions solutions = {points};
  for (int64_t sample = 0; sample < count; ++sample) {
    std::vector<double> state(kFine), heat(kFine, 1);
    for (int k = 1; k <= kWaves; ++k) {
      const double amplitude = 0.6 * uniform(generator) / k, phase = 2 * kPi * uniform(generator);
      for (int i = 0; i < kFine; ++i) {
        const double angle = 2 * kPi * k * i / kFine + phase;
        state[i] += amplitude * std::cos(angle);
        heat[i] *= std::exp(-amplitude * std::sin(angle) / (2 * kPi * k) / (2 * Solutions::kViscosity));
      }
    }
    for (int64_t i = 0; i < kFine; i += kFine / points) {
      double value = 0, slope = 0;
      for (int64_t j = 0; j < kFine; ++j) {
        value += heat[j] * kernel.values[(i - j + kFine) % kFine];
        slope += heat[j] * kernel.slopes[(i - j + kFine) % kFine];
      }
      solutions.initial.push_back(static_cast<float>(state[i]));
      solutions.final.push_back(static_cast<float>(slope / value));
    }
  }
  return solutions;
}

Layer FourierNeuralOperator(Layer x) {
  x = Convolution(x, {.out_channels = 16, .kernel_size = {1}});
  for (int depth = 0; depth < 4; ++depth) {
    const FourierBlock block(x.graph(), {.out_channels = 16, .modes = {16}, .activation = Silu});
    x = block(x);
  }
  return Convolution(x, {.out_channels = 1, .kernel_size = {1}});
}

WeightsSet Fit(const Experiment& experiment, const Solutions& data) {
  constexpr int kSteps = 3000;
  Session session(experiment, data.dims());
  for (int step = 0; step < kSteps; ++step) {
    const int64_t first = step * kBatch % kTrainingSamples * data.points, size = kBatch * data.points;
    session.set_learning_rate(0.005 * (1 + std::cos(kPi * step / kSteps)));
    session.Step(Mode::kTraining, {.size = kBatch,
                                   .samples = std::span(data.initial).subspan(first, size),
                                   .responses = std::span(data.final).subspan(first, size)});
  }
  return session.all_weights();
}

std::vector<float> Predict(const Experiment& experiment, const WeightsSet& weights, const Solutions& data) {
  Predictor predictor(experiment, weights, {.prediction = {.data = data.dims()}, .max_batch_size = kTestSamples});
  std::vector<float> predicted(data.final.size());
  predictor.Predict({.batch_size = kTestSamples, .samples = data.initial}, {predicted});
  return predicted;
}

double RelativeError(const std::vector<float>& predicted, const std::vector<float>& exact) {
  double error = 0, size = 0;
  for (size_t i = 0; i < exact.size(); ++i) {
    error += std::pow(predicted[i] - exact[i], 2);
    size += std::pow(exact[i], 2);
  }
  return std::sqrt(error / size);
}

void Save(const char* path, const Solutions& data, const std::vector<float>& predicted) {
  std::ofstream file;
  file.exceptions(std::ios::failbit | std::ios::badbit);
  file.open(path);
  file << "sample,x,initial,final,predicted\n";
  for (int64_t i = 0; i < 3 * data.points; ++i) {
    file << i / data.points << "," << static_cast<double>(i % data.points) / static_cast<double>(data.points) << ","
         << data.initial[i] << "," << data.final[i] << "," << predicted[i] << "\n";
  }
  file.close();
}

}  // namespace

int main(int argc, char** argv) try {
  const Graph graph;
  const Layer prediction = FourierNeuralOperator(Input(graph, DataField::kSamples));
  const Layer loss = MeanSquaredError(prediction, Input(graph, DataField::kResponses));
  const Experiment experiment = Export({.objective = {loss}}, {}, Adam{});
  const WeightsSet weights = Fit(experiment, Solve(kTrainingSamples, kCoarse, /*seed=*/1));

  for (const int64_t points : {kCoarse, kFine}) {
    const Solutions test = Solve(kTestSamples, points, /*seed=*/2);
    const std::vector<float> predicted = Predict(experiment, weights, test);
    std::cout << "relative error on " << points << " points: " << RelativeError(predicted, test.final) << "\n";
    if (argc > 1 && points == kFine) Save(argv[1], test, predicted);
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
