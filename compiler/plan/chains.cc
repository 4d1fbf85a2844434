// Finds the library calls that can take over work from a kernel, and makes one step of the two.

#include <algorithm>
#include <numeric>

#include "compiler/plan/passes.h"
#include "compiler/plan/remainder.h"
#include "compiler/simplify/gpu_strategy.h"

namespace weft::compiler {
namespace {

// A tensor of a call that a nest may loop over: its result, or an operand with the product's depth as its rows.
struct MatrixOfCall {
  View view;
  std::optional<int> operand{};
};

std::vector<MatrixOfCall> MatricesOf(const Call& call) {
  std::vector<MatrixOfCall> matrices;
  const View& result = call.results[0];
  if (call.workspace < 0 || !IsF32OrBf16(result.dtype)) return matrices;
  if (call.opcode == ir::Opcode::kDot && result.dims[0] == 1) {
    matrices = {
        {result.Transpose({1, 2})}, {call.operands[0].Transpose({2, 1}), 0}, {call.operands[1].Transpose({1, 2}), 1}};
    std::erase_if(matrices, [](const MatrixOfCall& matrix) { return matrix.view.size() < kLeastForProductEpilogue; });
  } else if ((call.opcode == ir::Opcode::kConvolution || call.opcode == ir::Opcode::kConvolutionToInput) &&
             call.channels_last && result.size() >= kLeastForConvolutionEpilogue) {
    const ir::Dims dims = {result.size() / result.dims[1], result.dims[1]};
    matrices.push_back({*result.Transpose(AxisOrder(result.rank(), true)).Reshape(dims)});
  }
  return matrices;
}

int64_t CountReads(const Kernel& kernel, int buffer) {
  int64_t reads = 0;
  ForEachBuffer({kernel}, [&](int used, bool is_written) { reads += used == buffer && !is_written ? 1 : 0; });
  return reads;
}

class Chainer {
 public:
  Chainer(std::vector<Step>& steps, const Target& target, std::vector<Buffer>& buffers)
      : steps_(steps),
        target_(target),
        buffers_(buffers),
        readers_(buffers.size()),
        dependents_(steps.size()),
        places_(steps.size()),
        is_chained_(steps.size()) {
    std::iota(places_.begin(), places_.end(), 0);
    for (int step = 0; step < std::ssize(steps); ++step) {
      for (const int earlier : steps[step].after) dependents_[earlier].push_back(step);
      ForEachBuffer(steps[step], [&](int buffer, bool is_written) {
        if (!is_written && (readers_[buffer].empty() || readers_[buffer].back() != step))
          readers_[buffer].push_back(step);
      });
    }
  }

  void Run() {
    // Backwards, so that a kernel that follows several calls joins the last, and delays none.
    for (int step = static_cast<int>(steps_.size()) - 1; step >= 0; --step) {
      if (std::holds_alternative<Call>(steps_[step].work)) ChainCall(step);
    }
    if (!chains_.empty()) ReplaceSteps();
  }

 private:
  using Steps = absl::InlinedVector<int, 3>;

  struct Draft {
    Steps members;  // The call, the kernel, and any second stage of its sums.
    std::vector<Step> alternative;
  };

  const Call& CallAt(int step) const { return std::get<Call>(steps_[step].work); }
  // Null unless the step is a kernel that a chain can still have.
  const Kernel* FreeKernelAt(int step) const {
    const auto* kernel = std::get_if<Kernel>(&steps_[step].work);
    return kernel == nullptr || kernel->HasProducts() || is_chained_[step] ? nullptr : kernel;
  }
  bool IsTemporary(int buffer) const { return buffers_[buffer].kind == Buffer::Kind::kArena; }

  void ChainCall(int call) {
    for (const MatrixOfCall& matrix : MatricesOf(CallAt(call))) {
      // Sharing an operand among many steps must not make this quadratic.
      constexpr size_t kMostReaders = 16;
      if (readers_[matrix.view.buffer].size() > kMostReaders) continue;
      for (const int reader : readers_[matrix.view.buffer]) {
        const Kernel* kernel = FreeKernelAt(reader);
        for (size_t nest = 0; kernel != nullptr && nest < kernel->nests.size(); ++nest) {
          for (const bool takes_sums : {true, false}) {
            const size_t buffers = buffers_.size();
            std::optional<Draft> draft = DraftOf(call, matrix, reader, nest, takes_sums);
            if (draft && SavesEnough(*draft, matrix.view) && Adopt(std::move(*draft))) return;
            buffers_.resize(buffers);
          }
        }
      }
    }
  }

  std::optional<Absorption> Absorb(const Call& call, const MatrixOfCall& matrix, const NestOverMatrix& nest,
                                   AbsorptionOptions options) const {
    if (matrix.operand) return AbsorbSumOfOperand(call, *matrix.operand, nest, buffers_);
    return call.opcode == ir::Opcode::kDot ? AbsorbActivation(call, nest, options, target_, buffers_)
                                           : AbsorbIntoConvolution(call, nest, options, buffers_);
  }

  std::optional<Draft> DraftOf(int call, const MatrixOfCall& matrix, int reader, size_t index, bool takes_sums) const {
    const Kernel& kernel = *FreeKernelAt(reader);
    const std::optional<NestOverMatrix> nest = NestOverMatrix::Of(kernel.nests[index], matrix.view);
    if (!nest) return std::nullopt;
    const int result = CallAt(call).results[0].buffer;
    const bool keeps_result =
        matrix.operand || !IsTemporary(result) || readers_[result].size() > 1 || CountReads(kernel, result) > 1;
    const std::optional<Absorption> absorption = Absorb(CallAt(call), matrix, *nest, {keeps_result, takes_sums});
    if (!absorption || HasHazard(absorption->call, kernel, result)) return std::nullopt;
    std::optional<Remainder> remainder = RemainderOf(*nest, *absorption);
    if (!remainder) return std::nullopt;

    Kernel rest = kernel;
    rest.nests[index] = std::move(remainder->nest);
    std::erase_if(rest.nests, [](const Nest& each) { return each.nodes.empty(); });
    if (!keeps_result && CountReads(rest, result) > 0) return std::nullopt;
    Draft draft = {{call, reader}, {{absorption->call}}};
    if (!rest.nests.empty()) draft.alternative.push_back({std::move(rest)});
    if (!remainder->partial_sums.empty() && !AddSecondStage(remainder->partial_sums, draft)) return std::nullopt;
    return draft;
  }

  // Whether the epilogue would read the call's result from memory, or write what it or the kernel has yet to read.
  static bool HasHazard(const Call& fused, const Kernel& kernel, int result) {
    const auto is_operand = [&](int buffer) { return std::ranges::count(fused.operands, buffer, &View::buffer) > 0; };
    return is_operand(result) || std::ranges::any_of(fused.results, [&](const View& written) {
             return is_operand(written.buffer) || (written.buffer != result && CountReads(kernel, written.buffer) > 0);
           });
  }

  bool AddSecondStage(const std::vector<PartialSums>& partial_sums, Draft& draft) const {
    const Steps& readers = readers_[partial_sums[0].view.buffer];
    const auto goes_only_there = [&](const PartialSums& sums) {
      return IsTemporary(sums.view.buffer) && readers_[sums.view.buffer] == readers;
    };
    if (readers.size() != 1 || FreeKernelAt(readers[0]) == nullptr ||
        !std::ranges::all_of(partial_sums, goes_only_there))
      return false;
    std::optional<Kernel> second_stage = WithTotals(*FreeKernelAt(readers[0]), partial_sums);
    if (!second_stage) return false;
    draft.members.push_back(readers[0]);
    draft.alternative.push_back({std::move(*second_stage)});
    return true;
  }

  // Most of one pass over the matrix.
  bool SavesEnough(const Draft& draft, const View& matrix) const {
    int64_t saved = 0;
    for (const int member : draft.members) saved += BytesMoved(steps_[member]);
    for (const Step& step : draft.alternative) saved -= BytesMoved(step);
    return 2 * saved > matrix.size() * ir::SizeOf(matrix.dtype);
  }

  // A chain runs in the place of one of its members: after all that any of them waits for, and before all that waits.
  bool Adopt(Draft draft) {
    const auto is_member = [&](int step) { return std::ranges::count(draft.members, step) > 0; };
    if (std::ranges::any_of(steps_[draft.members[0]].after, is_member)) return false;
    int last_before = -1, first_after = static_cast<int>(steps_.size());
    for (const int member : draft.members) {
      for (const int other : steps_[member].after)
        last_before = is_member(other) ? last_before : std::max(last_before, places_[other]);
      for (const int other : dependents_[member])
        first_after = is_member(other) ? first_after : std::min(first_after, places_[other]);
    }
    const auto* place =
        std::ranges::find_if(draft.members, [&](int at) { return last_before < at && at < first_after; });
    if (place == draft.members.end()) return false;
    for (const int member : draft.members) places_[member] = *place, is_chained_[member] = true;
    chains_.push_back(std::move(draft));
    return true;
  }

  Step ChainOf(Draft draft) {
    Step step = {.work = Chain{}, .alternative = std::move(draft.alternative)};
    for (const int member : draft.members) {
      Step& link = std::get<Chain>(step.work).steps.emplace_back(std::move(steps_[member]));
      for (const int earlier : std::exchange(link.after, {})) {
        const auto* inside = std::ranges::find(draft.members, earlier);
        inside == draft.members.end() ? step.after.push_back(earlier)
                                      : link.after.push_back(static_cast<int>(inside - draft.members.begin()));
      }
      SortAndDeduplicate(link.after);
      step.origins = ir::Joined(std::move(step.origins), link.origins);
    }
    SortAndDeduplicate(step.origins);
    return step;
  }

  void ReplaceSteps() {
    for (Draft& draft : chains_) {
      const int place = places_[draft.members[0]];
      steps_[place] = ChainOf(std::move(draft));
    }
    std::vector<Step> kept;
    std::vector<int> numbers(steps_.size());
    for (int place = 0; place < std::ssize(steps_); ++place) {
      if (places_[place] != place) continue;
      numbers[place] = static_cast<int>(kept.size());
      std::vector<int>& after = kept.emplace_back(std::move(steps_[place])).after;
      for (int& earlier : after) earlier = numbers[places_[earlier]];
      SortAndDeduplicate(after);
    }
    steps_ = std::move(kept);
  }

  std::vector<Step>& steps_;
  const Target& target_;
  std::vector<Buffer>& buffers_;
  std::vector<Steps> readers_;  // By buffer.
  // By step.
  std::vector<Steps> dependents_;
  std::vector<int> places_;
  std::vector<bool> is_chained_;
  std::vector<Draft> chains_;
};

}  // namespace

void AddEpilogues(std::vector<Step>& steps, const Target& target, std::vector<Buffer>& buffers) {
  Chainer(steps, target, buffers).Run();
}

}  // namespace weft::compiler
