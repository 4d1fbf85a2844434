#include "runtime/cli/selftest/checks.h"

#include <array>
#include <cmath>
#include <numeric>

#include "compiler/ir/collectives.h"
#include "compiler/ir/text.h"
#include "compiler/model/compile.h"
#include "runtime/cli/selftest/function_cases.h"

namespace weft::selftest {
namespace {

using ir::DType;
using ir::Value;

// Each rank runs it on its own.
Check OfFunction(const char* group, const FunctionCase& function, DType dtype) {
  constexpr int64_t kBatchSize = 3;
  return {
      .group = group,
      .name = function.name,
      .arithmetic = dtype == DType::kF64 ? "fp64" : "fp32",
      .compile =
          [text = function.text](const compiler::Target& target) {
            return compiler::CompileProgram(ProgramOf(WithGradients(ir::ParseFunction(text))), {}, kBatchSize, target);
          },
      .reads = [](const compiler::Program& program) { return RandomArguments(2, program.ConcreteReads(), 0.2, 1.7); },
      .tolerance = dtype == DType::kF64 ? 1e-11 : 2e-5};
}

struct CollectiveCase {
  const char* name;
  int64_t rows;  // On this rank.
  std::function<Value(Value)> apply;
  bool only_moves = false;
};

constexpr int64_t kColumns = 33;

std::vector<CollectiveCase> CollectiveCases(const compiler::Mesh& mesh) {
  const int ranks = mesh.ranks, last = ranks - 1;
  ir::Dims equal(ranks, 5), unequal, parities, everyone(ranks), next;
  std::iota(everyone.begin(), everyone.end(), 0);
  for (const int64_t rank : everyone) {
    unequal.push_back((rank + 2) % 3);
    parities.push_back(rank % 2);
    next.push_back((rank + 1) % ranks);
  }
  const ir::Dims of_parity(std::ranges::count(parities, mesh.rank % 2), 5);
  const auto total = [](const ir::Dims& sizes) { return std::reduce(sizes.begin(), sizes.end()); };
  const auto gather = [&](const char* name, const ir::Dims& sizes) {
    return CollectiveCase{name, sizes[mesh.rank], [=](Value x) { return AllGather(x, total(sizes), {sizes}); }, true};
  };
  const auto scatter = [&](const char* name, const ir::Dims& sizes) {
    return CollectiveCase{name, total(sizes),
                          [=, own = sizes[mesh.rank]](Value x) { return ReduceScatter(x, own, {sizes}); }};
  };
  return {{"allreduce", 2000, [](Value x) { return AllReduce(x); }},
          {"allreduce of maxima", 5, [](Value x) { return AllReduce(x, {ir::Reduction::kMax}); }},
          {"allreduce within groups", 5, [=](Value x) { return AllReduce(x, {.groups = parities}); }},
          gather("allgather", equal),
          gather("allgather of unequal blocks", unequal),
          scatter("reduce-scatter", equal),
          scatter("reduce-scatter of unequal blocks", unequal),
          {"broadcast", 5, [=](Value x) { return BroadcastFrom(x, last); }, true},
          {"reduce", 5, [=](Value x) { return ReduceTo(x, last); }},
          {"exchange with neighbors", 5, [=](Value x) { return Mix(x, {everyone, next, std::vector(ranks, 1.0)}); }},
          {"allgather within groups", 5, [=](Value x) { return AllGather(x, total(of_parity), {of_parity, parities}); },
           true},
          {"reduce-scatter within groups", total(of_parity),
           [=](Value x) { return ReduceScatter(x, 5, {of_parity, parities}); }},
          {"all-to-all", 5,
           [=, rank = mesh.rank](Value x) {
             std::vector<ir::Parcel> incoming = {{(rank + last) % ranks, x}};
             Swap({{(rank + 1) % ranks, x}}, incoming, ranks);
             return incoming[0].value;
           },
           true}};
}

// On small whole numbers, so that all results are exact.
Check OfCollective(const CollectiveCase& collective, DType dtype, const compiler::Mesh& mesh) {
  const auto compile = [=](const compiler::Target& target) {
    ir::Builder builder;
    const Value result = collective.apply(builder.Parameter({dtype, {collective.rows, kColumns}}));
    return compiler::CompileProgram(ProgramOf(builder.Finish({result}), {ir::Distribution::kVarying}), mesh, 1, target);
  };
  const auto reads = [rank = mesh.rank](const compiler::Program& program) {
    Arrays values = RandomArguments(rank, program.ConcreteReads(), -100, 100);
    for (double& value : values[0]) value = std::round(value);
    return values;
  };
  return {.group = "collective",
          .name = collective.name,
          .arithmetic = dtype == DType::kBF16 ? "bf16" : (dtype == DType::kF64 ? "fp64" : "fp32"),
          .compile = compile,
          .reads = reads};
}

// The ranks share its mini-batch.
Check OfModel(const ModelCase& model, const std::string& name, Precision precision, const compiler::Mesh& mesh) {
  return {.group = "training step",
          .name = name,
          .precision = precision,
          .arithmetic = std::array{"fp32", "tf32", "bf16"}[static_cast<int>(precision)],
          .compile = [=](const compiler::Target& target) { return PlanOf(model, target, mesh); },
          .reads = [=](const compiler::Program& step) { return FirstReads(model, step, mesh); },
          .tolerance = ToleranceOf(precision, model.has_kinks),
          .measures_changes = true};
}

std::vector<Check> OfModels(Precision precision, const compiler::Mesh& mesh) {
  using Mask = AttentionShape::Mask;
  std::vector<Check> checks = {
      OfModel(Perceptron(37, 21, 19), "dense layers of odd sizes", precision, mesh),
      OfModel(Perceptron(48, 64, 40), "dense layers", precision, mesh),
      OfModel(DifferentialEquation(), "derivative layers", precision, mesh),
      OfModel(FewChannels(), "convolutions with few channels", precision, mesh),
      OfModel(ResidualNetwork(16, 4, 6, /*has_kinks=*/false), "convolutions and batch normalization", precision, mesh),
      OfModel(LstmOverGru(5, 32, 19), "recurrent cells", precision, mesh),
      OfModel(TransformerBlock({}), "causal attention", precision, mesh)};
  if (precision == Precision::kFp32) {
    checks.push_back(OfModel(LinearLayersOverRelu(), "epilogues of products", precision, mesh));
    return checks;
  }
  checks.push_back(OfModel(GraphNetwork(19, 24, 5), "batched products", precision, mesh));
  if (precision != Precision::kBf16) return checks;
  // Their operands pass through each stage of shared memory several times.
  checks.push_back(OfModel(Perceptron(2056, 16, 24), "deep products", precision, mesh));
  checks.push_back(OfModel(DeepGelu(), "epilogues of products", precision, mesh));
  checks.push_back(OfModel(BiasedConvolutions(), "epilogues of convolutions", precision, mesh));
  checks.push_back(OfModel(TransformerBlock({Mask::kBanded}), "attention with a mask", precision, mesh));
  // cuDNN draws masks of its own, so only the check that weft makes when it loads the step can judge the values.
  checks.emplace_back(OfModel(TransformerBlock({Mask::kNone, 0.25}), "attention with dropout", precision, mesh))
      .tolerance = std::numeric_limits<double>::max();
  return checks;
}

}  // namespace

std::vector<Check> AllChecks(const compiler::Mesh& mesh, bool is_gpu) {
  std::vector<Check> checks;
  for (const FunctionCase& function : PrimitiveCases()) {
    checks.push_back(OfFunction("primitive", function, DType::kF32));
    if (const std::optional<FunctionCase> wide = InDoubles(function))
      checks.push_back(OfFunction("primitive", *wide, DType::kF64));
  }
  for (const FunctionCase& function : LargeCases()) checks.push_back(OfFunction("large kernel", function, DType::kF32));
  if (mesh.ranks == 1) checks.push_back({.group = "collective", .name = "all", .obstacle = "they need several ranks"});
  for (const CollectiveCase& collective : mesh.ranks == 1 ? std::vector<CollectiveCase>() : CollectiveCases(mesh)) {
    checks.push_back(OfCollective(collective, DType::kF32, mesh));
    checks.push_back(OfCollective(collective, collective.only_moves ? DType::kBF16 : DType::kF64, mesh));
  }
  for (const Precision precision : {Precision::kFp32, Precision::kTf32, Precision::kBf16})
    checks = ir::Joined(std::move(checks), OfModels(precision, mesh));
  for (Check& check : is_gpu ? OfModels(Precision::kTf32, mesh) : std::vector<Check>()) {
    check.group = "plain kernels";
    check.plain_kernels = true;
    checks.push_back(std::move(check));
  }
  return checks;
}

}  // namespace weft::selftest
