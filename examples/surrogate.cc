// A simulation that trains a surrogate of its costly law as it runs, and then calls that instead:
//
//   mpiexec -n 4 build/bin/surrogate

#include <mpi.h>
#include <weft/weft.h>

#include <chrono>
#include <cmath>
#include <exception>
#include <iostream>
#include <random>

using namespace weft;

namespace {

float Stress(float strain, float heat) { return std::tanh(2 * strain) * std::exp(-heat); }

Experiment SurrogateModel() {
  const Graph graph;
  Layer x = Input(graph, DataField::kSamples);
  for (int depth = 0; depth < 2; ++depth) x = Tanh(FullyConnected(x, {.num_neurons = 32}));
  const Layer stress = FullyConnected(x, {.num_neurons = 1});
  return Export({.objective = {MeanSquaredError(stress, Input(graph, DataField::kResponses))}}, {},
                Adam{.learn_rate = 0.003});
}

void Simulate(int rank) {
  constexpr int kTimeSteps = 200, kTrainingSteps = 5, kCalls = 10'000;
  const Experiment experiment = SurrogateModel();
  const DataDims data = {.samples = {{2}}, .responses = {{1}}};
  Session session(experiment, data, {.comm = MpiComm(MPI_COMM_WORLD), .threads = 1});
  Predictor surrogate(experiment, session.all_weights(), {.prediction = {.data = data}, .threads = 1});

  std::mt19937 generator(rank);
  std::uniform_real_distribution<float> uniform(0, 1);
  for (int time = 0; time < kTimeSteps; ++time) {
    // How many cells a rank has changes as they move, and may be 0.
    const int64_t cells = int64_t{32} * ((rank + time) % 3);
    std::vector<float> states, stresses;
    for (int64_t cell = 0; cell < cells; ++cell) {
      states.insert(states.end(), {uniform(generator), uniform(generator)});
      stresses.push_back(Stress(states[2 * cell], states[2 * cell + 1]));
    }
    for (int step = 0; step < kTrainingSteps; ++step)
      session.StepOnOwn(Mode::kTraining, {.count = cells, .samples = states, .responses = stresses});
  }
  surrogate.set_weights(session.all_weights());

  std::vector<float> states(size_t{2} * kCalls), stresses(kCalls);
  for (float& value : states) value = uniform(generator);
  const auto start = std::chrono::steady_clock::now();
  for (size_t call = 0; call < kCalls; ++call)
    surrogate.Predict({.samples = {&states[2 * call], 2}}, {{&stresses[call], 1}});
  const std::chrono::duration<double, std::micro> taken = std::chrono::steady_clock::now() - start;
  double squares = 0;
  for (size_t call = 0; call < kCalls; ++call)
    squares += std::pow(stresses[call] - Stress(states[2 * call], states[2 * call + 1]), 2);
  if (rank == 0)
    std::cout << "error " << std::sqrt(squares / kCalls) << ", " << taken.count() / kCalls << " us per call\n";
}

}  // namespace

int main(int argc, char** argv) {
  int provided = 0, rank = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  try {
    Simulate(rank);
  } catch (const std::exception& error) {
    std::cerr << error.what() << "\n";
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
  MPI_Finalize();
}
