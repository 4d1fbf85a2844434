#include "tests/simulated_gpu/cudnn_operations.h"

#include <cmath>
#include <limits>

#include "tests/simulated_gpu/hash.h"
#include "tests/simulated_gpu/matrix_product.h"
#include "tests/simulated_gpu/status.h"

namespace weft::simulated_gpu {
namespace {

using OperationInputs = GraphOperation::Inputs;

bool BroadcastsTo(const Dims& small, const Dims& large) {
  return std::ranges::equal(small, large, [](int64_t own, int64_t other) { return own == 1 || own == other; });
}

// With these, a dense array repeats along its axes of size 1. A scalar may have any rank.
Dims BroadcastStrides(const Dims& dims, size_t rank) {
  if (ElementCount(dims) == 1) return Dims(rank);
  Dims strides = RowMajorStrides(dims);
  for (size_t axis = 0; axis < rank; ++axis) strides[axis] = dims[axis] == 1 ? 0 : strides[axis];
  return strides;
}

std::vector<float> Gathered(const std::vector<float>& values, const Dims& dims, const Dims& strides) {
  std::vector<float> result(ElementCount(dims));
  ForEachOffset(dims, strides, [&, next = result.data()](int64_t offset) mutable { *next++ = values[offset]; });
  return result;
}

std::vector<float> BroadcastTo(const DenseArray& array, const Dims& dims) {
  return array.dims == dims ? array.values : Gathered(array.values, dims, BroadcastStrides(array.dims, dims.size()));
}

GraphOperation OperationOn(const Descriptor& operation, std::initializer_list<Descriptor::Name> inputs,
                           Descriptor::Name output) {
  GraphOperation result = {{}, GraphTensor(operation.Part(output)), nullptr};
  for (const Descriptor::Name name : inputs) result.inputs.emplace_back(operation.Part(name));
  return result;
}

GraphOperation Elementwise(const Descriptor& operation, std::initializer_list<Descriptor::Name> inputs) {
  GraphOperation result = OperationOn(operation, inputs, CUDNN_ATTR_OPERATION_POINTWISE_YDESC);
  for (const GraphTensor& input : result.inputs) {
    ExpectOfCaller(ElementCount(input.dims) == 1 || BroadcastsTo(input.dims, result.output.dims),
                   "the shapes of a pointwise operation do not match");
  }
  return result;
}

GraphOperation UnaryOperation(const Descriptor& operation, float (*function)(float)) {
  GraphOperation result = Elementwise(operation, {CUDNN_ATTR_OPERATION_POINTWISE_XDESC});
  result.compute = [function, dims = result.output.dims](OperationInputs inputs) {
    std::vector<float> values = BroadcastTo(*inputs[0], dims);
    std::ranges::transform(values, values.begin(), function);
    return values;
  };
  return result;
}

template <class Function>
void CombineRow(float* left, const float* right, int64_t right_stride, int64_t length) {
  for (int64_t i = 0; i < length; ++i) left[i] = Function()(left[i], right[i * right_stride]);
}

GraphOperation BinaryOperation(const Descriptor& operation,
                               void (*combine_row)(float*, const float*, int64_t, int64_t)) {
  GraphOperation result =
      Elementwise(operation, {CUDNN_ATTR_OPERATION_POINTWISE_XDESC, CUDNN_ATTR_OPERATION_POINTWISE_BDESC});
  result.compute = [combine_row, dims = result.output.dims](OperationInputs inputs) {
    std::vector<float> values = BroadcastTo(*inputs[0], dims);
    const Dims strides = BroadcastStrides(inputs[1]->dims, dims.size());
    Dims rows = dims;
    rows.back() = 1;
    ForEachOffset(rows, strides, [&, row = values.data()](int64_t offset) mutable {
      combine_row(row, &inputs[1]->values[offset], strides.back(), dims.back());
      row += dims.back();
    });
    return values;
  };
  return result;
}

GraphOperation SelectOperation(const Descriptor& operation) {
  GraphOperation result =
      Elementwise(operation, {CUDNN_ATTR_OPERATION_POINTWISE_XDESC, CUDNN_ATTR_OPERATION_POINTWISE_BDESC,
                              CUDNN_ATTR_OPERATION_POINTWISE_TDESC});
  result.compute = [dims = result.output.dims](OperationInputs inputs) {
    std::vector<float> values = BroadcastTo(*inputs[0], dims);
    const std::vector<float> otherwise = BroadcastTo(*inputs[1], dims), condition = BroadcastTo(*inputs[2], dims);
    for (size_t i = 0; i < values.size(); ++i) values[i] = condition[i] != 0 ? values[i] : otherwise[i];
    return values;
  };
  return result;
}

void ExpectPlainRelu(const Descriptor& settings) {
  ExpectOfCaller(settings.Real(CUDNN_ATTR_POINTWISE_RELU_LOWER_CLIP, 0) == 0 &&
                     settings.Real(CUDNN_ATTR_POINTWISE_RELU_LOWER_CLIP_SLOPE, 0) == 0 &&
                     settings.Real(CUDNN_ATTR_POINTWISE_RELU_UPPER_CLIP, HUGE_VAL) >= std::numeric_limits<float>::max(),
                 "a clipped or leaky ReLU is not simulated");
}

GraphOperation ReluGradientOperation(const Descriptor& operation) {
  GraphOperation result =
      OperationOn(operation, {CUDNN_ATTR_OPERATION_POINTWISE_DYDESC, CUDNN_ATTR_OPERATION_POINTWISE_XDESC},
                  CUDNN_ATTR_OPERATION_POINTWISE_DXDESC);
  ExpectOfCaller(result.inputs[0].dims == result.output.dims && result.inputs[1].dims == result.output.dims,
                 "the shapes of an activation's gradient do not match");
  result.compute = [](OperationInputs inputs) {
    std::vector<float> values = inputs[0]->values;
    for (size_t i = 0; i < values.size(); ++i) values[i] = inputs[1]->values[i] > 0 ? values[i] : 0;
    return values;
  };
  return result;
}

GraphOperation IndexOperation(const Descriptor& operation, int64_t axis) {
  GraphOperation result = Elementwise(operation, {});
  const Dims& dims = result.output.dims;
  ExpectOfCaller(axis >= 0 && axis < std::ssize(dims), "an index runs along an axis that does not exist");
  result.compute = [axis, dims](OperationInputs) {
    std::vector<float> indices(dims[axis]);
    for (size_t i = 0; i < indices.size(); ++i) indices[i] = static_cast<float>(i);
    Dims strides(dims.size());
    strides[axis] = 1;
    return Gathered(indices, dims, strides);
  };
  return result;
}

GraphOperation PointwiseOperation(const Descriptor& operation) {
  ExpectOfCaller(operation.Real(CUDNN_ATTR_OPERATION_POINTWISE_ALPHA1, 1) == 1 &&
                     operation.Real(CUDNN_ATTR_OPERATION_POINTWISE_ALPHA2, 1) == 1,
                 "factors on a pointwise operation are not simulated");
  const Descriptor& settings = operation.Part(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR);
  switch (const auto mode = settings.Value<cudnnPointwiseMode_t>(CUDNN_ATTR_POINTWISE_MODE)) {
    case CUDNN_POINTWISE_IDENTITY:
      return UnaryOperation(operation, [](float x) { return x; });
    case CUDNN_POINTWISE_EXP:
      return UnaryOperation(operation, [](float x) { return std::exp(x); });
    case CUDNN_POINTWISE_LOG:
      return UnaryOperation(operation, [](float x) { return std::log(x); });
    case CUDNN_POINTWISE_NEG:
      return UnaryOperation(operation, [](float x) { return -x; });
    case CUDNN_POINTWISE_TANH_FWD:
      return UnaryOperation(operation, [](float x) { return std::tanh(x); });
    case CUDNN_POINTWISE_RELU_FWD:
      ExpectPlainRelu(settings);
      return UnaryOperation(operation, [](float x) { return x < 0 ? 0 : x; });
    case CUDNN_POINTWISE_RELU_BWD:
      ExpectPlainRelu(settings);
      return ReluGradientOperation(operation);
    case CUDNN_POINTWISE_ADD:
      return BinaryOperation(operation, CombineRow<std::plus<>>);
    case CUDNN_POINTWISE_SUB:
      return BinaryOperation(operation, CombineRow<std::minus<>>);
    case CUDNN_POINTWISE_MUL:
      return BinaryOperation(operation, CombineRow<std::multiplies<>>);
    case CUDNN_POINTWISE_DIV:
      return BinaryOperation(operation, CombineRow<std::divides<>>);
    case CUDNN_POINTWISE_CMP_LT:
      return BinaryOperation(operation, CombineRow<std::less<>>);
    case CUDNN_POINTWISE_CMP_GE:
      return BinaryOperation(operation, CombineRow<std::greater_equal<>>);
    case CUDNN_POINTWISE_LOGICAL_AND:
      return BinaryOperation(operation, CombineRow<std::logical_and<>>);
    case CUDNN_POINTWISE_BINARY_SELECT:
      return SelectOperation(operation);
    case CUDNN_POINTWISE_GEN_INDEX:
      return IndexOperation(operation, settings.Value<int64_t>(CUDNN_ATTR_POINTWISE_AXIS));
    default:
      throw CudnnFailure{CUDNN_STATUS_BAD_PARAM, "pointwise mode " + std::to_string(mode) + " is not simulated"};
  }
}

GraphOperation ReductionOperation(const Descriptor& operation) {
  GraphOperation result =
      OperationOn(operation, {CUDNN_ATTR_OPERATION_REDUCTION_XDESC}, CUDNN_ATTR_OPERATION_REDUCTION_YDESC);
  ExpectOfCaller(BroadcastsTo(result.output.dims, result.inputs[0].dims), "the shapes of a reduction do not match");
  const auto mode = operation.Part(CUDNN_ATTR_OPERATION_REDUCTION_DESC).Value<int>(CUDNN_ATTR_REDUCTION_OPERATOR);
  const bool adds = mode == CUDNN_REDUCE_TENSOR_ADD;
  ExpectOfCaller(adds || mode == CUDNN_REDUCE_TENSOR_MAX, "only reductions to a sum or a maximum are simulated");
  result.compute = [adds, dims = result.output.dims](OperationInputs inputs) {
    std::vector<float> values(ElementCount(dims), adds ? 0 : -HUGE_VALF);
    const float* next = inputs[0]->values.data();
    ForEachOffset(inputs[0]->dims, BroadcastStrides(dims, dims.size()), [&](int64_t offset) {
      values[offset] = adds ? values[offset] + *next : std::max(values[offset], *next);
      ++next;
    });
    return values;
  };
  return result;
}

// Attention reshapes only to swap the last two axes.
GraphOperation TransposeOperation(const Descriptor& operation) {
  GraphOperation result =
      OperationOn(operation, {CUDNN_ATTR_OPERATION_RESHAPE_XDESC}, CUDNN_ATTR_OPERATION_RESHAPE_YDESC);
  const GraphTensor &x = result.inputs[0], &y = result.output;
  ExpectOfCaller(
      x.dims.size() == 4 && y.dims == Dims{x.dims[0], x.dims[1], x.dims[3], x.dims[2]} &&
          (x.dims[2] == 1 || x.dims[3] == 1 || (x.strides[2] < x.strides[3]) != (y.strides[2] < y.strides[3])),
      "only a reshape that transposes is simulated");
  Dims strides = RowMajorStrides(x.dims);
  std::swap(strides[2], strides[3]);
  result.compute = [dims = y.dims, strides](OperationInputs inputs) {
    return Gathered(inputs[0]->values, dims, strides);
  };
  return result;
}

// Of [samples, heads, m, k] and [samples, heads, k, n]. Neighboring heads may share a matrix of an operand.
std::vector<float> ProductsOfHeads(const DenseArray& a, const DenseArray& b, const Dims& dims) {
  std::vector<float> values(ElementCount(dims));
  for (int64_t sample = 0; sample < dims[0]; ++sample) {
    for (int64_t head = 0; head < dims[1]; ++head) {
      const auto matrix_of = [&](const DenseArray& operand) {
        const Dims& own = operand.dims;
        const int64_t index = sample % own[0] * own[1] + head / (dims[1] / own[1]);
        return Matrix<float>{&operand.values[index * own[2] * own[3]], own[2], own[3]};
      };
      AddProduct(matrix_of(a), matrix_of(b), &values[(sample * dims[1] + head) * dims[2] * dims[3]], {});
    }
  }
  return values;
}

GraphOperation MatmulOperation(const Descriptor& operation) {
  GraphOperation result = OperationOn(operation, {CUDNN_ATTR_OPERATION_MATMUL_ADESC, CUDNN_ATTR_OPERATION_MATMUL_BDESC},
                                      CUDNN_ATTR_OPERATION_MATMUL_CDESC);
  const Dims a = result.inputs[0].dims, b = result.inputs[1].dims, c = result.output.dims;
  const auto has_heads = [&](const Dims& own) {
    return own.size() == 4 && (own[0] == 1 || own[0] == c[0]) && c[1] % own[1] == 0;
  };
  ExpectOfCaller(c.size() == 4 && has_heads(a) && has_heads(b) && a[2] == c[2] && a[3] == b[2] && b[3] == c[3],
                 "the shapes of a matrix product do not match");

  // cudnn-frontend may pass each sample's sequence length, which it copies into the workspace, though none is padded.
  Dims full_lengths;
  for (const auto& [name, length] : {std::pair(CUDNN_ATTR_OPERATION_MATMUL_GEMM_M_OVERRIDE_DESC, c[2]),
                                     std::pair(CUDNN_ATTR_OPERATION_MATMUL_GEMM_N_OVERRIDE_DESC, c[3]),
                                     std::pair(CUDNN_ATTR_OPERATION_MATMUL_GEMM_K_OVERRIDE_DESC, a[3])}) {
    if (!operation.Has(name)) continue;
    result.inputs.emplace_back(operation.Part(name));
    full_lengths.push_back(length);
  }
  result.compute = [c, full_lengths](OperationInputs inputs) {
    for (size_t i = 0; i < full_lengths.size(); ++i) {
      for (const float length : inputs[2 + i]->values) {
        if (length != static_cast<float>(full_lengths[i]))
          throw DeviceFault{cudaErrorIllegalAddress, "a sequence length of attention is not the full length"};
      }
    }
    return ProductsOfHeads(*inputs[0], *inputs[1], c);
  };
  return result;
}

GraphOperation RandomMaskOperation(const Descriptor& operation) {
  GraphOperation result = OperationOn(operation, {CUDNN_ATTR_OPERATION_RNG_SEED, CUDNN_ATTR_OPERATION_RNG_OFFSET_DESC},
                                      CUDNN_ATTR_OPERATION_RNG_YDESC);
  for (const GraphTensor& input : result.inputs) {
    ExpectOfCaller(input.type == Type::kI64 && ElementCount(input.dims) == 1 && !input.is_virtual,
                   "a seed or an offset is not one 64-bit integer");
  }
  const Descriptor& settings = operation.Part(CUDNN_ATTR_OPERATION_RNG_DESC);
  ExpectOfCaller(settings.Value<int>(CUDNN_ATTR_RNG_DISTRIBUTION) == CUDNN_RNG_DISTRIBUTION_BERNOULLI,
                 "only the Bernoulli distribution is simulated");
  // cudnn-frontend computes this as a double for attention, but as a float for its gradient.
  const auto keep = static_cast<float>(settings.Value<double>(CUDNN_ATTR_RNG_BERNOULLI_DIST_PROBABILITY));
  result.compute = [keep, count = ElementCount(result.output.dims)](OperationInputs inputs) {
    uint64_t state = 0;
    for (const DenseArray* input : inputs) state = Hash(state, *static_cast<const uint64_t*>(input->address));
    std::vector<float> values(count);
    for (int64_t i = 0; i < count; ++i) values[i] = Fraction(Hash(state, i)) < keep ? 1 : 0;
    return values;
  };
  return result;
}

}  // namespace

std::array<GraphOperation, 2> ReadStatistics(const Descriptor& operation) {
  // The guide asks for a math precision of CUDNN_DATA_FLOAT. cudnn-frontend cannot send that: it casts its own
  // enumerator of the input's type, which is numbered differently. NVIDIA's samples do so too, so cuDNN is taken to
  // ignore it.
  ExpectOfCaller(operation.Value<int>(CUDNN_ATTR_OPERATION_GENSTATS_MODE) == CUDNN_GENSTATS_SUM_SQSUM,
                 "statistics are sums and sums of squares");
  const auto sum_of_powers = [&](Descriptor::Name output, int power) {
    GraphOperation result = OperationOn(operation, {CUDNN_ATTR_OPERATION_GENSTATS_XDESC}, output);
    ExpectOfCaller(BroadcastsTo(result.output.dims, result.inputs[0].dims), "the shapes of statistics do not match");
    result.compute = [power, dims = result.output.dims](OperationInputs inputs) {
      std::vector<float> values(ElementCount(dims));
      ForEachOffset(inputs[0]->dims, BroadcastStrides(dims, dims.size()),
                    [&, next = inputs[0]->values.data()](int64_t offset) mutable {
                      values[offset] += power == 1 ? *next : *next * *next;
                      ++next;
                    });
      return values;
    };
    return result;
  };
  return {sum_of_powers(CUDNN_ATTR_OPERATION_GENSTATS_SUMDESC, 1),
          sum_of_powers(CUDNN_ATTR_OPERATION_GENSTATS_SQSUMDESC, 2)};
}

GraphOperation ReadGraphOperation(const Descriptor& operation) {
  switch (operation.type) {
    case CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR:
      return MatmulOperation(operation);
    case CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR:
      return PointwiseOperation(operation);
    case CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR:
      return ReductionOperation(operation);
    case CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR:
      return TransposeOperation(operation);
    case CUDNN_BACKEND_OPERATION_RNG_DESCRIPTOR:
      return RandomMaskOperation(operation);
    default:
      throw CudnnFailure{CUDNN_STATUS_BAD_PARAM,
                         "an operation of type " + std::to_string(operation.type) + " is not simulated in this graph"};
  }
}

}  // namespace weft::simulated_gpu
