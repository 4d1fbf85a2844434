// Writes an experiment that puts a new classifier on one value of an ONNX model, and fine-tunes both:
//
//   fine_tune tuning.prototext bert.onnx pooler_output train.npz 2
//   weft train tuning.prototext --save_weights=tuned.safetensors
//
// train.npz has an array for each input of the model, and "labels" with numbers below that of the classes.

#include <weft/weft.h>

#include <exception>
#include <iostream>
#include <string>

using namespace weft;

int main(int argc, char** argv) try {
  if (argc != 6) {
    std::cerr << "usage: fine_tune EXPERIMENT MODEL.onnx VALUE DATA.npz CLASSES\n";
    return 2;
  }
  const int64_t classes = std::stoi(argv[5]);
  const ImportedModel network = ImportOnnx(argv[2], {.outputs = {argv[3]}});
  network.weights.Save("pretrained.safetensors");
  const Graph graph;
  const Layer features = network(NamedInputs(graph, network.inputs))[0];
  const Layer shares = Softmax(FullyConnected(features, {.num_neurons = classes}));
  const Model model = {.objective = {CrossEntropy(shares, Input(graph, DataField::kLabels))},
                       .callbacks = {LoadModelCallback{.dirs = "pretrained.safetensors"}, PrintCallback{}},
                       .num_epochs = 3};
  const Reader examples =
      NpzReader(Mode::kTraining, argv[4], {.shuffle = true, .num_labels = classes, .disable_responses = true});
  Export(model, {.mini_batch_size = 32}, Adam{.learn_rate = 2e-5}, {examples}).Save(argv[1]);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
