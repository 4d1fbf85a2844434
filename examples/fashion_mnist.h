#pragma once

#include <weft/weft.h>

#include <exception>
#include <filesystem>
#include <iostream>

// The `main` of an example that classifies Fashion-MNIST: writes an experiment that trains `network`, which maps an
// image of dims [1, 28, 28] to 10 probabilities.
inline int WriteFashionMnistExperiment(int argc, char** argv, weft::Layer (*network)(weft::Layer)) try {
  using namespace weft;
  if (argc != 2 && argc != 3) {
    std::cerr << "usage: " << argv[0] << " OUTPUT.prototext [DATA_DIR]\n";
    return 2;
  }
  const std::filesystem::path data = argc == 3 ? argv[2] : "/usr/share/datasets/fashion-mnist";

  const Graph graph;
  const Layer images = Input(graph, DataField::kSamples, {.dims = {1, 28, 28}, .name = "images"});
  const Layer labels = Input(graph, DataField::kLabels, {.dims = {10}, .name = "labels"});
  const Layer probabilities = network(images);
  const Model model = {
      .objective = {CrossEntropy(probabilities, labels)},
      .metrics = {{CategoricalAccuracy(probabilities, labels), "accuracy", "%"}},
      .callbacks = {PrintCallback{}, TimerCallback{}},
      .num_epochs = 5,
  };

  const Transform scale = ScaleTransform{.scale = 1.0 / 255};
  const std::vector<Reader> readers = {
      MnistReader(Mode::kTraining, data, "train-images-idx3-ubyte.gz", "train-labels-idx1-ubyte.gz",
                  {.shuffle = true, .transforms = {scale}}),
      MnistReader(Mode::kTest, data, "t10k-images-idx3-ubyte.gz", "t10k-labels-idx1-ubyte.gz", {.transforms = {scale}}),
  };
  Export(model, {.mini_batch_size = 128}, Adam{.learn_rate = 0.002}, readers).Save(argv[1]);
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
