// Writes an experiment in which a small transformer classifies Fashion-MNIST images from their patches:
//
//   transformer transformer.prototext && weft train transformer.prototext

#include <weft/weft.h>

#include "fashion_mnist.h"

using namespace weft;

namespace {

constexpr int64_t kPatchSide = 7, kPatches = 16, kWidth = 64, kHeads = 4, kBlocks = 2;

Layer Normalize(Layer x) { return LayerNorm(x, {.scale = true, .bias = true, .start_dim = -1}); }

Layer Dense(Layer x, int64_t size) { return ChannelwiseFullyConnected(x, {.output_channel_dims = {size}}); }

// [1, 28, 28] gives [kPatches, kWidth]: a vector for each patch, plus a trained one for its position.
Layer EmbedPatches(Layer image) {
  const Layer patches =
      Convolution(image, {.out_channels = kWidth, .kernel_size = {kPatchSide}, .stride = {kPatchSide}});
  const Weights positions(image.graph(),
                          {.initializer = NormalInitializer{.standard_deviation = 0.1}, .name = "positions"});
  return Permute(Reshape(patches, {.dims = {kWidth, kPatches}}), {.axes = {1, 0}}) +
         WeightsLayer(image.graph(), {.dims = {kPatches, kWidth}, .weights = {positions}});
}

Layer EncoderBlock(Layer x) {
  const MultiheadAttention attend(x.graph(),
                                  {.embed_dim = kWidth, .num_heads = kHeads, .self_attention = true, .dropout = 0.1});
  x = x + attend(Normalize(x));
  return x + Dense(Gelu(Dense(Normalize(x), 2 * kWidth)), kWidth);
}

Layer Transformer(Layer image) {
  Layer x = EmbedPatches(image);
  for (int64_t block = 0; block < kBlocks; ++block) x = EncoderBlock(x);
  const Layer mean_of_patches = MultidimReduction(Normalize(x), {.axes = {0}}) / kPatches;
  return Softmax(FullyConnected(mean_of_patches, {.num_neurons = 10}));
}

}  // namespace

int main(int argc, char** argv) { return WriteFashionMnistExperiment(argc, argv, Transformer); }
