#include "runtime/cli/selftest/function_cases.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>

#include "compiler/autodiff/differentiate.h"
#include "compiler/ir/ops.h"

namespace weft::selftest {
namespace {

FunctionCase Unary(const std::string& op) {
  return {op, absl::StrCat("%a = parameter : f32[B,7]  %y = ", op, " %a : f32[B,7] return %y")};
}

FunctionCase Binary(const std::string& op) {
  return {op, absl::StrCat("%a = parameter : f32[B,7]  %b = parameter : f32[B,7]  %y = ", op,
                           " %a %b : f32[B,7] return %y")};
}

std::string Recurrence(int reverse) {
  return absl::StrCat("%h %hs = scan %a %b %c length=4 carried=1 scanned=1 reverse=", reverse, R"( body={
      %h = parameter : f32[B,3]  %x = parameter : f32[B,3]  %w = parameter : f32[3,3]
      %p = dot %h %w lhs_contracted=[1] rhs_contracted=[0] : f32[B,3]
      %n = negate %x : f32[B,3]  %s = add %p %n : f32[B,3]  %t = tanh %s : f32[B,3]  %m = multiply %t %x : f32[B,3]
      return %t %m } : f32[B,3] f32[4,B,3]
    %last = broadcast %h axes=[1,2] : f32[4,B,3]  %y = multiply %last %hs : f32[4,B,3])");
}

constexpr const char* kCentered = "%one = constant values=[1] : f32[B,7]  %x = subtract %a %one : f32[B,7] ";

FunctionCase Centered(const std::string& op) {
  return CaseOn(op, {"[B,7]"}, absl::StrCat(kCentered, "%y = ", op, " %x : f32[B,7]"));
}

}  // namespace

FunctionCase CaseOn(const std::string& name, const std::vector<std::string>& dims, const std::string& line) {
  std::string text;
  for (size_t i = 0; i < dims.size(); ++i)
    absl::StrAppend(&text, "%", std::string(1, "abcd"[i]), " = parameter : f32", dims[i], " ");
  return {name, text + line + " return %y"};
}

std::vector<FunctionCase> PrimitiveCases() {
  const std::string strided = " strides=[2,1] padding=[1,0] dilation=[1,2] groups=2 : f32";
  const std::string window = " size=[3,2] strides=[2,1] padding=[1,1] : f32";
  const std::string centered = kCentered;
  // Some collide, and some are out of range.
  const std::string indices =
      "%t = constant values=[2,-1,0,2,4,3] : i32[2,3]  %i = broadcast %t axes=[1,2] : i32[B,2,3] ";
  return {
      Unary("negate"),
      Unary("reciprocal"),
      Unary("sqrt"),
      Unary("exp"),
      Unary("expm1"),
      Unary("log"),
      Unary("tanh"),
      Unary("log1p"),
      Unary("sin"),
      Unary("cos"),
      Unary("atan"),
      Unary("sinh"),
      Unary("cosh"),
      Unary("asinh"),
      Unary("erf"),
      Unary("softplus"),
      Centered("tan"),
      Centered("asin"),
      Centered("acos"),
      Centered("atanh"),
      Centered("inverse_erf"),
      Centered("abs"),
      Centered("relu"),
      CaseOn("acosh", {"[B,7]"}, "%e = exp %a : f32[B,7]  %y = acosh %e : f32[B,7]"),
      CaseOn("remainder", {"[B,7]", "[B,7]"}, "%n = negate %a : f32[B,7]  %y = remainder %n %b : f32[B,7]"),
      CaseOn("round", {"[B,7]"}, "%f = round %a : f32[B,7]  %y = multiply %f %a : f32[B,7]"),
      CaseOn("hash", {"[B,7]"},
             "%i = iota axes=[1] : f32[B,7]  %n = constant values=[4] : f32[B,7]  %h = hash %i %n : f32[B,7] "
             "%y = multiply %h %a : f32[B,7]"),
      CaseOn("less_equal", {"[B,7]", "[B,7]"}, "%p = less_equal %a %b : bool[B,7]  %y = select %p %a %b : f32[B,7]"),
      Binary("add"),
      Binary("subtract"),
      Binary("multiply"),
      Binary("scale"),
      Binary("divide"),
      Binary("pow"),
      Binary("max"),
      Binary("min"),
      Binary("cross_entropy"),

      CaseOn("sigmoid", {"[B,7]"}, centered + "%e = constant values=[0.4] : f32[B,7]  %y = sigmoid %x %e : f32[B,7]"),
      CaseOn("mark", {"[B,7]"}, "%n = constant values=[4] : f32[B,7]  %y = mark %a %n : f32[B,7]"),
      CaseOn("floor", {"[B,7]"}, "%f = floor %a : f32[B,7]  %y = multiply %f %a : f32[B,7]"),
      CaseOn("select", {"[B,7]", "[B,7]"},
             "%p = less %a %b : bool[B,7]  %e = exp %b : f32[B,7]  %y = select %p %a %e : f32[B,7]"),
      CaseOn("predicates", {"[B,7]"},
             centered + R"(%l = log %x : f32[B,7]  %p = is_finite %l : bool[B,7]  %s = select %p %a %x : f32[B,7]
        %q = equal %s %a : bool[B,7]  %f = cast %q : f32[B,7]  %y = add %f %s : f32[B,7])"),
      CaseOn("cast", {"[B,7]"}, "%d = cast %a : f64[B,7]  %e = exp %d : f64[B,7]  %y = cast %e : f32[B,7]"),
      CaseOn(
          "random", {"[B,7]"},
          R"(%i = iota axes=[1] : i64[B,7]  %j = iota axes=[0] : i64[B,7]  %k = constant values=[12345678901] : i64[B,7]
        %r = random %k %j %i : f32[B,7]  %y = multiply %r %a : f32[B,7])"),
      CaseOn("table", {"[3]"}, "%t = constant values=[1,-2,3] : f32[3]  %y = multiply %t %a : f32[3]"),
      CaseOn("batch_size", {"[]"}, "%n = batch_size : f32[]  %y = multiply %n %a : f32[]"),
      CaseOn("broadcast", {"[2,4]"}, "%y = broadcast %a axes=[1,3] : f32[B,2,3,4]"),
      CaseOn("reshape", {"[B,2,6]"}, "%t = transpose %a axes=[0,2,1] : f32[B,6,2]  %y = reshape %t : f32[B,3,4]"),
      CaseOn("transpose", {"[B,2,4]"}, "%y = transpose %a axes=[2,0,1] : f32[4,B,2]"),
      CaseOn("split", {"[B,6,2]"},
             "%p %q %r %s = split %a axis=1 sizes=[2,0,2,2] : f32[B,2,2] f32[B,0,2] f32[B,2,2] f32[B,2,2] "
             "%y = multiply %p %s : f32[B,2,2]"),
      CaseOn("concatenate", {"[B,2,2]", "[B,1,2]"}, "%y = concatenate %a %b %a axes=[1] : f32[B,5,2]"),
      CaseOn("sum", {"[B,4,5]"}, "%y = reduce %a kind=sum axes=[0,2] : f32[4]"),
      CaseOn("reduce_max", {"[B,40]"}, "%y = reduce %a kind=max axes=[1] : f32[B]"),
      CaseOn("reduce_min", {"[B,4,5]"}, "%y = reduce %a kind=min axes=[1] : f32[B,5]"),
      CaseOn("product", {"[B,4,5]"}, "%y = reduce %a kind=product axes=[1] : f32[B,5]"),
      CaseOn("dot", {"[B,4]", "[5,4]"}, "%y = dot %a %b lhs_contracted=[1] rhs_contracted=[1] : f32[B,5]"),
      CaseOn("batched_dot", {"[2,B,4,3]", "[3,5,B,2]"},
             "%y = dot %a %b lhs_contracted=[3,0] rhs_contracted=[0,3] lhs_batch=[1] rhs_batch=[2] : f32[B,4,5]"),
      CaseOn("outer_product", {"[B]", "[4]"}, "%y = dot %a %b : f32[B,4]"),
      CaseOn("convolution", {"[B,4,5,6]", "[6,2,3,2]"}, "%y = convolution %a %b" + strided + "[B,6,3,4]"),
      CaseOn("convolution_to_input", {"[B,6,3,4]", "[6,2,3,2]"},
             "%y = convolution_to_input %a %b" + strided + "[B,4,6,6]"),
      CaseOn("convolution_to_kernel", {"[B,4,5,6]", "[B,6,3,4]"},
             "%y = convolution_to_kernel %a %b" + strided + "[6,2,3,2]"),
      CaseOn("convolution_1d", {"[B,2,7]", "[3,2,3]"},
             "%y = convolution %a %b strides=[2] padding=[3] dilation=[1] : f32[B,3,6]"),
      CaseOn("convolution_3d", {"[B,2,3,3,3]", "[2,2,2,1,2]"},
             "%y = convolution %a %b strides=[1,2,1] padding=[0,0,1] dilation=[1,1,1] : f32[B,2,2,2,4]"),
      CaseOn("window_sum", {"[B,2,5,3]"}, "%y = window_reduce %a kind=sum" + window + "[B,2,3,4]"),
      CaseOn("window_max", {"[B,2,5,3]"}, "%y %at = window_reduce %a kind=max" + window + "[B,2,3,4] i32[B,2,3,4]"),
      CaseOn("window_max_3d", {"[B,1,3,4,5]"},
             "%y %at = window_reduce %a kind=max size=[2,2,2] strides=[1,2,3] padding=[0,0,0] : f32[B,1,2,2,2] "
             "i32[B,1,2,2,2]"),
      CaseOn("window_scatter", {"[B,2,3,4]"}, "%y = window_scatter %a kind=sum" + window + "[B,2,5,3]"),
      CaseOn("fft", {"[B,2,13,2]"}, "%y = fft %a rank=1 : f32[B,2,13,2]"),
      CaseOn("inverse_fft", {"[B,2,3,4,2]"}, "%y = fft %a rank=3 is_inverse=1 : f32[B,2,3,4,2]"),
      CaseOn("real_fft", {"[B,3,5]"}, "%y = fft %a rank=2 is_real=1 : f32[B,3,3,2]"),
      CaseOn("inverse_real_fft", {"[B,3,4,3,2]"}, "%y = fft %a rank=3 is_real=1 is_inverse=1 : f32[B,3,4,4]"),
      CaseOn("gather", {"[B,2,4,5]"}, indices + "%y = gather %a %i axes=[2] : f32[B,2,3,5]"),
      CaseOn("gather_from_one_table", {"[4,5]"}, indices + "%y = gather %a %i axes=[0] : f32[B,2,3,5]"),
      CaseOn("scatter_add", {"[B,2,3]"}, indices + "%y = scatter_add %a %i axes=[1] : f32[B,4]"),
      CaseOn("sort_order", {"[B,2,11]"}, "%i = sort_order %a : i32[B,2,11]  %y = gather %a %i axes=[2] : f32[B,2,11]"),
      CaseOn("inverse", {"[2,3,2]"},
             R"(%g = dot %a %a lhs_contracted=[2] rhs_contracted=[2] lhs_batch=[0] rhs_batch=[0] : f32[2,3,3]
        %t = constant values=[4,0,-1,0,5,0,-1,0,6] : f32[3,3]  %d = broadcast %t axes=[1,2] : f32[2,3,3]
        %s = add %g %d : f32[2,3,3]  %y = inverse %s : f32[2,3,3])"),
      CaseOn("scan", {"[B,3]", "[4,B,3]", "[3,3]"}, Recurrence(0)),
      CaseOn("reverse_scan", {"[B,3]", "[4,B,3]", "[3,3]"}, Recurrence(1)),
      CaseOn("softmax", {"[B,4,5]"}, "%y = softmax %a axes=[1] : f32[B,4,5]"),
      CaseOn("softmax_cross_entropy", {"[B,5]", "[B,5]"}, "%y = softmax_cross_entropy %a %b axes=[1] : f32[B,5]"),
      CaseOn("batch_normalize", {"[B,2,4]"},
             "%y %m %v %n = batch_normalize %a epsilon=0.01 : f32[B,2,4] f32[2] f32[2] f32[B,2,4]"),
      CaseOn("channel_total", {"[B,2,4]"},
             "%f = constant values=[2,-3] : f32[2]  %y = channel_total %a %f : f32[B,2,4]"),
      CaseOn("layer_normalize", {"[B,2,4]"}, "%y = layer_normalize %a axes=[2] epsilon=0.01 : f32[B,2,4]"),
      CaseOn("batch_normalize_unfloored", {"[B,4]"},
             "%y %m %v %n = batch_normalize %a epsilon=3 floored=0 : f32[B,4] f32[4] f32[4] f32[B,4]"),
      CaseOn("batch_normalize_floored", {"[B,2,4]"},
             "%y %m %v %n = batch_normalize %a epsilon=3 bessel=0 : f32[B,2,4] f32[2] f32[2] f32[B,2,4]"),
  };
}

std::optional<FunctionCase> InDoubles(const FunctionCase& single) {
  if (single.name == "random" || single.name == "hash") return std::nullopt;
  return FunctionCase{single.name, absl::StrReplaceAll(single.text, {{"f32", "f64"}})};
}

std::vector<FunctionCase> LargeCases() {
  return {CaseOn("vectorized softmax", {"[96,1024]"}, "%y = softmax %a axes=[1] : f32[96,1024]"),
          CaseOn("vectorized column sums", {"[300,256]"}, "%y = reduce %a kind=sum axes=[0] : f32[256]"),
          CaseOn("sum in stages", {"[300,1031]"}, "%y = reduce %a kind=sum axes=[0,1] : f32[]"),
          CaseOn("long sort", {"[2,700]"}, "%i = sort_order %a : i32[2,700]  %y = gather %a %i axes=[1] : f32[2,700]"),
          CaseOn("large tensors", {"[600,1024]"}, "%y = multiply %a %a : f32[600,1024]")};
}

ir::Function WithGradients(const ir::Function& function) {
  ir::Builder builder;
  ir::Values arguments;
  for (const ir::ValueId parameter : function.parameters())
    arguments.push_back(builder.Parameter(function.type(parameter)));
  const ir::Value cotangent = builder.Parameter(function.type(function.results()[0]));
  const auto [results, gradients] =
      compiler::Differentiate(function, arguments, std::vector(arguments.size(), true), cotangent);
  return builder.Finish(ir::Joined({SumAll(results[0] * cotangent), results[0]}, gradients));
}

}  // namespace weft::selftest
