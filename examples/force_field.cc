// Learns the energy of a cluster of atoms from the forces on them, and then moves the cluster by the learned forces.
//
//   build/bin/force_field [FILE.csv]

#include <weft/weft.h>

#include <cmath>
#include <fstream>
#include <iostream>
#include <numeric>
#include <random>

using namespace weft;

namespace {

constexpr int64_t kAtoms = 8, kCoordinates = 3 * kAtoms;
using Vector = std::vector<float>;

// The law to be learned: a Morse potential between each two atoms. Returns the energy.
float TrueForces(const Vector& positions, Vector& forces) {
  constexpr float kStiffness = 2;
  float energy = 0;
  forces.assign(kCoordinates, 0);
  for (int64_t a = 0; a < kCoordinates; a += 3) {
    for (int64_t b = 0; b < a; b += 3) {
      const auto offset = [&](int axis) { return positions[a + axis] - positions[b + axis]; };
      const float distance = std::hypot(offset(0), offset(1), offset(2)), decay = std::exp(kStiffness * (1 - distance));
      energy += decay * (decay - 2);
      for (int axis = 0; axis < 3; ++axis) {
        const float push = 2 * kStiffness * decay * (decay - 1) * offset(axis) / distance;
        forces[a + axis] += push;
        forces[b + axis] -= push;
      }
    }
  }
  return energy;
}

// Atoms of mass 1, which start near the corners of a cube.
struct Cluster {
  Vector positions = Vector(kCoordinates), velocities = positions, forces = positions;
  float potential = 0;

  explicit Cluster(unsigned seed) {
    std::mt19937 generator(seed);
    std::uniform_real_distribution<float> jitter(-0.1F, 0.1F);
    for (int64_t i = 0; i < kCoordinates; ++i)
      positions[i] = 0.9F * static_cast<float>(i / 3 >> i % 3 & 1) + jitter(generator);
  }

  float Kinetic() const {
    return std::inner_product(velocities.begin(), velocities.end(), velocities.begin(), 0.0F) / 2;
  }

  // Velocity Verlet.
  void Advance(float time_step, const auto& law) {
    for (int64_t i = 0; i < kCoordinates; ++i) positions[i] += time_step * (velocities[i] += time_step / 2 * forces[i]);
    potential = law(positions, forces);
    for (int64_t i = 0; i < kCoordinates; ++i) velocities[i] += time_step / 2 * forces[i];
  }
};

// The energy depends only on distances, so turning or moving the cluster cannot change it.
Experiment ForceField() {
  const Graph graph;
  const Layer positions = Input(graph, DataField::kSamples, {.dims = {kAtoms, 3}});
  const auto of_pairs = [&](const std::vector<int64_t>& dims) {
    return Tessellate(Reshape(positions, {.dims = dims}), {.dims = {kAtoms, kAtoms, 3}});
  };
  const Layer squares = MultidimReduction(Square(of_pairs({kAtoms, 1, 3}) - of_pairs({1, kAtoms, 3})), {.axes = {2}});
  Layer pairs = Reshape(4 * Exp(-squares), {.dims = {-1, 1}});
  for (int depth = 0; depth < 2; ++depth) pairs = Silu(ChannelwiseFullyConnected(pairs, {.output_channel_dims = {16}}));
  const Layer energy = Reduction(ChannelwiseFullyConnected(pairs, {.output_channel_dims = {1}}), {.name = "energy"});
  const Layer forces = Negative(Gradient(energy, positions), {.name = "forces"});
  return Export({.objective = {MeanSquaredError(forces, Input(graph, DataField::kResponses))}}, {}, Adam{});
}

Predictor Learn() {
  constexpr int kSteps = 3000, kBatch = 32;
  const Experiment experiment = ForceField();
  const DataDims data = {.samples = {{kAtoms, 3}}, .responses = {{kAtoms, 3}}};
  Session session(experiment, data);
  std::vector<Cluster> clusters;
  clusters.reserve(kBatch);
  for (unsigned seed = 1; seed <= kBatch; ++seed) clusters.emplace_back(seed);
  for (int step = 0; step < kSteps; ++step) {
    Vector positions, forces;
    for (Cluster& cluster : clusters) {
      cluster.Advance(0.02F, TrueForces);
      positions.insert(positions.end(), cluster.positions.begin(), cluster.positions.end());
      forces.insert(forces.end(), cluster.forces.begin(), cluster.forces.end());
    }
    session.set_learning_rate(0.02 * (kSteps - step) / kSteps);
    session.Step(Mode::kTraining, {.size = kBatch, .samples = positions, .responses = forces});
  }
  return {experiment, session.all_weights(), {.prediction = {.layers = {"energy", "forces"}, .data = data}}};
}

}  // namespace

int main(int argc, char** argv) try {
  constexpr int kSteps = 4000;
  constexpr float kTimeStep = 0.005F;
  Predictor predictor = Learn();
  const auto learned_forces = [&](const Vector& positions, Vector& forces) {
    float energy = 0;
    predictor.Predict({.samples = positions}, {{&energy, 1}, forces});
    return energy;
  };

  Cluster cluster(/*seed=*/0);
  cluster.Advance(0, learned_forces);
  Vector true_forces;
  const float first = cluster.potential, first_true = TrueForces(cluster.positions, true_forces);
  std::ofstream table;
  if (argc > 1) table.open(argv[1]);
  table << "time,kinetic,learned,true\n";
  double errors = 0, squares = 0, drift = 0, hottest = 0;
  for (int step = 1; step <= kSteps; ++step) {
    cluster.Advance(kTimeStep, learned_forces);
    const float kinetic = cluster.Kinetic(), true_potential = TrueForces(cluster.positions, true_forces);
    for (int64_t i = 0; i < kCoordinates; ++i) {
      errors += std::pow(cluster.forces[i] - true_forces[i], 2);
      squares += std::pow(true_forces[i], 2);
    }
    drift = std::max<double>(drift, std::abs(kinetic + cluster.potential - first));
    hottest = std::max<double>(hottest, kinetic);
    table << static_cast<float>(step) * kTimeStep << "," << kinetic << "," << cluster.potential - first << ","
          << true_potential - first_true << "\n";
  }
  std::cout << "relative error of the forces " << std::sqrt(errors / squares) << "\n"
            << "largest change of the total energy, relative to the kinetic " << drift / hottest << "\n";
  if (argc > 1 && !table.flush()) throw Error({argv[1]}, "cannot write the file");
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
