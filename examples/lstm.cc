// Writes an experiment in which an LSTM reads Fashion-MNIST images row by row:
//
//   lstm lstm.prototext && weft train lstm.prototext

#include <weft/weft.h>

#include "fashion_mnist.h"

using namespace weft;

namespace {

Layer ReadRows(Layer image) {
  constexpr int64_t kSide = 28;
  SliceOptions rows;
  for (int64_t row = 0; row <= kSide; ++row) rows.slice_points.push_back(row * kSide);

  const LstmCell cell(image.graph(), {.size = 128, .name = "lstm"});  // Owns the weights that all steps share.
  LstmState state = cell.ZeroState();
  for (const Layer& row : Slice(Reshape(image, {.dims = {kSide * kSide}}), rows)) state = cell(row, state);
  return Softmax(FullyConnected(state.output, {.num_neurons = 10}));
}

}  // namespace

int main(int argc, char** argv) { return WriteFashionMnistExperiment(argc, argv, ReadRows); }
