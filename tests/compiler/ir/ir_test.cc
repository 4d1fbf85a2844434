#include "base/check.h"
#include "compiler/ir/collectives.h"
#include "compiler/ir/text.h"
#include "compiler/partition/passes.h"
#include "compiler/simplify/passes.h"
#include "tests/support/backends.h"

namespace weft::ir {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::ThrowsMessage;

TEST(Text, ReadsBackWhatItPrints) {
  const std::string text = R"(%0 = parameter : f32[3,B,4]@1
%1 = constant values=[0.1] : f32[B,4]
%2 %3 = scan %1 %0 length=3 carried=1 scanned=1 reverse=1 body={
  %0 = parameter : f32[B,4]
  %1 = parameter : f32[B,4]
  %2 = add %0 %1 : f32[B,4]
  return %2 %0
  } stops_early=0 : f32[B,4] f32[3,B,4]
%4 %5 = split %2 axis=1 sizes=[1,3] : f32[B,1] f32[B,3]
%6 = reduce %5 kind=max axes=[1] rank_group=0 : f32[B]
return %6 %3
)";
  EXPECT_EQ(ToText(ParseFunction(text)), text);
}

TEST(Verifier, RejectsMalformedFunctions) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"%c = add %a %b : f32[B,2]", "do not match"},
      {"%c = tanh %a : f32[B,3]", "wrong type"},
      {"%c = reshape %a : f32[2,B]", "mixes samples"},
      {"%c %d = split %b axis=1 sizes=[1,1] : f32[B,1] f32[B,1]", "do not span"},
      {"%c = dot %a %b lhs_contracted=[1] rhs_contracted=[1] : f32[B,B]", "do not match"},
      {"%c = transpose %a axes=[1,1] : f32[2,2]", "permutation"},
      {"%c = tanh %z : f32[B,2]", "undefined"},
  };
  for (const auto& [line, complaint] : cases) {
    const std::string text = "%a = parameter : f32[B,2]  %b = parameter : f32[B,3] " + line + " return %c";
    EXPECT_THAT([&] { ParseFunction(text); }, ThrowsMessage<InternalError>(HasSubstr(complaint))) << line;
  }
}

TEST(Builder, ReusesEqualInstructionsButNotCollectives) {
  Builder builder;
  const Value x = builder.Parameter({DType::kF32, {2}});
  EXPECT_EQ(Exp(x + 1), Exp(x + 1));
  EXPECT_NE(x + 1, x + 2);
  EXPECT_NE(AllReduce(x), AllReduce(x));
}

TEST(Simplify, FoldsIdentitiesConstantsAndViews) {
  const Function function = ParseFunction(R"(
    %x = parameter : f32[2,3]
    %half = constant values=[0.5] : f32[]
    %one = add %half %half : f32[]
    %ones = broadcast %one axes=[] : f32[2,3]
    %same = multiply %x %ones : f32[2,3]
    %a %b = split %same axis=1 sizes=[1,2] : f32[2,1] f32[2,2]
    %whole = concatenate %a %b axes=[1] : f32[2,3]
    %t = transpose %whole axes=[1,0] : f32[3,2]
    %back = transpose %t axes=[1,0] : f32[2,3]
    %y = tanh %back : f32[2,3]
    return %y)");
  EXPECT_EQ(ToText(compiler::Simplify(function)), "%0 = parameter : f32[2,3]\n%1 = tanh %0 : f32[2,3]\nreturn %1\n");
}

TEST(Simplify, KeepsTheCollectivesOfARankWithoutSamples) {
  const Function function = ParseFunction(R"(
    %x = parameter : f32[0,3]
    %local = reduce %x kind=sum axes=[0] : f32[3]
    %sum = all_reduce %local : f32[3]
    %y = broadcast %sum axes=[1] : f32[0,3]
    %z = add %x %y : f32[0,3]
    return %z)");
  EXPECT_THAT(ToText(compiler::Simplify(function)), HasSubstr("%1 = constant values=[0] : f32[3]\n%2 = all_reduce %1"));
}

TEST(FormComposites, FoldsSoftmaxIntoCrossEntropyThroughViews) {
  const std::string text = ToText(compiler::FormComposites(ParseFunction(R"(
    %x = parameter : f32[B,6]
    %t = parameter : f32[B,3,2]
    %p = softmax %x axes=[1] : f32[B,6]
    %r = reshape %p : f32[B,2,3]
    %q = transpose %r axes=[0,2,1] : f32[B,3,2]
    %y = cross_entropy %q %t : f32[B,3,2]
    return %y)")));
  EXPECT_THAT(text, HasSubstr("= softmax_cross_entropy %0 "));
  EXPECT_THAT(text, Not(HasSubstr("= softmax %")));
}

TEST(PlaceCollectives, AddsPartialSumsBeforeReducingThemOnce) {
  const compiler::Program program = weft::testing::ProgramOf(ParseFunction(R"(
    %x = parameter : f32[B,2]
    %a = reduce %x kind=sum axes=[0] : f32[2]
    %e = exp %x : f32[B,2]
    %b = reduce %e kind=sum axes=[0] : f32[2]
    %g = add %a %b : f32[2]
    %y = multiply %g %g : f32[2]
    return %y %g)"));
  EXPECT_THAT(ToText(compiler::PlaceCollectives(program, {.ranks = 2})),
              ::testing::EndsWith("%4 = add %1 %3 : f32[2]@partial\n"
                                  "%5 = reshard %4 : f32[2]@replicated\n"
                                  "%6 = multiply %5 %5 : f32[2]@replicated\nreturn %6 %5\n"));
}

}  // namespace
}  // namespace weft::ir
