#include "compiler/model/layers/settle_rows.h"

#include <absl/container/flat_hash_set.h>
#include <absl/strings/str_cat.h>

#include <algorithm>

#include "compiler/ir/collectives.h"
#include "compiler/ir/rewriter.h"
#include "compiler/model/structure/variables.h"

namespace weft::compiler {
namespace {

using namespace ir;

// What the batch axis of a value holds. An operation takes the last kind among its operands.
enum class Rows : uint8_t {
  kAbsent,
  kAlike,     // The same for every sample.
  kNumbered,  // A function of each row's position, such as noise. Both can be made with any number of rows.
  kOwn,       // The rank's samples.
  kGathered,
};

Type WithRows(Type type, int64_t rows) {
  std::ranges::replace(type.dims, kBatch, rows);
  return type;
}

Values EmitWithRows(const Function& source, const Instruction& instruction, const Values& operands, int64_t rows,
                    Builder& builder) {
  Attributes attributes = instruction.attributes;
  if (instruction.Is(Opcode::kScan)) {
    ScanAttr scan = instruction.attr<ScanAttr>();
    const auto resize = [&](const Instruction& step, Rewriter& rewriter) -> std::optional<Values> {
      return EmitWithRows(rewriter.source(), step, rewriter.Operands(step), rows, rewriter.target());
    };
    scan.body = std::make_shared<const Function>(Rewrite(*scan.body, resize));
    attributes = scan;
  }
  builder.set_origin(instruction.origin);
  return builder.Emit(instruction.opcode, operands, attributes, WithRows(source.type(instruction.result()), rows));
}

bool TakesOwnRows(const Instruction& step) {
  return step.Is(Opcode::kBatchNormalize) || step.Is(Opcode::kParallelScan);
}

class RowSettler {
 public:
  RowSettler(const Program& forward, const Request& request, LayerFailure fail)
      : function_(forward.function),
        request_(request),
        fail_(fail),
        rewriter_(function_, builder_),
        rows_(function_.value_count()) {
    for (size_t i = 0; i < forward.reads.size(); ++i) {
      if (forward.reads[i].name.starts_with(variable::kErrorSignals)) taps_.insert(function_.parameters()[i]);
    }
  }

  Function Settle() {
    for (const Instruction& instruction : function_.instructions()) {
      builder_.set_origin(instruction.origin);
      const Rows rows = IsCollective(instruction.opcode) ? Communicate(instruction) : Compute(instruction);
      for (int i = 0; i < instruction.result_count; ++i)
        rows_[instruction.result(i)] = BatchAxis(function_.type(instruction.result(i)).dims) ? rows : Rows::kAbsent;
    }
    // Of a gathered output, each rank keeps the rows that came from it.
    Values results = rewriter_.Results();
    for (size_t i = 0; i < results.size(); ++i) {
      if (rows_[function_.results()[i]] == Rows::kGathered) results[i] = OwnRows(results[i]);
    }
    return builder_.Finish(results);
  }

 private:
  bool IsTap(const Instruction& step) const { return step.Is(ScalarOp::kAdd) && taps_.contains(step.operands[1]); }

  Rows Compute(const Instruction& instruction) {
    // An error signal has a row for each of the rank's samples, so others are not kept.
    if (IsTap(instruction) && rows_[instruction.operands[0]] != Rows::kOwn) {
      rewriter_[instruction.result()] = rewriter_[instruction.operands[0]];
      return rows_[instruction.operands[0]];
    }
    // Weights stay whole here: a sharded layer pools all ranks' samples, which may have met different values.
    if (instruction.Is(Opcode::kShard)) {
      rewriter_[instruction.result()] =
          Shard(rewriter_[instruction.operands[0]], {{}, instruction.attr<ShardAttr>().gradient_layout});
      return Rows::kAbsent;
    }
    Rows rows = instruction.Is(Opcode::kIota) ? Rows::kNumbered : Rows::kAlike;
    if (instruction.Is(Opcode::kParameter)) rows = Rows::kOwn;
    for (const ValueId operand : instruction.operands) rows = std::max(rows, rows_[operand]);
    if (rows == Rows::kGathered) {
      ComputeOnGathered(instruction);
      return rows;
    }
    rewriter_.Copy(instruction);
    return TakesOwnRows(instruction) ? Rows::kOwn : rows;
  }

  void ComputeOnGathered(const Instruction& instruction) {
    Values operands;
    for (const ValueId operand : instruction.operands) {
      if (rows_[operand] == Rows::kOwn) {
        throw fail_(instruction.origin, "combines a gathered mini-batch with a rank's own samples")
            .Hint("pass the one through reduce_scatter, or the other through all_gather");
      }
      operands.push_back(Resized(operand, request_.batch_size));
    }
    const Dims& dims = function_.type(instruction.result()).dims;
    if (TakesOwnRows(instruction) || (!BatchAxis(dims) && !dims.empty())) {
      throw fail_(instruction.origin, "works across samples, which it cannot do on a gathered mini-batch")
          .Hint("put it before the all_gather, or after a reduce_scatter");
    }
    Values results = EmitWithRows(function_, instruction, operands, request_.batch_size, builder_);
    if (dims.empty()) results[0] = AsPartial(results[0]);  // The objective or a metric, which sum over all ranks' rows.
    rewriter_.Map(instruction, results);
  }

  Rows Communicate(const Instruction& collective) {
    const ValueId x = collective.operands[0];
    Value& result = rewriter_[collective.result()];
    if (collective.Is(Opcode::kAllGather)) {
      if (rows_[x] == Rows::kGathered) throw fail_(collective.origin, "takes a mini-batch that is already gathered");
      result = AllGather(rewriter_[x], request_.batch_size);
      return Rows::kGathered;
    }
    if (collective.Is(Opcode::kReduceScatter)) {
      if (rows_[x] == Rows::kOwn) {
        throw fail_(collective.origin, "needs the whole mini-batch on each rank, but takes a rank's own samples")
            .Hint("it is the way back from an all_gather");
      }
      result = ReduceScatter(Resized(x, request_.batch_size), kBatch);
      return Rows::kOwn;
    }
    if (rows_[x] == Rows::kAlike) {
      const Dims& dims = function_.type(x).dims;
      const Value row = Reshape(Resized(x, 1), {dims.begin() + 1, dims.end()});
      result = Spread(rewriter_.Clone(collective, {row})[0], dims, {0});
      return Rows::kAlike;
    }
    if (rows_[x] != Rows::kGathered && request_.knows_mesh && request_.batch_size % request_.mesh.ranks != 0) {
      throw fail_(collective.origin, absl::StrCat("needs as many samples on each rank, but ", request_.mesh.ranks,
                                                  " ranks do not divide a mini-batch of ", request_.batch_size))
          .Hint("make mini_batch_size and the size of each data set multiples of the number of ranks");
    }
    result = rewriter_.Clone(collective, {rewriter_[x]})[0];
    return std::max(rows_[x], Rows::kOwn);
  }

  bool CanResize(ValueId value) const { return rows_[value] == Rows::kAlike || rows_[value] == Rows::kNumbered; }

  // Makes a value again with this many rows, if it can be. It works on what has been written, where an exchanged row is
  // a plain broadcast.
  Value Resized(ValueId value, int64_t rows) {
    if (!CanResize(value)) return rewriter_[value];
    const Function& written = builder_.function();
    const int origin = builder_.origin();
    const auto is_ready = [&](ValueId id) {
      return !BatchAxis(written.type(id).dims) || resized_.contains({id, rows});
    };
    const auto image = [&](ValueId id) {
      return resized_.contains({id, rows}) ? resized_[{id, rows}] : Value(builder_, id);
    };
    for (std::vector pending = {rewriter_[value].id()}; !pending.empty();) {
      const Instruction& step = written.definition(pending.back());
      if (is_ready(pending.back())) {
        pending.pop_back();
      } else if (const auto* missing = std::ranges::find_if_not(step.operands, is_ready);
                 missing != step.operands.end()) {
        pending.push_back(*missing);
      } else {
        Values operands;
        for (const ValueId operand : step.operands) operands.push_back(image(operand));
        const Values results = EmitWithRows(written, step, operands, rows, builder_);
        for (int i = 0; i < step.result_count; ++i) resized_[{step.result(i), rows}] = results[i];
      }
    }
    builder_.set_origin(origin);
    return image(rewriter_[value].id());
  }

  const Function& function_;
  const Request& request_;
  LayerFailure fail_;
  Builder builder_;
  Rewriter rewriter_;
  std::vector<Rows> rows_;
  absl::flat_hash_set<ValueId> taps_;
  absl::flat_hash_map<std::pair<ValueId, int64_t>, Value> resized_;
};

}  // namespace

Function SettleRows(const Program& forward, const Request& request, LayerFailure fail) {
  if (!forward.function.HasAny(IsCollective)) return forward.function;
  return RowSettler(forward, request, fail).Settle();
}

}  // namespace weft::compiler
