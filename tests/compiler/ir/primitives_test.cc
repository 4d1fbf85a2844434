#include <absl/strings/str_cat.h>

#include "compiler/ir/ops.h"
#include "compiler/ir/text.h"
#include "runtime/cli/selftest/function_cases.h"
#include "tests/support/backends.h"

namespace weft::ir {
namespace {

using selftest::CaseOn;
using selftest::FunctionCase;
using selftest::WithGradients;
using weft::testing::ArrayNear;
using weft::testing::Arrays;
using weft::testing::FunctionRunner;
using weft::testing::RandomArguments;

constexpr int64_t kBatchSize = 3;

const std::vector<FunctionCase> kCases = selftest::PrimitiveCases();

class Gradient : public ::testing::TestWithParam<FunctionCase> {};

TEST_P(Gradient, MatchesFiniteDifferences) {
  constexpr double kStep = 1e-6;
  FunctionRunner run(WithGradients(ParseFunction(GetParam().text)), Device::kReference, kBatchSize);
  const Arrays arguments = RandomArguments(1, run.parameters(), 0.2, 1.7);
  const Arrays results = run(arguments);
  for (size_t i = 0; i + 1 < arguments.size(); ++i) {
    std::vector<double> differences;
    for (size_t entry = 0; entry < arguments[i].size(); ++entry) {
      Arrays above = arguments, below = arguments;
      above[i][entry] += kStep;
      below[i][entry] -= kStep;
      differences.push_back((run(above)[0][0] - run(below)[0][0]) / (2 * kStep));
    }
    EXPECT_THAT(results[i + 2], ArrayNear(differences, 1e-6)) << "parameter " << i;
    EXPECT_THAT(differences, ::testing::Contains(::testing::Ne(0))) << "the case would pass a zero gradient";
  }
}

INSTANTIATE_TEST_SUITE_P(Primitives, Gradient, ::testing::ValuesIn(kCases),
                         [](const auto& row) { return row.param.name; });

TEST(Primitives, AllHaveACase) {
  // `stop_gradient` disagrees with finite differences by design. Attention runs only as cuDNN's, and has tests of its
  // own. So have the collectives and the changes of layout, on several ranks.
  std::string all = " stop_gradient elementwise attention attention_gradient parallel_scan parallel_scan_gradient ";
  for (const FunctionCase& c : kCases) all += c.text;
  for (const auto& info : AllOpcodes()) {
    if (IsCollective(info.opcode) || ChangesLayout(info.opcode)) continue;
    EXPECT_THAT(all, ::testing::HasSubstr(" " + std::string(info.name) + " "));
  }
  for (const auto& info : AllScalarOps()) EXPECT_THAT(all, ::testing::HasSubstr(" " + std::string(info.name) + " "));
}

void ExpectAgreement(const Function& function, Device device, double tolerance,
                     const std::optional<Arrays>& given = {}) {
  FunctionRunner reference(function, Device::kReference, kBatchSize), run(function, device, kBatchSize);
  const Arrays arguments = given.value_or(RandomArguments(2, run.parameters(), 0.2, 1.7));
  const Arrays want = reference(arguments), got = run(arguments);
  for (size_t i = 0; i < want.size(); ++i) EXPECT_THAT(got[i], ArrayNear(want[i], tolerance)) << "result " << i;
}

class OnDevice : public weft::testing::DeviceTest {};

TEST_P(OnDevice, PrimitivesAndGradientsMatchTheReference) {
  for (const auto& [name, text] : kCases) {
    SCOPED_TRACE(name);
    ExpectAgreement(WithGradients(ParseFunction(text)), GetParam(), 3e-6);
  }
}

TEST_P(OnDevice, DoublesKeepTheirPrecision) {
  for (const FunctionCase& single : kCases) {
    SCOPED_TRACE(single.name);
    if (const std::optional<FunctionCase> wide = selftest::InDoubles(single))
      ExpectAgreement(WithGradients(ParseFunction(wide->text)), GetParam(), 1e-12);
  }
}

TEST_P(OnDevice, LongReductionsAlongEitherAxis) {
  for (const char* reduction : {"axes=[0,1,2] : f32[]", "axes=[0,2] : f32[3]", "axes=[0,1] : f32[1031]",
                                "axes=[2] : f32[400,3]", "axes=[0] : f32[3,1031]"}) {
    SCOPED_TRACE(reduction);
    ExpectAgreement(
        ParseFunction(CaseOn("", {"[400,3,1031]"}, absl::StrCat("%y = reduce %a kind=sum ", reduction)).text),
        GetParam(), 3e-6);
  }
  for (const char* dims : {"[20000]", "[20011]"}) {
    ExpectAgreement(ParseFunction(CaseOn("", {dims}, "%y = reduce %a kind=max axes=[0] : f32[]").text), GetParam(), 0);
  }
  ExpectAgreement(WithGradients(ParseFunction(CaseOn("", {"[B,1500]"}, "%y = softmax %a axes=[1] : f32[B,1500]").text)),
                  GetParam(), 3e-6);
}

TEST_P(OnDevice, ProductsWhoseRowsAreWholePages) {
  const FunctionCase product =
      CaseOn("", {"[2,40,9]", "[2,9,1024]"},
             "%y = dot %a %b lhs_contracted=[2] rhs_contracted=[1] lhs_batch=[0] rhs_batch=[0] : f32[2,40,1024]");
  ExpectAgreement(ParseFunction(product.text), GetParam(), 3e-6);
  ExpectAgreement(
      WithGradients(ParseFunction(
          CaseOn("", {"[40,33]", "[33,1024]"}, "%y = dot %a %b lhs_contracted=[1] rhs_contracted=[0] : f32[40,1024]")
              .text)),
      GetParam(), 3e-6);
}

TEST_P(OnDevice, ExtremeValuesMatchTheReference) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const std::vector<double> values = {std::nan(""), kInfinity, -kInfinity, 0, -200, 1000, -1e30F};
  for (const char* op : {"exp", "tanh", "relu", "sqrt", "log"}) {
    SCOPED_TRACE(op);
    ExpectAgreement(ParseFunction(CaseOn("", {"[7]"}, absl::StrCat("%y = ", op, " %a : f32[7]")).text), GetParam(),
                    1e-6, Arrays{values});
  }
  for (const char* op : {"max", "sigmoid"}) {
    SCOPED_TRACE(op);
    ExpectAgreement(ParseFunction(CaseOn("", {"[7]", "[7]"}, absl::StrCat("%y = ", op, " %a %b : f32[7]")).text),
                    GetParam(), 1e-6, Arrays{values, std::vector(7, 0.25)});
  }
}

TEST_P(OnDevice, NarrowTypesRoundAsTheyAreStored) {
  FunctionRunner run(ParseFunction(R"(%a = parameter : f32[3]  %h = cast %a : bf16[3]  %w = cast %h : f32[3]
      %i = cast %a : i32[3]  %p = cast %a : bool[3]  return %h %w %i %p)"),
                     GetParam());
  // 257 and 259 lie halfway between neighbours in bf16, and go to the even one.
  EXPECT_EQ(run({{257, -259, 0}}), (Arrays{{256, -260, 0}, {256, -260, 0}, {257, -259, 0}, {1, 1, 0}}));
}

INSTANTIATE_TEST_SUITE_P(Primitives, OnDevice, ::testing::ValuesIn(weft::testing::kOptimizedDevices),
                         ::testing::PrintToStringParamName());

}  // namespace
}  // namespace weft::ir
