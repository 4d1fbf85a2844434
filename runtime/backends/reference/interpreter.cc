#include "runtime/backends/reference/interpreter.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "base/check.h"
#include "compiler/ir/elements.h"
#include "compiler/ir/fourier.h"
#include "runtime/backends/reference/fourier.h"
#include "runtime/backends/reference/inverse.h"

namespace weft::runtime {
namespace {

using namespace ir;
using Index = Dims;

// Visits the indices of `dims` in row-major order, with their flat positions.
template <class Visit>
void ForEachIndex(const Dims& dims, Visit visit) {
  Index index(dims.size(), 0);
  for (int64_t flat = 0, count = ElementCount(dims); flat < count; ++flat) {
    visit(index, flat);
    for (size_t axis = dims.size(); axis-- > 0;) {
      if (++index[axis] < dims[axis]) break;
      index[axis] = 0;
    }
  }
}

int64_t Flat(const Index& index, const Dims& dims) {
  int64_t flat = 0;
  for (size_t axis = 0; axis < dims.size(); ++axis) flat = flat * dims[axis] + index[axis];
  return flat;
}

Dims Spatial(const Dims& dims) { return {dims.begin() + 2, dims.end()}; }

// Calls `visit(output, tap, input)` with positions within planes, for every tap of every window that is not padding.
template <class Visit>
void ForEachTap(const Dims& input, const Dims& output, const Dims& size, const Extents& strides, const Extents& padding,
                const Extents& dilation, Visit visit) {
  Index at(size.size());
  ForEachIndex(output, [&](const Index& window, int64_t window_flat) {
    ForEachIndex(size, [&](const Index& tap, int64_t tap_flat) {
      for (size_t axis = 0; axis < size.size(); ++axis) {
        at[axis] = window[axis] * strides[axis] - padding[axis] + tap[axis] * dilation[axis];
        if (at[axis] < 0 || at[axis] >= input[axis]) return;
      }
      visit(window_flat, tap_flat, Flat(at, input));
    });
  });
}

Array Transposed(const Array& x, const Dims& dims, const Axes& permutation) {
  Array y(x.size());
  const Dims result = Pick(dims, permutation);
  ForEachIndex(dims, [&](const Index& index, int64_t flat) { y[Flat(Pick(index, permutation), result)] = x[flat]; });
  return y;
}

struct ConvolutionOperand {
  const double* values;
  const Dims& dims;
};

// A convolution or one of its two transposes, which adds into `result`.
void Convolve(Opcode opcode, const ConvolutionAttr& attr, ConvolutionOperand first, ConvolutionOperand second,
              double* result, const Dims& result_dims) {
  const bool forward = opcode == Opcode::kConvolution, to_input = opcode == Opcode::kConvolutionToInput;
  const Dims& x = to_input ? result_dims : first.dims;
  const Dims& kernel = forward || to_input ? second.dims : result_dims;
  const Dims& y = forward ? result_dims : (to_input ? first.dims : second.dims);
  const int64_t x_plane = ElementCount(Spatial(x)), y_plane = ElementCount(Spatial(y)),
                taps = ElementCount(Spatial(kernel));
  const auto visit = [&](int64_t output, int64_t tap, int64_t input) {
    for (int64_t map = 0; map < y[0] * y[1]; ++map) {
      const int64_t sample = map / y[1], filter = map % y[1], group = filter / (y[1] / attr.groups);
      for (int64_t channel = 0; channel < kernel[1]; ++channel) {
        const int64_t at_x = (sample * x[1] + group * kernel[1] + channel) * x_plane + input;
        const int64_t at_kernel = (filter * kernel[1] + channel) * taps + tap, at_y = map * y_plane + output;
        if (forward) {
          result[at_y] += first.values[at_x] * second.values[at_kernel];
        } else if (to_input) {
          result[at_x] += first.values[at_y] * second.values[at_kernel];
        } else {
          result[at_kernel] += first.values[at_x] * second.values[at_y];
        }
      }
    }
  };
  ForEachTap(Spatial(x), Spatial(y), Spatial(kernel), attr.strides, attr.padding, attr.dilation, visit);
}

class Interpreter {
 public:
  Interpreter(const Function& function, const Communicator& communicator)
      : function_(function), communicator_(communicator), values_(function.value_count()) {}

  std::vector<Array> Run(const std::vector<Array>& arguments) {
    for (size_t i = 0; i < arguments.size(); ++i) values_[function_.parameters()[i]] = arguments[i];
    for (const Instruction& instruction : function_.instructions()) {
      if (instruction.Is(Opcode::kParameter)) continue;
      current_ = &instruction;
      for (int i = 0; i < instruction.result_count; ++i) out(i).assign(ElementCount(out_dims(i)), 0);
      Execute(instruction);
    }
    std::vector<Array> results;
    for (const ValueId result : function_.results()) results.push_back(values_[result]);
    return results;
  }

 private:
  const Array& in(size_t i = 0) const { return values_[current_->operands[i]]; }
  const Dims& in_dims(size_t i = 0) const { return function_.type(current_->operands[i]).dims; }
  Array& out(int i = 0) { return values_[current_->result(i)]; }
  const Dims& out_dims(int i = 0) const { return function_.type(current_->result(i)).dims; }

  void Execute(const Instruction& instruction) {
    switch (instruction.opcode) {
      using enum Opcode;
      case kConstant: {
        const Array& values = instruction.attr<ConstantAttr>().values;
        out() = values.size() == 1 ? Array(out().size(), values[0]) : values;
        return;
      }
      case kIota:
        return ForEachIndex(out_dims(), [&](const Index& index, int64_t flat) {
          out()[flat] = static_cast<double>(index[instruction.axes()[0]]);
        });
      case kElementwise:
        return Elementwise(instruction.attr<ScalarAttr>().op);
      case kBroadcast:
        return ForEachIndex(out_dims(), [&](const Index& index, int64_t flat) {
          out()[flat] = in()[Flat(Pick(index, instruction.axes()), in_dims())];
        });
      case kReshape:
        out() = in();
        return;
      case kTranspose:
        out() = Transposed(in(), in_dims(), instruction.axes());
        return;
      case kSplit:
        return Split(instruction.attr<SplitAttr>().axis);
      case kConcatenate:
        return Concatenate(instruction.axes()[0]);
      case kReduce:
        return Reduce(instruction.attr<ReduceAttr>());
      case kDot:
        return Dot(instruction.attr<DotAttr>());
      case kConvolution:
      case kConvolutionToInput:
      case kConvolutionToKernel:
        return Convolve(instruction.opcode, instruction.attr<ConvolutionAttr>(), {in(0).data(), in_dims(0)},
                        {in(1).data(), in_dims(1)}, out().data(), out_dims());
      case kWindowReduce:
        return WindowReduce(instruction.attr<WindowAttr>());
      case kWindowScatter:
        return WindowScatter(instruction.attr<WindowAttr>());
      case kGather:
        return ForEachPick(in_dims(), out_dims(), [&](int64_t entry, int64_t pick) { out()[pick] = in()[entry]; });
      case kScatterAdd:
        return ForEachPick(out_dims(), in_dims(), [&](int64_t entry, int64_t pick) { out()[entry] += in()[pick]; });
      case kFft: {
        const auto& fft = instruction.attr<FftAttr>();
        out() = FourierSums(in(), fft, FftLengths(fft, in_dims(), out_dims()));
        return;
      }
      case kSortOrder:
        return SortOrder();
      case kInverse:
        out() = InverseByElimination(in(), in_dims().back());
        return;
      case kAllReduce:
      case kAllGather:
      case kReduceScatter:
      case kBroadcastFrom:
      case kReduceTo:
      case kAllToAll:
      case kExchange:
        return communicator_.Run(
            {instruction.opcode, instruction.attributes, DType::kF64, std::ssize(in()), std::ssize(out())}, in().data(),
            out().data());
      case kScan:
        return Scan(instruction.attr<ScanAttr>());
      default:
        throw InternalError(std::string(InfoOf(instruction.opcode).name) + " cannot be interpreted");
    }
  }

  void Elementwise(ScalarOp op) {
    const DType dtype = function_.type(current_->result()).dtype;
    std::array<double, 3> operands{};
    for (size_t element = 0; element < out().size(); ++element) {
      for (size_t i = 0; i < current_->operands.size(); ++i) operands[i] = in(i)[element];
      const double value = Evaluate(op, operands[0], operands[1], operands[2]);
      out()[element] = dtype == DType::kF32 ? value : RoundTo(dtype, value);
    }
  }

  void Split(int axis) {
    int64_t begin = 0;
    for (int piece = 0; piece < current_->result_count; begin += out_dims(piece++)[axis]) {
      ForEachIndex(out_dims(piece), [&](Index index, int64_t flat) {
        index[axis] += begin;
        out(piece)[flat] = in()[Flat(index, in_dims())];
      });
    }
  }

  void Concatenate(int axis) {
    int64_t begin = 0;
    for (size_t piece = 0; piece < current_->operands.size(); begin += in_dims(piece++)[axis]) {
      ForEachIndex(in_dims(piece), [&](Index index, int64_t flat) {
        index[axis] += begin;
        out()[Flat(index, out_dims())] = in(piece)[flat];
      });
    }
  }

  void Reduce(const ReduceAttr& reduce) {
    const Axes kept = OtherAxes(reduce.axes, static_cast<int>(in_dims().size()));
    out().assign(out().size(), IdentityOf(reduce.kind));
    ForEachIndex(in_dims(), [&](const Index& index, int64_t flat) {
      double& result = out()[Flat(Pick(index, kept), out_dims())];
      result = Evaluate(CombinerOf(reduce.kind), result, in()[flat]);
    });
  }

  void Dot(const DotAttr& dot) {
    const Axes lhs_free = dot.LhsFree(static_cast<int>(in_dims(0).size())),
               rhs_free = dot.RhsFree(static_cast<int>(in_dims(1).size()));
    const Array lhs = Transposed(in(0), in_dims(0), Joined(Joined(dot.lhs_batch, lhs_free), dot.lhs_contracted));
    const Array rhs = Transposed(in(1), in_dims(1), Joined(Joined(dot.rhs_batch, rhs_free), dot.rhs_contracted));
    const int64_t rows = ElementCount(Pick(in_dims(0), lhs_free)), columns = ElementCount(Pick(in_dims(1), rhs_free));
    const int64_t depth = ElementCount(Pick(in_dims(0), dot.lhs_contracted));
    if (current_->operands.size() > 2) out() = in(2);
    for (int64_t flat = 0; flat < std::ssize(out()); ++flat) {
      const int64_t row = flat / columns, column = row / rows * columns + flat % columns;
      double sum = 0;
      for (int64_t k = 0; k < depth; ++k) sum += lhs[row * depth + k] * rhs[column * depth + k];
      out()[flat] += sum;
    }
  }

  // Calls `visit(output, input, position of the input in its plane)` for every element of every window.
  template <class Visit>
  static void ForEachWindowElement(const WindowAttr& window, const Dims& x, const Dims& y, Visit visit) {
    const int64_t x_plane = ElementCount(Spatial(x)), y_plane = ElementCount(Spatial(y));
    ForEachTap(Spatial(x), Spatial(y), window.size, window.strides, window.padding, Extents(window.size.size(), 1),
               [&](int64_t output, int64_t, int64_t input) {
                 for (int64_t plane = 0; plane < x[0] * x[1]; ++plane) {
                   visit(plane * y_plane + output, plane * x_plane + input, static_cast<double>(input));
                 }
               });
  }

  void WindowReduce(const WindowAttr& window) {
    if (window.kind == Reduction::kMax) out(1).assign(out(1).size(), -1);
    ForEachWindowElement(window, in_dims(), out_dims(), [&](int64_t y, int64_t x, double position) {
      if (window.kind == Reduction::kSum) {
        out()[y] += in()[x];
      } else if (out(1)[y] < 0 || in()[x] > out()[y] || std::isnan(in()[x])) {
        out()[y] = in()[x];
        out(1)[y] = position;
      }
    });
  }

  void WindowScatter(const WindowAttr& window) {
    ForEachWindowElement(window, out_dims(), in_dims(), [&](int64_t y, int64_t x, double position) {
      if (window.kind == Reduction::kSum || in(1)[y] == position) out()[x] += in()[y];
    });
  }

  // Calls `visit(position in the table, position among the picks)` for every pick whose index is in range.
  template <class Visit>
  void ForEachPick(const Dims& table, const Dims& picked, Visit visit) const {
    const int axis = current_->axes()[0];
    const int64_t index_rank = std::ssize(in_dims(1));
    ForEachIndex(picked, [&](Index index, int64_t flat) {
      const auto row = static_cast<int64_t>(in(1)[Flat(index, in_dims(1))]);
      if (row < 0 || row >= table[axis]) return;
      index.insert(index.erase(index.begin() + axis, index.begin() + index_rank), row);
      visit(Flat(index, table), flat);
    });
  }

  void SortOrder() {
    for (int64_t first = 0; first < std::ssize(in()); first += in_dims().back()) {
      const std::span order = std::span(out()).subspan(first, in_dims().back());
      std::iota(order.begin(), order.end(), 0);
      std::ranges::sort(order, {}, [&](double i) {
        const double value = in()[first + static_cast<int64_t>(i)];
        return std::tuple(std::isnan(value), std::isnan(value) ? 0 : value, i);
      });
    }
  }

  void Scan(const ScanAttr& scan) {
    std::vector<Array> arguments(current_->operands.size());
    for (size_t i = 0; i < arguments.size(); ++i) arguments[i] = in(i);
    for (int64_t step = 0; step < scan.length; ++step) {
      const int64_t t = scan.reverse ? scan.length - 1 - step : step;
      for (int i = scan.carried; scan.IsScanned(i); ++i) {
        const int64_t size = std::ssize(in(i)) / scan.length;
        arguments[i].assign(in(i).begin() + t * size, in(i).begin() + (t + 1) * size);
      }
      const std::vector<Array> results = Interpret(*scan.body, arguments, communicator_);
      for (int i = 0; i < current_->result_count; ++i) {
        if (i < scan.carried) {
          out(i) = arguments[i] = results[i];
        } else {
          std::ranges::copy(results[i], out(i).begin() + t * std::ssize(results[i]));
        }
      }
    }
  }

  const Function& function_;
  const Communicator& communicator_;
  std::vector<Array> values_;
  const Instruction* current_ = nullptr;
};

}  // namespace

std::vector<Array> Interpret(const Function& function, const std::vector<Array>& arguments,
                             const Communicator& communicator) {
  return Interpreter(function, communicator).Run(arguments);
}

}  // namespace weft::runtime
