// Writes an experiment in which a GRU reads Fashion-MNIST images row by row, and the ranks split the rows:
//
//   parallel_in_time time.prototext && mpiexec -n 2 weft train time.prototext

#include <weft/weft.h>

#include "fashion_mnist.h"

using namespace weft;

namespace {

Layer ReadRows(Layer image) {
  const ParallelInTime solver = {
      .max_levels = 3, .max_iters = 2, .cfactor = {2}, .fine_nrelax = 1, .nrelax = {1}, .abs_tol = 0};
  const GruModule gru(image.graph(), {.hidden_size = 64, .parallel_in_time = solver, .name = "gru"});
  const Layer last = gru(Reshape(image, {.dims = {28, 28}}), {.output = "last"});
  return Softmax(FullyConnected(last, {.num_neurons = 10}));
}

}  // namespace

int main(int argc, char** argv) { return WriteFashionMnistExperiment(argc, argv, ReadRows); }
