// Direct two-dimensional convolutions for few channels, in f32 arithmetic on row-major tensors.

#include "compiler/codegen/kernel_writer.h"

namespace weft::compiler {
namespace {

// Divides `count` channels into equal tiles of at most `most`, which a thread holds in registers.
int64_t TileSize(int64_t count, int64_t most) { return DivideUp(count, DivideUp(count, most)); }

// Defines `name`, the position in x that a position in y reads at a tap, and whether that lies within x.
void WriteInputPosition(const char* name, const char* output, const char* tap, int axis,
                        const ir::ConvolutionAttr& attr, const View& x, KernelWriter& out) {
  out.Line("const int ", name, " = ", output, " * ", attr.strides[axis], " + ", tap, " * ", attr.dilation[axis], " - ",
           attr.padding[axis], ";");
  out.Line("const bool has_", name, " = ",
           attr.padding[axis] == 0 ? "true" : absl::StrCat(name, " >= 0 && ", name, " < ", x.dims[2 + axis]), ";");
}

// The converse: the position in y that reads a position in x at a tap.
void WriteOutputPosition(const char* name, const char* input, const char* tap, int axis,
                         const ir::ConvolutionAttr& attr, const View& y, KernelWriter& out) {
  const std::string span =
      absl::StrCat("(", input, " + ", attr.padding[axis], " - ", tap, " * ", attr.dilation[axis], ")");
  out.Line("const int ", name, " = ", span, " / ", attr.strides[axis], ";");
  out.Line("const bool has_", name, " = ", span, " >= 0 && ", span, " % ", attr.strides[axis], " == 0 && ", name, " < ",
           y.dims[2 + axis], ";");
}

// The convolution, or its transpose with respect to x. A thread does one pixel of the result for a tile of channels,
// whose weights the block holds in shared memory.
int64_t WriteOverPixels(const Call& call, KernelWriter& out) {
  constexpr int64_t kEnoughThreads = 1 << 16;
  const auto& attr = call.attributes.As<ir::ConvolutionAttr>();
  const bool is_forward = call.opcode == ir::Opcode::kConvolution;
  const View &source = call.operands[0], &kernel = call.operands[1], &result = call.results[0];
  const int64_t inputs = source.dims[1], outputs = result.dims[1], taps = kernel.dims[2] * kernel.dims[3];
  const int64_t plane = result.dims[2] * result.dims[3], pixels = result.dims[0] * plane;
  const int64_t tile = TileSize(outputs, pixels >= kEnoughThreads ? 8 : 4), tiles = DivideUp(outputs, tile);
  const std::string from = out.Argument(source, false), weights = out.Argument(kernel, false),
                    to = out.Argument(result, true);

  out.Line("const int first = blockIdx.x % ", tiles, " * ", tile, ";");
  out.Line("__shared__ __align__(16) float own[", inputs * taps * tile, "];");
  out.Line("for (int i = threadIdx.x; i < ", inputs * taps * tile, "; i += kThreads) {");
  out.Line("const int output = first + i % ", tile, ", input = i / ", taps * tile, ";");
  out.Line("own[i] = output < ", outputs, " ? float(", weights, "[(", is_forward ? "output * " : "input * ",
           kernel.dims[1], is_forward ? " + input) * " : " + output) * ", taps, " + i / ", tile, " % ", taps,
           "]) : 0;");
  out.Line("}");
  out.Line("__syncthreads();");
  out.Line("const int pixel = blockIdx.x / ", tiles, " * kThreads + threadIdx.x;");
  out.Line("if (pixel >= ", pixels, ") return;");
  out.Line("const int sample = pixel / ", plane, ", row = pixel % ", plane, " / ", result.dims[3],
           ", column = pixel % ", result.dims[3], ";");
  out.Line("float sums[", tile, "] = {};");
  out.Line("#pragma unroll 1");
  out.Line("for (int input = 0; input < ", inputs, "; ++input) {");
  out.Line("#pragma unroll");
  out.Line("for (int tap = 0; tap < ", taps, "; ++tap) {");
  out.Line("const int r = tap / ", kernel.dims[3], ", s = tap % ", kernel.dims[3], ";");
  const auto write_position = is_forward ? WriteInputPosition : WriteOutputPosition;
  write_position("h", "row", "r", 0, attr, source, out);
  write_position("w", "column", "s", 1, attr, source, out);
  out.Line("const float value = has_h && has_w ? float(", from, "[((sample * ", inputs, " + input) * ", source.dims[2],
           " + h) * ", source.dims[3], " + w]) : 0;");
  out.Line("EACH(", tile, ") sums[e] += value * own[(input * ", taps, " + tap) * ", tile, " + e];");
  out.Line("}");
  out.Line("}");
  out.Line("EACH(", tile, ") if (first + e < ", outputs, ") ", to, "[(sample * ", outputs, " + first + e) * ", plane,
           " + pixel % ", plane, "] = sums[e];");
  return DivideUp(pixels, kThreadsPerBlock) * tiles;
}

// The result is [groups, kernel...]: the kernel's gradient over each group of samples. A warp does one row of taps of
// one input channel, for a tile of output channels, and its lanes share the pixels.
int64_t WriteKernelGradient(const Call& call, KernelWriter& out) {
  constexpr int64_t kWarps = kThreadsPerBlock / 32;
  const auto& attr = call.attributes.As<ir::ConvolutionAttr>();
  const View &x = call.operands[0], &y = call.operands[1], &result = call.results[0];
  const int64_t groups = result.dims[0], outputs = result.dims[1], inputs = result.dims[2], height = result.dims[3],
                width = result.dims[4];
  const int64_t tile = TileSize(outputs, 8), tiles = DivideUp(outputs, tile), warps = groups * tiles * inputs * height;
  const int64_t plane = y.dims[2] * y.dims[3], per_group = DivideUp(y.dims[0], groups) * plane;
  const std::string xs = out.Argument(x, false), dy = out.Argument(y, false), to = out.Argument(result, true);

  out.Line("const int warp = blockIdx.x * ", kWarps, " + threadIdx.x / 32, lane = threadIdx.x % 32;");
  out.Line("const int r = warp % ", height, ", input = warp / ", height, " % ", inputs, ", first = warp / ",
           height * inputs, " % ", tiles, " * ", tile, ", group = warp / ", height * inputs * tiles, ";");
  out.Line("const int end = clamp((group + 1) * ", per_group, ", 0, ", y.dims[0] * plane, ");");
  out.Line("float sums[", tile * width, "] = {};");
  out.Line("#pragma unroll 2");
  out.Line("for (int pixel = group * ", per_group, " + lane; pixel < end; pixel += 32) {");
  out.Line("const int sample = pixel / ", plane, ", row = pixel % ", plane, " / ", y.dims[3], ", column = pixel % ",
           y.dims[3], ";");
  WriteInputPosition("h", "row", "r", 0, attr, x, out);
  out.Line("float signals[", tile, "], values[", width, "];");
  out.Line("EACH(", tile, ") signals[e] = ", dy, "[(sample * ", outputs, " + clamp(first + e, 0, ", outputs - 1,
           ")) * ", plane, " + pixel % ", plane, "];");
  out.Line("EACH(", width, ") {");
  WriteInputPosition("w", "column", "e", 1, attr, x, out);
  out.Line("values[e] = has_h && has_w ? float(", xs, "[((sample * ", inputs, " + input) * ", x.dims[2], " + h) * ",
           x.dims[3], " + w]) : 0;");
  out.Line("}");
  out.Line("EACH(", tile * width, ") sums[e] += signals[e / ", width, "] * values[e % ", width, "];");
  out.Line("}");
  out.Line("EACH(", tile * width, ") {");
  out.Line("const float sum = across_team<1, 32>(sums[e], [](float a, float b) { return a + b; });");
  out.Line("const int output = first + e / ", width, ";");
  out.Line("if (lane == e % 32 && warp < ", warps, " && output < ", outputs, ") ", to, "[(((group * ", outputs,
           " + output) * ", inputs, " + input) * ", height, " + r) * ", width, " + e % ", width, "] = sum;");
  out.Line("}");
  return DivideUp(warps, kWarps);
}

}  // namespace

int64_t WriteDirectConvolution(const Call& call, KernelWriter& out) {
  return call.opcode == ir::Opcode::kConvolutionToKernel ? WriteKernelGradient(call, out) : WriteOverPixels(call, out);
}

}  // namespace weft::compiler
