#include <algorithm>

#include "base/division.h"
#include "compiler/ir/ops.h"
#include "compiler/partition/passes.h"
#include "compiler/partition/sample_stages.h"

namespace weft::compiler {
namespace {

using namespace ir;

// `count` slices of `rows` samples each. Fewer than `count` samples are left over.
struct Slicing {
  int64_t count = 0, rows = 0;

  int64_t samples() const { return count * rows; }
};

// A slice should be small enough for a core's own cache, yet have far more work on samples than on what each slice
// repeats: reading the weights, and writing its share of their gradients.
std::optional<Slicing> ChooseSlicing(const Function& function, const SampleStages& stages, int64_t samples,
                                     int64_t threads) {
  // The bytes are those of a slice's largest value.
  constexpr int64_t kLeastBytes = 32 << 10, kMostBytes = 256 << 10, kWorkForEachRepeated = 16;
  int64_t widest = 1, of_sample = 1, repeated = 0;
  for (int position = 0; position < function.size(); ++position) {
    const Instruction& instruction = function[position];
    if (!stages.IsOnSamples(position) || IsView(instruction.opcode) || instruction.operands.empty() ||
        !stages.BatchAxisOf(instruction.result()))
      continue;
    widest = std::max(widest, function.type(instruction.result()).bytes());
    of_sample += function.type(instruction.result()).bytes();
  }
  for (const ValueId value : Joined(stages.inputs(), stages.outputs()))
    repeated += stages.BatchAxisOf(value) ? 0 : function.type(value).bytes();
  const int64_t least = std::max<int64_t>(1, DivideUp(repeated, DivideUp(of_sample, kWorkForEachRepeated)));
  const int64_t fewest_slices = std::max<int64_t>(2, threads);
  const int64_t wanted =
      std::max(least, std::clamp(samples / fewest_slices, kLeastBytes / widest, kMostBytes / widest));
  if (samples / wanted < fewest_slices) return std::nullopt;

  // Threads that finish early idle, and so do all but one while the rest is done.
  const auto cost = [&](int64_t count) {
    const int64_t rows = samples / count, left = samples % count;
    const auto misfit = static_cast<double>(std::max(rows, wanted)) / static_cast<double>(std::min(rows, wanted));
    return static_cast<double>(DivideUp(count, threads) * rows + (left > 0 ? std::max(left, wanted / 2) : 0)) *
           (1 + (misfit - 1) / 20);
  };
  int64_t best = samples / wanted;
  for (int64_t count = std::max<int64_t>(2, samples / wanted / 2);
       count <= std::min(2 * samples / wanted, samples / least); ++count) {
    if (cost(count) < cost(best)) best = count;
  }
  return Slicing{best, samples / best};
}

Values RunSlices(const SampleStages& stages, Slicing slicing, Rewriter& before) {
  ScanBuilder loop(before.target(), slicing.count, /*reverse=*/false);
  const auto input_of = [&](ValueId input) {
    const std::optional<int> axis = stages.BatchAxisOf(input);
    if (!axis) return loop.Invariant(before[input]);
    Dims dims = before[input].dims();
    dims[*axis] = slicing.rows;
    dims.insert(dims.begin() + *axis, slicing.count);
    const Value slices = Reshape(Slice(before[input], *axis, 0, slicing.samples()), dims);
    return loop.Scanned(Transpose(slices, AxisFirst(*axis, slices.rank())));
  };
  Values results = loop.Finish({}, stages.RunOn(slicing.rows, loop.body(), input_of));
  for (size_t i = 0; i < results.size(); ++i) {
    const ValueId output = stages.outputs()[i];
    if (const std::optional<int> axis = stages.BatchAxisOf(output)) {
      Dims dims = before.source().type(output).dims;
      dims[*axis] = slicing.samples();
      results[i] = Reshape(Transpose(results[i], InversePermutation(AxisFirst(*axis, results[i].rank()))), dims);
    } else {
      results[i] = Sum(results[i], {0});
    }
  }
  return results;
}

}  // namespace

std::optional<Function> SpecializeInSlices(const Function& function, const Mesh& mesh, int64_t batch_size,
                                           int threads) {
  if (function.HasAny(HasBody)) return std::nullopt;
  const SampleStages stages(function);
  const int64_t samples = mesh.ShareOf(batch_size);
  const std::optional<Slicing> slicing =
      stages.is_valid() ? ChooseSlicing(function, stages, samples, threads) : std::nullopt;
  if (!slicing) return std::nullopt;
  return stages.Specialize(mesh, batch_size, [&](Rewriter& before) {
    Values results = RunSlices(stages, *slicing, before);
    if (slicing->samples() == samples) return results;
    const Values rest = stages.RunOn(samples - slicing->samples(), before.target(), [&](ValueId input) {
      const std::optional<int> axis = stages.BatchAxisOf(input);
      return axis ? Slice(before[input], *axis, slicing->samples(), samples) : before[input];
    });
    for (size_t i = 0; i < rest.size(); ++i) {
      const std::optional<int> axis = stages.BatchAxisOf(stages.outputs()[i]);
      results[i] = axis ? Concatenate({results[i], rest[i]}, *axis) : results[i] + rest[i];
    }
    return results;
  });
}

}  // namespace weft::compiler
