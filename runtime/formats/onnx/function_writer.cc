#include "runtime/formats/onnx/function_writer.h"

#include <absl/strings/ascii.h>

#include "runtime/formats/onnx/fourier.h"

namespace weft::runtime {
namespace {

using ir::Dims;
using ir::DType;
using ir::Opcode;
using ir::ScalarOp;
using Names = std::vector<std::string>;

Dims AsDims(const ir::Axes& axes) { return {axes.begin(), axes.end()}; }
Dims Between(const Dims& dims, int begin, int end) { return {dims.begin() + begin, dims.begin() + end}; }
Dims Spatial(const Dims& dims) { return {dims.begin() + 2, dims.end()}; }

// The batch axis, if it is among the dims, multiplies the rest; Reshape then finds the size itself.
int64_t Merged(const Dims& dims) { return ir::BatchAxis(dims) ? -1 : ir::ElementCount(dims); }

class FunctionWriter {
 public:
  FunctionWriter(const ir::Function& function, GraphWriter& out)
      : function_(function), out_(out), values_(function.value_count()) {}

  Names Write(const Names& arguments) {
    for (size_t i = 0; i < arguments.size(); ++i) values_[function_.parameters()[i]] = {arguments[i]};
    for (const ir::Instruction& instruction : function_.instructions()) {
      current_ = &instruction;
      if (instruction.Is(Opcode::kParameter) || WriteBroadcastable()) continue;
      const Names results = WriteWhole();
      for (size_t i = 0; i < results.size(); ++i) values_[instruction.result(static_cast<int>(i))] = {results[i]};
    }
    Names results;
    for (const ir::ValueId result : function_.results()) results.push_back(Whole(result));
    return results;
  }

 private:
  struct Written {
    std::string name;
    bool is_whole = true;  // Otherwise it only broadcasts to the value's dims, as element-wise operators allow.
  };

  const ir::Type& in_type(int index = 0) const { return function_.type(current_->operands[index]); }
  const ir::Type& out_type() const { return function_.type(current_->result()); }
  std::string in(int index = 0) { return Whole(current_->operands[index]); }
  std::string Number(double value) { return out_.Scalar(in_type().dtype, value); }
  std::string Expand(const std::string& x, const Dims& dims) { return out_.Op("Expand", {x, out_.Integers(dims)}); }
  std::string ReshapeMerging(const std::string& x, const Dims& dims) {
    return out_.Op("Reshape", {x, out_.Constant({DType::kI64, {std::ssize(dims)}},
                                                std::vector<double>(dims.begin(), dims.end()))});
  }

  std::string Whole(ir::ValueId value) {
    Written& written = values_[value];
    if (!written.is_whole) written = {Expand(written.name, function_.type(value).dims)};
    return written.name;
  }

  // For a value that has only these axes of the result.
  Written OnAxes(const std::string& x, const ir::Axes& axes) {
    Dims dims(out_type().rank(), 1);
    for (const int axis : axes) dims[axis] = out_type().dims[axis];
    return {out_.Reshape(x, dims), false};
  }

  bool WriteBroadcastable() {
    Written& result = values_[current_->result()];
    if (const std::optional<double> splat = function_.splat(current_->result())) {
      result = {out_.Scalar(out_type().dtype, *splat), out_type().rank() == 0};
    } else if (current_->Is(Opcode::kBroadcast)) {
      result = OnAxes(in(), current_->axes());
    } else if (current_->Is(Opcode::kIota)) {
      const std::string end = out_.Op("Squeeze", {out_.Integers({out_type().dims[current_->axes()[0]]})});
      const std::string positions = out_.Op("Range", {out_.Scalar(DType::kI64, 0), end, out_.Scalar(DType::kI64, 1)});
      result = OnAxes(out_.Cast(positions, out_type().dtype), current_->axes());
    } else if (current_->Is(Opcode::kElementwise) && !current_->Is(ScalarOp::kRandom)) {
      Names operands;
      bool is_whole = false;
      for (const ir::ValueId operand : current_->operands) {
        operands.push_back(values_[operand].name);
        is_whole = is_whole || values_[operand].is_whole;
      }
      result = {Elementwise(current_->attr<ir::ScalarAttr>().op, operands), is_whole};
    }
    return !result.name.empty();
  }

  // ONNX's Round rounds halves to even, and floor(x + 0.5) suffers rounding in the addition.
  std::string RoundAwayFromZero(const std::string& x) {
    const std::string size = out_.Op("Abs", {x}), whole = out_.Op("Floor", {size});
    const std::string goes_up = out_.Op("GreaterOrEqual", {out_.Op("Sub", {size, whole}), Number(0.5)});
    return out_.Op("Mul", {out_.Op("Sign", {x}), out_.Op("Add", {whole, out_.Cast(goes_up, in_type().dtype)})});
  }

  // ONNX Runtime's own Sigmoid has only absolute accuracy, so small probabilities would lose their digits.
  std::string Logistic(const std::string& x) {
    return out_.Op("Div", {Number(1), out_.Op("Add", {Number(1), out_.Op("Exp", {out_.Op("Neg", {x})})})});
  }

  // Uses the Taylor series near 0, where exp(x) - 1 would cancel.
  std::string ExpMinusOne(const std::string& x) {
    constexpr int kTerms = 8;
    std::string series = Number(1);
    for (int term = kTerms; term > 1; --term)
      series = out_.Op("Add", {Number(1), out_.Op("Mul", {out_.Op("Div", {x, Number(term)}), series})});
    return out_.Op("Where", {out_.Op("Less", {out_.Op("Abs", {x}), Number(0.1)}), out_.Op("Mul", {x, series}),
                             out_.Op("Sub", {out_.Op("Exp", {x}), Number(1)})});
  }

  // Likewise, by log(1 + x) = 2 atanh(s) with s = x / (2 + x).
  std::string LogOfOnePlus(const std::string& x) {
    constexpr int kLastPower = 9;
    const std::string s = out_.Op("Div", {x, out_.Op("Add", {x, Number(2)})}), square = out_.Op("Mul", {s, s});
    std::string series = Number(2.0 / kLastPower);
    for (int power = kLastPower - 2; power > 0; power -= 2)
      series = out_.Op("Add", {Number(2.0 / power), out_.Op("Mul", {square, series})});
    return out_.Op("Where", {out_.Op("Less", {out_.Op("Abs", {x}), Number(0.1)}), out_.Op("Mul", {s, series}),
                             out_.Op("Log", {out_.Op("Add", {x, Number(1)})})});
  }

  std::string Elementwise(ScalarOp op, const Names& x) {
    const auto apply = [&](const char* type, const auto&... inputs) { return out_.Op(type, {inputs...}); };
    switch (op) {
      // clang-format off
      using enum ScalarOp;
      case kCast: return out_.Cast(x[0], out_type().dtype);
      case kNegate: return out_.Op("Neg", x);
      case kSubtract: return out_.Op("Sub", x);
      case kMultiply: return out_.Op("Mul", x);
      case kDivide: return out_.Op("Div", x);
      case kRemainder: return out_.Op("Mod", x, {{"fmod", int64_t{1}}});
      case kLessEqual: return out_.Op("LessOrEqual", x);
      case kSelect: return out_.Op("Where", x);
      case kRound: return RoundAwayFromZero(x[0]);
      case kExpm1: return ExpMinusOne(x[0]);
      case kLog1p: return LogOfOnePlus(x[0]);
      case kIsFinite: return apply("Equal", apply("Sub", x[0], x[0]), Number(0));
      case kSigmoid: return apply("Min", apply("Max", Logistic(x[0]), x[1]), apply("Sub", Number(1), x[1]));
      case kScale: return apply("Where", apply("Equal", x[0], Number(0)), Number(0), apply("Mul", x[0], x[1]));
      case kCrossEntropy: return apply("Where", apply("Less", Number(0), x[1]), apply("Mul", apply("Neg", x[1]), apply("Log", x[0])), Number(0));
      case kInverseErf: case kHash: throw NotInOnnx{current_->origin, std::string(ir::InfoOf(op).name)};
      default: break;
        // clang-format on
    }
    // The remaining operations have the same names in ONNX.
    std::string type(ir::InfoOf(op).name);
    type[0] = absl::ascii_toupper(type[0]);
    return out_.Op(type.c_str(), x);
  }

  Names WriteWhole() {
    switch (current_->opcode) {
      // clang-format off
      using enum Opcode;
      case kConstant: return {out_.Constant(out_type(), current_->attr<ir::ConstantAttr>().values)};
      case kElementwise: return {out_.Op("RandomUniformLike", {Expand(out_.Scalar(DType::kF32, 0), out_type().dims)})};
      case kReshape: return {out_.Reshape(in(), out_type().dims)};
      case kTranspose: return {out_.Op("Transpose", {in()}, {{"perm", AsDims(current_->axes())}})};
      case kSplit: return Split(current_->attr<ir::SplitAttr>());
      case kConcatenate: return {out_.Op("Concat", Operands(0, static_cast<int>(current_->operands.size())), {{"axis", int64_t{current_->axes()[0]}}})};
      case kReduce: return {Reduce(current_->attr<ir::ReduceAttr>())};
      case kDot: return {Dot(current_->attr<ir::DotAttr>())};
      case kConvolution: case kConvolutionToInput: return {Convolve(current_->attr<ir::ConvolutionAttr>())};
      case kWindowReduce: return WindowReduce(current_->attr<ir::WindowAttr>());
      case kWindowScatter: return {WindowScatter(current_->attr<ir::WindowAttr>())};
      case kGather: return {Gather(current_->axes()[0])};
      case kScatterAdd: return {ScatterAdd(current_->axes()[0], out_type().dims, in_type().dims, in_type(1).dims)};
      case kFft: return {WriteOnnxFft(in(), current_->attr<ir::FftAttr>(), in_type(), out_type().dims, out_)};
      case kSortOrder: return {SortOrder()};
      case kScan: return Scan(current_->attr<ir::ScanAttr>());
      case kParallelScan: return ScanInOrder(current_->attr<ir::ParallelScanAttr>());
      default: throw NotInOnnx{current_->origin, std::string(ir::InfoOf(current_->opcode).name)};
        // clang-format on
    }
  }

  Names Operands(int begin, int end) {
    Names operands;
    for (int i = begin; i < end; ++i) operands.push_back(in(i));
    return operands;
  }

  static Names OutputsOf(const onnx::NodeProto& node) { return {node.output().begin(), node.output().end()}; }

  Names Split(const ir::SplitAttr& split) {
    return OutputsOf(out_.Node("Split", {in(), out_.Integers(split.sizes)}, {{"axis", int64_t{split.axis}}},
                               current_->result_count));
  }

  std::string Reduce(const ir::ReduceAttr& reduce) {
    constexpr std::array kTypes = {"ReduceSum", "ReduceMax", "ReduceMin", "ReduceProd"};
    const char* type = kTypes[static_cast<int>(reduce.kind)];
    if (reduce.kind == ir::Reduction::kSum)
      return out_.Op(type, {in(), out_.Integers(AsDims(reduce.axes))}, {{"keepdims", int64_t{0}}});
    return out_.Op(type, {in()}, {{"axes", AsDims(reduce.axes)}, {"keepdims", int64_t{0}}});
  }

  // As [batch axes..., rows, depth] times [batch axes..., depth, columns], since more runtimes have MatMul than Einsum.
  std::string Dot(const ir::DotAttr& dot) {
    const auto as_matrices = [&](int operand, const ir::Axes& batch, const ir::Axes& rows, const ir::Axes& columns) {
      const Dims& dims = in_type(operand).dims;
      const ir::Axes order = ir::Joined(ir::Joined(batch, rows), columns);
      const std::string x =
          std::ranges::is_sorted(order) ? in(operand) : out_.Op("Transpose", {in(operand)}, {{"perm", AsDims(order)}});
      Dims merged = {Merged(ir::Pick(dims, rows)), Merged(ir::Pick(dims, columns))};
      if (!batch.empty()) merged.insert(merged.begin(), Merged(ir::Pick(dims, batch)));
      return ReshapeMerging(x, merged);
    };
    const std::string lhs = as_matrices(0, dot.lhs_batch, dot.LhsFree(in_type(0).rank()), dot.lhs_contracted);
    const std::string rhs = as_matrices(1, dot.rhs_batch, dot.rhs_contracted, dot.RhsFree(in_type(1).rank()));
    return out_.Reshape(out_.Op("MatMul", {lhs, rhs}), out_type().dims);
  }

  std::string Transposed(const std::string& x, const std::string& kernel, const Dims& size,
                         const ir::ConvolutionAttr& attr) {
    Dims extra = Spatial(out_type().dims);
    for (size_t i = 0; i < extra.size(); ++i)
      extra[i] -=
          (in_type().dims[i + 2] - 1) * attr.strides[i] + attr.dilation[i] * (size[i] - 1) + 1 - 2 * attr.padding[i];
    return out_.Op("ConvTranspose", {x, kernel}, ir::Joined(ConvolutionAttributes(attr), {{"output_padding", extra}}));
  }

  static GraphWriter::Attributes ConvolutionAttributes(const ir::ConvolutionAttr& attr) {
    return {{"strides", attr.strides},
            {"pads", ir::Joined(attr.padding, attr.padding)},
            {"dilations", attr.dilation},
            {"group", attr.groups}};
  }

  std::string Convolve(const ir::ConvolutionAttr& attr) {
    if (current_->Is(Opcode::kConvolution)) return out_.Op("Conv", {in(0), in(1)}, ConvolutionAttributes(attr));
    return Transposed(in(0), in(1), Spatial(in_type(1).dims), attr);
  }

  // A sum over windows is a convolution of each channel with ones.
  ir::ConvolutionAttr AsConvolution(const ir::WindowAttr& window) const {
    return {window.strides, window.padding, Dims(window.size.size(), 1), in_type().dims[1]};
  }
  std::string Ones(const ir::WindowAttr& window) {
    return Expand(Number(1), ir::Joined({in_type().dims[1], 1}, window.size));
  }

  Names WindowReduce(const ir::WindowAttr& window) {
    if (window.kind == ir::Reduction::kSum)
      return {out_.Op("Conv", {in(), Ones(window)}, ConvolutionAttributes(AsConvolution(window)))};
    const bool needs_positions = function_.Has(Opcode::kWindowScatter) || function_.Has(Opcode::kGather);
    Names results = OutputsOf(out_.Node("MaxPool", {in()},
                                        {{"kernel_shape", window.size},
                                         {"strides", window.strides},
                                         {"pads", ir::Joined(window.padding, window.padding)}},
                                        needs_positions ? 2 : 1));
    const auto plane = static_cast<double>(ir::ElementCount(Spatial(in_type().dims)));
    if (needs_positions)
      results[1] = out_.Cast(out_.Op("Mod", {results[1], out_.Scalar(DType::kI64, plane)}), DType::kI32);
    return results;
  }

  std::string WindowScatter(const ir::WindowAttr& window) {
    if (window.kind == ir::Reduction::kSum) return Transposed(in(), Ones(window), window.size, AsConvolution(window));
    const Dims planes = ir::Joined(Between(out_type().dims, 0, 2), {ir::ElementCount(Spatial(out_type().dims))});
    return ScatterAdd(2, planes, in_type().dims, in_type(1).dims);
  }

  // Gathering and scattering both work on [outer, size or picks, inner], with one more row for indices out of range.
  struct Flattened {
    int64_t outer, size, picks, inner;
    std::string indices;
  };

  Flattened Flatten(int axis, const Dims& table, const Dims& indices) {
    Flattened flat = {Merged(Between(table, 0, axis)), table[axis],
                      Merged(Between(indices, axis, static_cast<int>(indices.size()))),
                      Merged(Between(table, axis + 1, static_cast<int>(table.size()))), out_.Cast(in(1), DType::kI64)};
    const std::string size = out_.Scalar(DType::kI64, static_cast<double>(flat.size));
    const std::string is_negative = out_.Op("Less", {flat.indices, out_.Scalar(DType::kI64, 0)});
    flat.indices = ReshapeMerging(out_.Op("Where", {is_negative, size, out_.Op("Min", {flat.indices, size})}),
                                  {flat.outer, flat.picks, 1});
    return flat;
  }

  std::string Gather(int axis) {
    const Flattened flat = Flatten(axis, in_type().dims, in_type(1).dims);
    const std::string table =
        out_.Op("Pad", {ReshapeMerging(in(), {flat.outer, flat.size, flat.inner}), out_.Integers({0, 0, 0, 0, 1, 0})});
    return out_.Reshape(out_.Op("GatherND", {table, flat.indices}, {{"batch_dims", int64_t{1}}}), out_type().dims);
  }

  std::string ScatterAdd(int axis, Dims table, const Dims& picked, const Dims& indices) {
    if (ir::BatchAxis(picked) >= axis) throw NotInOnnx{current_->origin, "a scatter across samples"};
    const Flattened flat = Flatten(axis, table, indices);
    ++table[axis];
    const std::string zeros = ReshapeMerging(Expand(Number(0), table), {flat.outer, flat.size + 1, flat.inner});
    const std::string sums = out_.Op(
        "ScatterElements",
        {zeros, Expand(flat.indices, {1, 1, flat.inner}), ReshapeMerging(in(), {flat.outer, flat.picks, flat.inner})},
        {{"axis", int64_t{1}}, {"reduction", "add"}});
    return out_.Reshape(out_.Op("Slice", {sums, out_.Integers({0}), out_.Integers({flat.size}), out_.Integers({1})}),
                        out_type().dims);
  }

  std::string SortOrder() {
    return out_.Cast(
        out_.Node("TopK", {in(), out_.Integers({in_type().dims.back()})}, {{"largest", int64_t{0}}}, 2).output(1),
        DType::kI32);
  }

  // Invariants come from the enclosing graph. ONNX's Scan needs a scanned input, so the step indices are added as one.
  Names Scan(const ir::ScanAttr& scan) {
    const ir::Function& function = *scan.body;
    const int varying = scan.carried + scan.scanned;
    const Names operands = Operands(0, static_cast<int>(current_->operands.size()));
    Names inputs(operands.begin(), operands.begin() + varying), arguments = operands;
    inputs.push_back(Expand(out_.Scalar(DType::kI64, 0), {scan.length}));
    const int64_t stacks = std::ssize(function.results()) - scan.carried;
    GraphWriter::Attributes attributes = {{"num_scan_inputs", int64_t{scan.scanned + 1}},
                                          {"scan_input_directions", Dims(scan.scanned + 1, scan.reverse ? 1 : 0)}};
    if (stacks > 0) attributes.emplace_back("scan_output_directions", Dims(stacks, scan.reverse ? 1 : 0));
    onnx::NodeProto& node = out_.Node("Scan", inputs, attributes, static_cast<int>(function.results().size()));
    onnx::AttributeProto& attribute = *node.add_attribute();
    attribute.set_name("body");
    attribute.set_type(onnx::AttributeProto::GRAPH);
    attribute.mutable_g()->set_name(out_.Claim("step"));

    GraphWriter body(*attribute.mutable_g(), out_);
    for (int i = 0; i < varying; ++i)
      arguments[i] = body.Input(i < scan.carried ? "state" : "slice", function.type(function.parameters()[i]));
    body.Input("unused", {DType::kI64, {}});
    const Names results = FunctionWriter(function, body).Write(arguments);
    for (size_t i = 0; i < results.size(); ++i)
      body.Output(results[i], body.Claim("next"), function.type(function.results()[i]));
    return OutputsOf(node);
  }

  // Exports the sequential scan, whose result the multigrid cycles approximate. The convergence report is unused.
  Names ScanInOrder(const ir::ParallelScanAttr& scan) {
    const auto body = std::make_shared<ir::Function>(*scan.step);
    body->set_results(ir::Joined(body->results(), body->results()));
    return Scan({in_type(scan.carried).dims[0], scan.carried, scan.scanned, false, body});
  }

  const ir::Function& function_;
  GraphWriter& out_;
  std::vector<Written> values_;
  const ir::Instruction* current_ = nullptr;
};

}  // namespace

Names WriteOnnxFunction(const ir::Function& function, const Names& arguments, GraphWriter& out) {
  return FunctionWriter(function, out).Write(arguments);
}

}  // namespace weft::runtime
