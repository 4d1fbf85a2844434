// Writes an experiment that trains LeNet on Fashion-MNIST:
//
//   lenet lenet.prototext && weft train lenet.prototext

#include <weft/weft.h>

#include "fashion_mnist.h"

using namespace weft;

namespace {

Layer LeNet(Layer x) {  // x is [1, 28, 28]; the batch axis is implicit.
  x = Relu(Convolution(x, {.out_channels = 6, .kernel_size = {5, 5}}));
  x = MaxPool(x, {.window = {2, 2}});
  x = Relu(Convolution(x, {.out_channels = 16, .kernel_size = {5, 5}}));
  x = MaxPool(x, {.window = {2, 2}});
  x = Relu(FullyConnected(x, {.num_neurons = 120}));
  x = Relu(FullyConnected(x, {.num_neurons = 84}));
  return Softmax(FullyConnected(x, {.num_neurons = 10}));
}

}  // namespace

int main(int argc, char** argv) { return WriteFashionMnistExperiment(argc, argv, LeNet); }
