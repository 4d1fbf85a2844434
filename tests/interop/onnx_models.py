"""Small ONNX models, written as PyTorch's exporters write theirs."""

import numpy as np
import onnx
import onnx.parser
from onnx import numpy_helper

STEPS, WIDTH, WORDS = 5, 8, 11

# Attention with a mask that is looked up by (sample, position), shapes that are computed, a layer normalization that is
# spelled out, and a last matrix that is the embedding's transpose.
ENCODER = """
(int64[batch, steps] ids, int64[batch, steps] mask) => (float[batch, steps, 11] scores, float[batch, 8] first)
<int64 zero = {0}, int64 one = {1}, int64[1] last = {-1}, int64[3] column = {1, 2, 3},
 int64[2] heads = {2, 4}, float lowest = {-1e38}, float nothing = {0}, float root = {2},
 float epsilon = {1e-5}> {
  dims = Shape(ids)
  count = Gather(dims, zero)
  steps = Gather(dims, one)
  samples = Range(zero, count, one)
  starts = Mul(samples, steps)
  rows = Unsqueeze(starts, column)
  places = Range(zero, steps, one)
  positions = Add(rows, places)
  flat = Reshape(mask, last)
  picked = Gather(flat, positions)
  sees = Cast<to = 9>(picked)
  blocked = Div(lowest, nothing)
  bias = Where(sees, nothing, blocked)

  x = Gather("words.weight", ids)
  product = MatMul(x, "onnx::MatMul_7")
  mixed = Add("qkv.bias", product)
  q, k, v = Split<axis = 2>(mixed)
  by_head = Concat<axis = 0>(dims, heads)
  q4 = Reshape(q, by_head)
  k4 = Reshape(k, by_head)
  v4 = Reshape(v, by_head)
  qt = Transpose<perm = [0, 2, 1, 3]>(q4)
  kt = Transpose<perm = [0, 2, 3, 1]>(k4)
  vt = Transpose<perm = [0, 2, 1, 3]>(v4)
  raw = MatMul(qt, kt)
  scaled = Div(raw, root)
  masked = Add(scaled, bias)
  soft = Softmax<axis = -1>(masked)
  is_nan = IsNaN(soft)
  shares = Where(is_nan, nothing, soft)
  mix = MatMul(shares, vt)
  back = Transpose<perm = [0, 2, 1, 3]>(mix)
  whole = Concat<axis = 0>(dims, last)
  joined = Reshape(back, whole)
  sum = Add(x, joined)

  mean = ReduceMean<axes = [-1]>(sum)
  centred = Sub(sum, mean)
  square = Pow(centred, root)
  variance = ReduceMean<axes = [-1]>(square)
  shifted = Add(variance, epsilon)
  deviation = Sqrt(shifted)
  normal = Div(centred, deviation)
  stretched = Mul(normal, "norm.weight")
  y = Add(stretched, "norm.bias")
  scores = MatMul(y, "onnx::MatMul_9")
  first = Gather<axis = 1>(y, zero)
}"""


def model_of(text, tensors=None, producer="pytorch"):
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17, "custom": 1]> graph {text}')
    model.producer_name = producer
    for tensor in model.graph.initializer:
        model.graph.node.insert(0, onnx.helper.make_node("Constant", [], [tensor.name], value=tensor))
    del model.graph.initializer[:]
    model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in (tensors or {}).items())
    return model


def random_tensors(**dims):
    random = np.random.default_rng(0)
    return {name.replace("__", "."): random.normal(0, 0.5, each).astype("f4") for name, each in dims.items()}


def encoder_parameters():
    return random_tensors(
        words__weight=(WORDS, WIDTH), qkv__weight=(24, WIDTH), qkv__bias=24, norm__weight=WIDTH, norm__bias=WIDTH
    )


def encoder(parameters):
    tensors = dict(parameters)
    tensors |= {"onnx::MatMul_7": tensors.pop("qkv.weight").T, "onnx::MatMul_9": tensors["words.weight"].T}
    return model_of(ENCODER, tensors)


def encoder_inputs(count=4):
    """The last sample may see nothing."""
    mask = np.arange(STEPS) < np.linspace(STEPS, 0, count)[:, None]
    return {"ids": np.random.default_rng(1).integers(-WORDS, WORDS, (count, STEPS)), "mask": mask.astype("i8")}
