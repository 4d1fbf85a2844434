// Writes a table of machines that were watched for different times, and an experiment that tells the worn ones by how
// their vibration grows:
//
//   series series.prototext machines.csv && weft train series.prototext --save_weights=series.safetensors
//   weft predict series.prototext --weights=series.safetensors

#include <weft/weft.h>

#include <exception>
#include <fstream>
#include <iostream>
#include <random>

using namespace weft;

namespace {

void WriteMachines(const std::string& path) {
  std::ofstream table;
  table.exceptions(std::ios::failbit | std::ios::badbit);
  table.open(path);
  table << "machine,vibration,temperature,state\n";
  std::mt19937 generator(1);  // NOLINT(bugprone-random-generator-seed): the same table each time.
  std::normal_distribution<double> noise;
  for (int machine = 0; machine < 400; ++machine) {
    const bool is_worn = machine % 2 == 1;
    const double level = 50 + 3 * noise(generator);
    for (int hour = 0; hour < 8 + machine % 23; ++hour) {
      table << "M" << machine << "," << level + (is_worn ? 0.8 * hour : 0) + noise(generator) << ","
            << 300 + 5 * noise(generator) << "," << (is_worn ? "worn" : "sound") << "\n";
    }
  }
  table.close();
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) {
    std::cerr << "usage: " << argv[0] << " OUTPUT.prototext OUTPUT.csv\n";
    return 2;
  }
  WriteMachines(argv[2]);

  const Graph graph;
  const LstmModule lstm(graph, {.hidden_size = 16});
  const Layer last =
      lstm(Input(graph, DataField::kSamples), {.lengths = Input(graph, DataField::kLengths), .output = "last"});
  const Layer probabilities = Softmax(FullyConnected(last, {.num_neurons = 2}));
  const Layer labels = Input(graph, DataField::kLabels);
  const Model model = {.objective = {CrossEntropy(probabilities, labels)},
                       .metrics = {{CategoricalAccuracy(probabilities, labels), "accuracy", "%"}},
                       .callbacks = {PrintCallback{}},
                       .num_epochs = 20};
  const Reader machines = CsvReader(Mode::kTraining, argv[2], {.label = "state", .series = "machine"},
                                    {.shuffle = true, .validation_fraction = 0.25, .standardize_features = true});
  Export(model, {.mini_batch_size = 20}, Adam{.learn_rate = 0.01}, {machines}).Save(argv[1]);
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
