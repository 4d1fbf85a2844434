#pragma once

#include "compiler/ir/instruction.h"
#include "runtime/backends/cpu/kernels/operation.h"
#include "runtime/backends/cpu/kernels/parallel_contraction.h"

// The ways to convolve. Which one is taken depends only on the shapes, the vectors' width and the number of threads.
// Each adds up just the products of the definition. Winograd's method would save half of them, but lets neighbouring
// pixels into a result: an exact zero then becomes noise that opens a ReLU, and a masked NaN spreads.
namespace weft::runtime {

// y = convolution(x, kernel), of which the opcode says what is wanted.
struct ConvolutionProblem {
  ir::Opcode opcode;
  ir::ConvolutionAttr attr;
  compiler::View x, kernel, y;

  bool IsToInput() const { return opcode == ir::Opcode::kConvolutionToInput; }
  bool IsToKernel() const { return opcode == ir::Opcode::kConvolutionToKernel; }
  int last_axis() const { return x.rank() - 1; }
  // The channels of one group.
  int64_t inputs() const { return kernel.dims[1]; }
  int64_t outputs() const { return kernel.dims[0] / attr.groups; }
  int64_t taps() const { return ir::ElementCount(ir::Pick(kernel.dims, ir::AxisRange(2, kernel.rank()))); }
};

template <class T = std::byte>
struct ConvolutionTensors {
  T *x, *kernel, *y;
};
using Convolver = std::function<void(const ConvolutionTensors<>& tensors)>;

template <class T, class Method>
struct TypedConvolver {
  Method method;

  void operator()(const ConvolutionTensors<>& at) const {
    method({reinterpret_cast<T*>(at.x), reinterpret_cast<T*>(at.kernel), reinterpret_cast<T*>(at.y)});
  }
};

// Makes a `Method<float>` or a `Method<double>` from the problem and the further arguments.
template <template <class> class Method, class... Arguments>
Convolver MakeConvolver(const ConvolutionProblem& problem, const Arguments&... arguments) {
  return WithFloatType(problem.x.dtype == ir::DType::kF64,
                       [&]<class T>(T) -> Convolver { return TypedConvolver<T, Method<T>>{{problem, arguments...}}; });
}

// For any problem: as contractions that read each window where it lies.
Convolver PrepareDirect(const ConvolutionProblem& problem, ScratchSpace scratch);
// The same, with one copy of all that needs a border.
Convolver PrepareDirectAtOnce(const ConvolutionProblem& problem, ScratchSpace scratch);
// The one contraction of a problem whose x includes its padding. It gives y, unless the kernel is wanted.
Contraction AsContraction(const ConvolutionProblem& problem, bool groups_samples = false);

// Each of these is empty where it does not apply, or would be no faster.
// For one input channel in each of several groups.
Convolver PrepareDepthwise(const ConvolutionProblem& problem, ScratchSpace scratch);
// For the gradient of an x whose channels do not fill a vector.
Convolver PrepareScattered(const ConvolutionProblem& problem, ScratchSpace scratch);
// For a y whose channels do not fill a vector.
Convolver PrepareFolded(const ConvolutionProblem& problem, ScratchSpace scratch);

}  // namespace weft::runtime
