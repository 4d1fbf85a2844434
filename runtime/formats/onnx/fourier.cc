#include "runtime/formats/onnx/fourier.h"

#include <bit>

#include "compiler/ir/fourier.h"

namespace weft::runtime {
namespace {

// Works on [transforms, lengths..., 2], since DFT takes its first axis for a batch. It uses only whole spectra, because
// few runtimes can invert half of one.
class FftWriter {
 public:
  FftWriter(ir::Dims lengths, ir::DType dtype, GraphWriter& out)
      : lengths_(std::move(lengths)), last_(std::ssize(lengths_)), dtype_(dtype), out_(out) {}

  std::string Write(std::string x, const ir::FftAttr& attr) {
    const bool takes_real = attr.is_real && !attr.is_inverse, gives_real = attr.is_real && attr.is_inverse;
    const int64_t length = lengths_.back(), kept = ir::HalfLength(length);
    ir::Dims dims = ir::Joined(ir::Joined({-1}, lengths_), {takes_real ? 1 : 2});
    if (gives_real) dims[last_] = kept;
    x = out_.Op("Reshape", {x, out_.Constant({ir::DType::kI64, {std::ssize(dims)}},
                                             std::vector<double>(dims.begin(), dims.end()))});
    if (takes_real) x = PadWithZeros(x, last_ + 1, 1);
    if (gives_real) x = PadWithZeros(out_.Op("Mul", {x, Multiplicities()}), last_, length - kept);
    for (int64_t axis = last_; axis > 0; --axis) {
      x = Transform(x, axis, attr.is_inverse);
      if (takes_real && axis == last_) x = First(x, axis, kept);
    }
    if (gives_real) x = First(x, last_ + 1, 1);
    // ONNX's inverse is normalized.
    const auto points = static_cast<double>(ir::ElementCount(lengths_));
    return attr.is_inverse ? out_.Op("Mul", {x, out_.Scalar(dtype_, points)}) : x;
  }

 private:
  // Unless the length is a power of two, ONNX Runtime's error in float32 grows with it.
  std::string Transform(const std::string& x, int64_t axis, bool is_inverse) {
    const int64_t length = lengths_[axis - 1];
    if (length == 1) return x;
    const GraphWriter::Attributes attributes = {{"axis", axis}, {"inverse", int64_t{is_inverse}}};
    if (std::has_single_bit(static_cast<uint64_t>(length))) return out_.Op("DFT", {x}, attributes);
    const std::string wide = out_.Op("Cast", {x}, {{"to", int64_t{onnx::TensorProto::DOUBLE}}});
    return out_.Cast(out_.Op("DFT", {wide}, attributes), dtype_);
  }

  std::string Multiplicities() {
    std::vector<double> values(ir::HalfLength(lengths_.back()));
    for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = ir::MultiplicityOf(i, lengths_.back());
    return out_.Constant({dtype_, {std::ssize(values), 1}}, values);
  }

  std::string PadWithZeros(const std::string& x, int64_t axis, int64_t count) {
    const int64_t rank = last_ + 2;
    ir::Dims pads(2 * rank);
    pads[rank + axis] = count;
    return out_.Op("Pad", {x, out_.Integers(pads)});
  }

  std::string First(const std::string& x, int64_t axis, int64_t count) {
    return out_.Op("Slice", {x, out_.Integers({0}), out_.Integers({count}), out_.Integers({axis})});
  }

  ir::Dims lengths_;
  int64_t last_;  // The last axis that is transformed.
  ir::DType dtype_;
  GraphWriter& out_;
};

}  // namespace

std::string WriteOnnxFft(const std::string& x, const ir::FftAttr& attr, const ir::Type& operand, const ir::Dims& result,
                         GraphWriter& out) {
  return out.Reshape(FftWriter(ir::FftLengths(attr, operand.dims, result), operand.dtype, out).Write(x, attr), result);
}

}  // namespace weft::runtime
