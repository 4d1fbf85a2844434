// A network on volumes, each of which four ranks share. With more ranks, each four take other samples:
//
//   build/bin/split_volume volume.prototext && mpiexec -n 4 build/bin/weft train volume.prototext

#include <weft/weft.h>

#include <exception>
#include <iostream>

using namespace weft;

int main(int argc, char** argv) try {
  const SyntheticData data = {.num_samples = 8, .dims = {2, 32, 32, 32}, .response_dims = {4}};
  const Graph graph;
  Layer x = Input(graph, DataField::kSamples, {.dims = data.dims});
  for (const int64_t channels : {8, 16, 32}) {
    x = Convolution(x, {.out_channels = channels, .kernel_size = {3}, .padding = {1}});
    x = MaxPool(Relu(x), {.window = {2}, .stride = {2}});
  }
  const Layer loss = MeanSquaredError(FullyConnected(x, {.num_neurons = 4}), Input(graph, DataField::kResponses));

  const Trainer trainer = {.mini_batch_size = 2, .mesh = RankMesh{.depth = 2, .height = 2}};
  Export({.objective = {loss}}, trainer, Sgd{.learn_rate = 1e-4}, {SyntheticReader(Mode::kTraining, data)})
      .Save(argc > 1 ? argv[1] : "volume.prototext");
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
