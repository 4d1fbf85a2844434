// Writes an experiment that trains a ResNet of 14 layers on Fashion-MNIST:
//
//   resnet resnet.prototext && weft train resnet.prototext

#include <weft/weft.h>

#include "fashion_mnist.h"

using namespace weft;

namespace {

Layer NormalizedConvolution(Layer x, int64_t channels, int64_t size, int64_t stride = 1) {
  // The normalization has a bias of its own.
  x = Convolution(
      x,
      {.out_channels = channels, .kernel_size = {size}, .stride = {stride}, .padding = {size / 2}, .has_bias = false});
  return BatchNormalization(x);
}

Layer ResidualBlock(Layer x, int64_t channels, int64_t stride) {
  const Layer change = NormalizedConvolution(Relu(NormalizedConvolution(x, channels, 3, stride)), channels, 3);
  const Layer shortcut = x.dims() == change.dims() ? x : NormalizedConvolution(x, channels, 1, stride);
  return Relu(shortcut + change);
}

Layer ResNet(Layer x) {  // x is [1, 28, 28].
  x = Relu(NormalizedConvolution(x, 16, 3));
  for (const int64_t channels : {16, 32, 64}) {
    x = ResidualBlock(x, channels, channels == 16 ? 1 : 2);
    x = ResidualBlock(x, channels, 1);
  }
  return Softmax(FullyConnected(ChannelwiseMean(x), {.num_neurons = 10}));
}

}  // namespace

int main(int argc, char** argv) { return WriteFashionMnistExperiment(argc, argv, ResNet); }
